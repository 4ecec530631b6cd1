"""A private image registry with one small image, under any name."""

import base64
import gzip
import hashlib
import io
import json
import shutil
import socket
import tarfile

from tests.support.needs import need
from tests.support.origin import Origin, Reply
from tests.support.site import docker

USER, PASSWORD = "builder", "pass:wörd?>"
AUTH = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
_TYPE = "application/vnd.docker.{}".format
_MANIFEST = _TYPE("distribution.manifest.v2+json")


def _digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _busybox_layer():
    need(program := shutil.which("busybox"), "a static busybox")
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        archive.add(program, "bin/sh")
    return buffer.getvalue()


class Registry(Origin):
    """Engines speak plain HTTP to one on loopback."""

    def __init__(self):
        layer, machine = _busybox_layer(), docker("version", "--format={{.Server.Arch}}")
        files = {"type": "layers", "diff_ids": [_digest(layer)]}
        config = {"architecture": machine, "os": "linux", "config": {"Env": ["ORIGIN=private"]}, "rootfs": files}
        self._blobs = {}
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._stored("container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._stored("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1))],
        }
        self._manifest = json.dumps(manifest).encode()
        super().__init__(respond=self._answer)
        self.host = f"{self.address}:{self.port}"

    def _stored(self, kind, data):
        self._blobs[_digest(data)] = data
        return {"mediaType": _TYPE(kind), "size": len(data), "digest": _digest(data)}

    def _answer(self, request):
        if request.values("authorization") != [f"Basic {AUTH}"]:
            body = json.dumps({"errors": [{"code": "UNAUTHORIZED", "message": "members only"}]}).encode()
            return Reply(body, 401, [("WWW-Authenticate", 'Basic realm="test"'), ("Content-Type", "application/json")])
        if "/manifests/" in request.target:
            headers = [("Content-Type", _MANIFEST), ("Docker-Content-Digest", _digest(self._manifest))]
            return Reply(self._manifest, headers=headers)
        return Reply(self._blobs.get(request.target.rpartition("/")[2], b"{}"))

    def _speak_http(self, sock):
        # An engine tries TLS first.
        if sock.recv(1, socket.MSG_PEEK) != b"\x16":
            super()._speak_http(sock)
