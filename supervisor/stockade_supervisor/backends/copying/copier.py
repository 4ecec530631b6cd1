"""Fills volumes. It runs as root in a helper container that sees nothing else, and prints one line of JSON.

Its argument is an order: `copies` of one folder to another, a bundle to `unpack`, folders to `hand_over` to `owner`,
and folders to `measure`.
"""

import json
import os
import subprocess
import sys
import threading
from typing import Any

from stockade.review.bundle import read


def tool(*argv: str) -> str:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    # A file that vanishes under `du` is no fault.
    if done.returncode and not (argv[0] == "du" and done.stdout):
        raise OSError(done.stderr.partition("\n")[0][-300:] or f"{argv[0]} ended with code {done.returncode}")
    return done.stdout


def clear(folder: str) -> None:
    """Docker has put the image's files there, or an earlier attempt was cut off."""
    os.makedirs(folder, exist_ok=True)
    if os.listdir(folder):
        tool("find", folder, "-mindepth", "1", "-delete")


def unpack(bundle: str, folder: str) -> None:
    clear(folder)
    os.umask(0)
    with open(bundle, "rb") as file:
        for stored in read(file):
            entry, path = stored.entry, os.path.join(folder, stored.entry.path)
            if entry.kind == "folder":
                os.makedirs(path, entry.mode, exist_ok=True)
            elif entry.kind == "link":
                os.symlink(stored.content(), path)
            elif entry.kind == "file":
                with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, entry.mode), "wb") as out:
                    out.writelines(stored.pieces())
                os.utime(path, (entry.modified, entry.modified))


def carry_out(order: dict[str, Any]) -> int:
    for source, target in order.get("copies", ()):
        clear(target)
        tool("cp", "-a", "--reflink=auto", f"{source}/.", target)
    if order.get("unpack"):
        unpack(*order["unpack"])
    if order.get("hand_over"):
        tool("chown", "-hR", order["owner"], *order["hand_over"])
    return int(tool("du", "-sck", *order["measure"]).split()[-2]) << 10 if order.get("measure") else 0


def end_with_the_supervisor() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=end_with_the_supervisor, daemon=True).start()
    try:
        print(json.dumps({"bytes": carry_out(json.loads(sys.argv[1]))}), flush=True)
    except (OSError, ValueError, TypeError) as error:
        print(json.dumps({"error": str(error)[-300:]}), flush=True)
