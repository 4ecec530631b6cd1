"""Which files hold a project's secrets, and so stay out of containers and build contexts."""

import os
from pathlib import Path

_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_dotenv(name: str) -> bool:
    """Whether a file's name is .env or .env.*, and not that of a template such as .env.example."""
    return name == ".env" or (name.startswith(".env.") and not name.endswith(_TEMPLATES))


def dotenv_files(folder: Path) -> list[Path]:
    """Those at the top of a folder. A folder named .env is a virtual environment."""
    try:
        names = os.listdir(folder)
    except OSError:
        names = [".env"]
    return [folder / name for name in sorted(filter(is_dotenv, names)) if os.path.isfile(folder / name)]
