"""Tells the supervisor which settings are in force. Both of the gate's processes write it, never at once."""

import os

from stockade_egress.layout import STATUS_FILE


def write_status(spool: str, revision: str | None, restarts: int, problem: str | None = None) -> bool:
    """Return whether it was written. A full disk must not stop the timer."""
    if revision is None and problem is None:
        # Importing json would cost the first process a megabyte.
        text = f'{{"revision": null, "restarts": {restarts}, "problem": null}}'
    else:
        import json

        text = json.dumps({"revision": revision, "restarts": restarts, "problem": problem})
    draft = f"{spool}/.{STATUS_FILE}"
    try:
        with open(draft, "wb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text.encode())
        os.replace(draft, f"{spool}/{STATUS_FILE}")
    except OSError:
        return False
    return True
