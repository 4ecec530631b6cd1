"""A unix socket in front of the engine, on which a test can make chosen calls hang or break."""

import contextlib
import json
import math
import re
import socket
import socketserver
import tempfile
import threading
import time

from stockade.host.engine_address import engine_url, socket_path


class EngineRelay(socketserver.ThreadingUnixStreamServer):
    """`hang` and `drop` are patterns for a request's first line. `held` lists the requests that hung.

    They go on when `hang` no longer matches them. `refusals` maps such a pattern to the error that it is answered
    with, while `refusals_left` lasts. `leak` is a pattern for those whose connection stays open after the engine has
    closed it. `edits` lists pairs of a pattern and what replaces it in answers. Each is used once, and keeps the
    length.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        self.engine = socket_path(engine_url())
        self.hang = self.drop = self.leak = None
        self.held, self.edits = [], []
        self.refusals, self.refusals_left = {}, math.inf
        self._folder = tempfile.TemporaryDirectory(prefix="relay-", dir="/tmp")
        self.url = f"unix://{self._folder.name}/docker.sock"
        super().__init__(socket_path(self.url), _Link)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.hang = None
        self.shutdown()
        self.server_close()
        self._folder.cleanup()


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        self.line = ""
        with socket.socket(socket.AF_UNIX) as engine, contextlib.suppress(OSError):
            engine.connect(self.server.engine)
            answers = threading.Thread(target=self._answer, args=(engine,), daemon=True)
            answers.start()
            while data := self.request.recv(1 << 16):
                if data.startswith((b"GET /", b"POST /", b"DELETE /", b"HEAD /")):
                    self.line = data.partition(b"\r\n")[0].decode()
                if self.server.refusals_left and (refused := next(filter(self._is, self.server.refusals), None)):
                    self.server.refusals_left -= 1
                    self._refuse(self.server.refusals[refused])
                    continue
                if self._is(self.server.drop):
                    engine.shutdown(socket.SHUT_RDWR)
                if self._is(self.server.hang):
                    self.server.held.append(self.line)
                self._wait()
                engine.sendall(data)
            engine.shutdown(socket.SHUT_WR)
            answers.join()

    def _answer(self, engine):
        with contextlib.suppress(OSError):
            while (data := engine.recv(1 << 16)) and not self._is(self.server.drop):
                self._wait()
                self.request.sendall(self._edited(data))
        if not self._is(self.server.leak):
            with contextlib.suppress(OSError):
                self.request.shutdown(socket.SHUT_RDWR)

    def _edited(self, data):
        if self.server.edits and (found := re.search(self.server.edits[0][0], data)):
            return data.replace(found[0], self.server.edits.pop(0)[1].ljust(len(found[0])))
        return data

    def _refuse(self, message):
        body = json.dumps({"message": message}).encode()
        self.request.sendall(b"HTTP/1.1 500 Internal Server Error\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    def _wait(self):
        while self._is(self.server.hang):
            time.sleep(0.05)

    def _is(self, pattern):
        return pattern and re.search(pattern, self.line)
