"""An engine that a test can take away, without touching the real one."""

import contextlib
import socket
import threading


@contextlib.contextmanager
def relay(path, engine):
    """While this lasts, `path` leads to the engine."""
    links = []

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                links.extend(pair := (listener.accept()[0], socket.socket(socket.AF_UNIX)))
                pair[1].connect(engine)
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    listener = socket.create_server(str(path), family=socket.AF_UNIX)
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        path.unlink()
        for link in (listener, *links):
            with link, contextlib.suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
