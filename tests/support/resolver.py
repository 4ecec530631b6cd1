"""A DNS server for .test names that records every question, and never asks another server."""

import socket
import struct
import threading
from contextlib import suppress
from ipaddress import ip_address

from tests.support.origin import Listener
from tests.support.ports import unused_port

_KINDS = {4: 1, 6: 28}


class RecordingResolver:
    """`records` maps names to lists of addresses, and may change at any time.

    `queries` lists the names asked for, and `askers` the addresses that asked. Names in `silent` get no
    answer. One of over 512 bytes is served over TCP only. Docker's `--dns` needs port 53.
    """

    def __init__(self, records=None, address="127.0.0.1", port=0, ttl=0):
        self.records: dict[str, list[str]] = dict(records or {})
        self.silent: set[str] = set()
        self.queries: list[str] = []
        self.askers: set[str] = set()
        self.ttl = ttl
        self._tcp = Listener(self._serve_tcp, address, port or unused_port())
        self.address, self.port = address, self._tcp.port
        self._udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._udp.bind((address, self.port))
        self._thread = threading.Thread(target=self._serve_udp, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self._tcp.close()
        # On an unconnected socket this fails, but still wakes the reader.
        with suppress(OSError):
            self._udp.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._udp.close()

    def answer(self, query: bytes, room=512) -> bytes | None:
        labels, offset = [], 12
        while size := query[offset]:
            labels.append(query[offset + 1 : offset + 1 + size].decode("latin-1"))
            offset += 1 + size
        name, question = ".".join(labels).lower(), query[12 : offset + 5]
        kind = int.from_bytes(question[-4:-2])
        self.queries.append(name)
        if name in self.silent:
            return None
        records = [
            struct.pack("!HHHIH", 0xC00C, kind, 1, self.ttl, len(address.packed)) + address.packed
            for address in map(ip_address, self.records.get(name, ()))
            if _KINDS[address.version] == kind
        ]
        flags = 0x8180 if name in self.records else 0x8183
        if 12 + len(question) + sum(map(len, records)) > room:
            flags, records = flags | 0x0200, []
        return query[:2] + struct.pack("!5H", flags, 1, len(records), 0, 0) + question + b"".join(records)

    def _serve_udp(self):
        while True:
            query, asker = self._udp.recvfrom(4096)
            if asker is None:
                return
            self.askers.add(asker[0])
            with suppress(IndexError, OSError):
                if reply := self.answer(query):
                    self._udp.sendto(reply, asker)

    def _serve_tcp(self, sock):
        self.askers.add(sock.getpeername()[0])
        while size := int.from_bytes(sock.recv(2, socket.MSG_WAITALL)):
            if reply := self.answer(sock.recv(size, socket.MSG_WAITALL), room=65535):
                sock.sendall(len(reply).to_bytes(2) + reply)
