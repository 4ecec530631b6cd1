"""Where Pulumi keeps its state, and the environment in which it finds that state, its plugins and Python."""

import contextlib
import json
import os
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from stockade.host.home import Home
from stockade.loading.text_file import read_text
from stockade_infra.tools import Tools

# `stockade env` lists here what it exported, so that a later call can tell that from the user's own choices.
EXPORTED = "STOCKADE_PULUMI_EXPORTS"


def users_own(name: str) -> str | None:
    """The value of an environment variable, unless Stockade set it."""
    value = os.environ.get(name)
    with contextlib.suppress(ValueError, AttributeError):
        if json.loads(os.environ.get(EXPORTED, "{}")).get(name) == value:
            return None
    return value or None


def users_backend() -> str | None:
    """The backend chosen with PULUMI_BACKEND_URL, `pulumi login` or an access token, if any."""
    if url := users_own("PULUMI_BACKEND_URL"):
        return url
    folder = users_own("PULUMI_CREDENTIALS_PATH") or users_own("PULUMI_HOME") or Path.home() / ".pulumi"
    with contextlib.suppress(ValueError, AttributeError):
        if current := json.loads(read_text(Path(folder, "credentials.json"))).get("current"):
            return str(current)
    return "https://api.pulumi.com" if users_own("PULUMI_ACCESS_TOKEN") else None


def passphrase_file(home: Home) -> Path:
    file = home.pulumi / "passphrase"
    if not file.exists():
        home.create()
        home.pulumi.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=home.pulumi) as draft:
            draft.write(secrets.token_urlsafe(32))
            draft.flush()
            os.fsync(draft.fileno())
            # The first of several racing callers wins; replacing the file would lock its stacks away.
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, file)
    return file


def environment(home: Home, tools: Tools, backend: str | None) -> dict[str, str]:
    """Variables for Pulumi. `backend` is the user's own, or None for files in the home."""
    search = os.get_exec_path()
    if shutil.which("pulumi") != str(tools.cli):
        search.insert(0, str(tools.cli.parent))
    env = {
        "STOCKADE_HOME": str(home.path),
        "PATH": os.pathsep.join(search),
        "PULUMI_PYTHON_CMD": sys.executable,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_CONFIG_PASSPHRASE_FILE": str(passphrase_file(home)),
    }
    if backend:
        return env | {"PULUMI_BACKEND_URL": backend, "PULUMI_HOME": users_own("PULUMI_HOME") or ""}
    state = home.pulumi / "state"
    state.mkdir(exist_ok=True)
    settings = users_own("PULUMI_HOME") or str(_settings_folder(home, tools))
    return env | {"PULUMI_BACKEND_URL": state.as_uri(), "PULUMI_HOME": settings}


def _settings_folder(home: Home, tools: Tools) -> Path:
    """Each home has its own selected stacks, while all share the downloaded plugins."""
    folder = home.pulumi / "settings"
    folder.mkdir(exist_ok=True)
    link = folder / "plugins"
    if not link.is_symlink() or link.readlink() != tools.plugins:
        draft = folder / f"plugins.{secrets.token_hex(4)}"
        draft.symlink_to(tools.plugins)
        draft.replace(link)
    return folder
