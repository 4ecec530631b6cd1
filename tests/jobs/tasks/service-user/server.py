import os
import pwd
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


class Status(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"served by {pwd.getpwuid(os.getuid()).pw_name}\n".encode())


HTTPServer(("0.0.0.0", int(sys.argv[1])), Status).serve_forever()
