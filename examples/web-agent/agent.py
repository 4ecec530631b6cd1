"""A small web agent: it keeps notes in /data, lists its skills, and makes slides with an optional runtime."""

import json
import signal
import subprocess
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CODE = Path(__file__).parent
NOTES = Path("/data/notes.jsonl")
RENDERER = Path("/opt/slides/render")
LONGEST_NOTE = 64 * 1024


def notes() -> list[str]:
    return [json.loads(line) for line in NOTES.read_text().splitlines()] if NOTES.exists() else []


def skills() -> list[str]:
    return sorted(file.parent.name for file in CODE.glob("skills/*/SKILL.md"))


def slides() -> tuple[HTTPStatus, str]:
    if not RENDERER.exists():
        return HTTPStatus.SERVICE_UNAVAILABLE, (
            "Slides need the slides runtime, which is not mounted. On the host, set SLIDES_RUNTIME to a "
            "folder that holds a `render` program, and deploy again.\n"
        )
    try:
        done = subprocess.run(
            [RENDERER], input="\n".join(notes()), capture_output=True, text=True, timeout=30, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        return HTTPStatus.BAD_GATEWAY, f"The slides runtime failed: {error}\n"
    return HTTPStatus.OK, done.stdout


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        match self.path:
            case "/":
                self.reply(HTTPStatus.OK, (CODE / "index.html").read_text(), "text/html")
            case "/notes":
                self.reply(HTTPStatus.OK, json.dumps(notes()), "application/json")
            case "/skills":
                self.reply(HTTPStatus.OK, json.dumps(skills()), "application/json")
            case "/slides":
                self.reply(*slides())
            case _:
                self.reply(HTTPStatus.NOT_FOUND, "Try /, /notes, /skills or /slides.\n")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if self.path != "/notes":
            self.reply(HTTPStatus.NOT_FOUND, "Only /notes takes a POST.\n")
        elif not length.isdecimal() or not 0 < int(length) <= LONGEST_NOTE:
            self.reply(HTTPStatus.BAD_REQUEST, f"Send a note of 1 to {LONGEST_NOTE} bytes.\n")
        else:
            note = self.rfile.read(int(length)).decode(errors="replace")
            with NOTES.open("a") as file:
                file.write(json.dumps(note) + "\n")
            self.reply(HTTPStatus.CREATED, "Saved.\n")

    def reply(self, status: HTTPStatus, text: str, kind: str = "text/plain") -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # The gate's relay arrives over the sandbox's own network, so 127.0.0.1 would not hear it.
    ThreadingHTTPServer(("0.0.0.0", 5173), Handler).serve_forever()
