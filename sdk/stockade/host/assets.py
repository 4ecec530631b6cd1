"""Finds the images and dashboards that ship with Stockade, in a wheel or in a checkout."""

from pathlib import Path


def folder(name: str) -> Path:
    """The shipped folder of that name, such as `images`. It is not checked to exist."""
    package = Path(__file__).resolve().parents[1]
    checkout = package.parent.parent
    if package.parent.name == "sdk" and (checkout / name).is_dir():
        return checkout / name
    return package / "_assets" / name
