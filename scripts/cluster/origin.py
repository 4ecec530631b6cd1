"""The cluster's mock origin: a web server that reports what it saw, and a name server for the names under .test."""

import json
import socket
import socketserver
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler

HEADER = struct.Struct("!6H")
TYPE_A, CLASS_INTERNET = 1, 1
ANSWER_FLAGS, NO_SUCH_NAME = 0x8580, 3
POINTER_TO_QUESTION = 0xC000 | HEADER.size
TTL_SECONDS = 30


class WebServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256


class Report(BaseHTTPRequestHandler):
    def report(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {
            "client": self.client_address[0],
            "authorization": self.headers["Authorization"],
            "method": self.command,
            "host": self.headers["Host"],
            "path": self.path,
        }
        body = json.dumps(seen).encode() + b"\n"
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = report


class Lookup(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        labels, _ = read_name(query)
        print(self.client_address[0], "looked up", b".".join(labels).decode(errors="replace"), file=sys.stderr)
        channel.sendto(answer(query, self.server.server_address[0]), self.client_address)


def read_name(query):
    """The labels of the question's name, and the offset after it."""
    labels, offset = [], HEADER.size
    while length := query[offset]:
        labels.append(query[offset + 1 : offset + 1 + length].lower())
        offset += 1 + length
    return labels, offset + 1


def answer(query, address):
    labels, offset = read_name(query)
    query_id, *_ = HEADER.unpack_from(query)
    (wanted,) = struct.unpack_from("!H", query, offset)
    question = query[HEADER.size : offset + 4]
    if labels[-1:] != [b"test"]:
        return HEADER.pack(query_id, ANSWER_FLAGS | NO_SUCH_NAME, 1, 0, 0, 0) + question
    if wanted != TYPE_A:
        return HEADER.pack(query_id, ANSWER_FLAGS, 1, 0, 0, 0) + question
    record = struct.pack("!3HIH", POINTER_TO_QUESTION, TYPE_A, CLASS_INTERNET, TTL_SECONDS, 4)
    return HEADER.pack(query_id, ANSWER_FLAGS, 1, 1, 0, 0) + question + record + socket.inet_aton(address)


def main(address):
    names = socketserver.UDPServer((address, 53), Lookup)
    threading.Thread(target=names.serve_forever, daemon=True).start()
    WebServer((address, 8080), Report).serve_forever()


if __name__ == "__main__":
    main(sys.argv[1])
