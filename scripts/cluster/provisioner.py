"""Runs on a node. Makes a local volume for each claim that is scheduled there, and deletes it after its release."""

import argparse
import http.client
import json
import math
import os
import re
import shutil
import ssl
import subprocess
import threading
import time
import traceback
import urllib.error
import urllib.request
from pathlib import Path

FOLDER, TMPFS = "stockade.test/folder", "stockade.test/tmpfs"
CLAIMS, VOLUMES = "/api/v1/persistentvolumeclaims", "/api/v1/persistentvolumes"
UNITS = {"": 1, "m": 0.001}
UNITS |= {unit: 1000**power for power, unit in enumerate("kMGTPE", 1)}
UNITS |= {f"{unit}i": 1024**power for power, unit in enumerate("KMGTPE", 1)}


class Api:
    def __init__(self, url, authority, token):
        self._url = url
        self._tls = ssl.create_default_context(cafile=authority)
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def change(self, method, path, body=None):
        """An object that was already made, or already deleted, is no error."""
        try:
            self._open(method, path, json.dumps(body).encode() if body else None).close()
        except urllib.error.HTTPError as error:
            if error.code not in (404, 409):
                raise

    def watch(self, path):
        """Yields every object, and then each one that changes."""
        with self._open("GET", f"{path}?watch=true&timeoutSeconds=50") as events:
            for event in map(json.loads, events):
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]

    def _open(self, method, path, data=None):
        request = urllib.request.Request(self._url + path, data, self._headers, method=method)
        return urllib.request.urlopen(request, context=self._tls, timeout=60)


class Provisioner:
    def __init__(self, api, node, folder):
        self._api = api
        self._node = node
        self._folder = folder

    def provide(self, claim):
        notes = claim["metadata"].get("annotations", {})
        kind = notes.get("volume.kubernetes.io/storage-provisioner")
        is_here = notes.get("volume.kubernetes.io/selected-node") == self._node
        if not is_here or kind not in (FOLDER, TMPFS) or claim["spec"].get("volumeName"):
            return
        path = self._folder / f"pvc-{claim['metadata']['uid']}"
        # Only root may write, as on a new disk, so that a pod without fsGroup fails here too.
        path.mkdir(mode=0o755, exist_ok=True)
        if kind == TMPFS and not os.path.ismount(path):
            size = in_bytes(claim["spec"]["resources"]["requests"]["storage"])
            subprocess.run(["mount", "--types=tmpfs", f"--options=size={size},mode=755", "volume", path], check=True)
        self._api.change("POST", VOLUMES, volume_for(claim, kind, self._node, path))

    def reclaim(self, volume):
        path = self._folder / volume["metadata"]["name"]
        is_here = volume["spec"].get("local", {}).get("path") == str(path)
        is_unwanted = volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        if not (is_here and is_unwanted and volume["status"].get("phase") == "Released"):
            return
        if os.path.ismount(path):
            subprocess.run(["umount", "--lazy", path], check=True)
        if path.exists():
            shutil.rmtree(path)
        self._api.change("DELETE", f"{VOLUMES}/{path.name}")


def in_bytes(quantity):
    number, unit = re.fullmatch(r"([0-9.]+(?:e[0-9]+)?)([A-Za-z]*)", quantity).groups()
    return math.ceil(float(number) * UNITS[unit])


def volume_for(claim, kind, node, path):
    on_node = {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}
    return {
        "metadata": {"name": path.name, "annotations": {"pv.kubernetes.io/provisioned-by": kind}},
        "spec": {
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "storageClassName": claim["spec"]["storageClassName"],
            "accessModes": claim["spec"]["accessModes"],
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "persistentVolumeReclaimPolicy": "Delete",
            "local": {"path": str(path)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [on_node]}]}},
        },
    }


def follow(api, path, handle):
    """Each new watch starts with every object, so what failed or was missed in an outage is tried again."""
    while True:
        try:
            for item in api.watch(path):
                handle(item)
        except (OSError, ValueError, http.client.HTTPException, subprocess.CalledProcessError):
            traceback.print_exc(limit=1)
            time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("node")
    parser.add_argument("folder", type=Path)
    parser.add_argument("url")
    parser.add_argument("authority", type=Path)
    parser.add_argument("token_file", type=Path)
    arguments = parser.parse_args()
    api = Api(arguments.url, arguments.authority, arguments.token_file.read_text().strip())
    provisioner = Provisioner(api, arguments.node, arguments.folder)
    threading.Thread(target=follow, args=(api, VOLUMES, provisioner.reclaim), daemon=True).start()
    follow(api, CLAIMS, provisioner.provide)


if __name__ == "__main__":
    main()
