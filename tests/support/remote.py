"""A home whose supervisor listens with TLS, and ways to call it that are not Stockade's own client."""

import contextlib
import http.client
import json
import os
import socket
from types import SimpleNamespace
from unittest import mock

from stockade.client import remote, wire
from stockade.errors import Unavailable
from tests.support.certificates import Authority
from tests.support.ports import unused_port
from tests.support.site import Site


class Server(Site):
    """Its own methods use the socket, as its operator would."""

    def __init__(self, path, config=None, *, host="127.0.0.1", **env):
        super().__init__(path, **env)
        self.authority = Authority(self.home.path / "authority")
        self.authority.issue(host, "localhost", cert=self.home.path / "tls.crt", key=self.home.path / "tls.key")
        self.address = host, unused_port()
        self.url = "https://{}:{}".format(*self.address)
        self._write(**config or {})

    def __enter__(self):
        super().__enter__().start()
        return self

    def start(self):
        self.call("GET", "status")

    def restart(self):
        self.stop()
        self.start()

    def configure(self, **config):
        self._write(**config)
        self.start()

    def _write(self, listen=(), **config):
        files = {"address": "{}:{}".format(*self.address), "cert": "tls.crt", "key": "tls.key"}
        super().configure(listen=files | dict(listen), **config)

    def token(self, name, role="agent", **grants):
        return self.call("POST", "tokens", {"name": name, "role": role, **grants})["token"]

    def variables_of(self, token):
        """A remote client has no home of the supervisor's."""
        reach = {"STOCKADE_URL": self.url, "STOCKADE_TOKEN": token, "STOCKADE_CA": str(self.authority.path)}
        return reach | {"STOCKADE_HOME": str(self.home.path / "no-home")}

    def used_by(self, token):
        """Meanwhile this process and its children are that token's clients."""
        return mock.patch.dict(os.environ, self.variables_of(token))

    def dial(self):
        raw = socket.create_connection(self.address, 60)
        return self.authority.client_context().wrap_socket(raw, server_hostname=self.address[0])

    def ask(self, token, line, body=None):
        """The `status`, and `json`. Of a stream, that is its last frame, and an error's status is 200."""
        method, path = line.split()
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        link = http.client.HTTPSConnection(*self.address, timeout=120, context=self.authority.client_context())
        with contextlib.closing(link):
            link.request(method, path, None if body is None else json.dumps(body), headers)
            reply = link.getresponse()
            data, told = reply.read(), None
        if reply.getheader("Content-Type") == "application/octet-stream":
            while data:
                kind, size = wire.HEAD.unpack(data[: wire.HEAD.size])
                payload, data = data[wire.HEAD.size :][:size], data[wire.HEAD.size + size :]
            told = {"error": json.loads(payload)} if kind == wire.Frame.ERROR else json.loads(payload)
        elif data and reply.getheader("Content-Type").startswith("application/json"):
            told = json.loads(data)
        error = (isinstance(told, dict) and told.get("error")) or {"kind": None, "message": ""}
        return SimpleNamespace(status=reply.status, json=told, headers=reply.headers, **error)


@contextlib.contextmanager
def as_an_agent(path, config):
    """For the tests that run over both transports. Those that end the supervisor expect the next call to find one."""
    dial = remote.dial

    def as_under_systemd(named):
        with contextlib.suppress(Unavailable):
            return dial(named)
        server.start()
        return dial(named)

    with (
        Server(path, config) as server,
        server.used_by(server.token("tests", builds=True)),
        mock.patch.object(remote, "dial", as_under_systemd),
    ):
        yield server
