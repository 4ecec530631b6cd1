"""Code that every Python process of a test runs first, the supervisor too."""

import os


def at_startup(folder, code):
    """The variables that have it run."""
    folder.mkdir(exist_ok=True)
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join(filter(None, (str(folder), os.environ.get("PYTHONPATH"))))}


def without(names):
    """Code that takes names such as `os.splice` from the standard library."""
    parts = (name.split(".") for name in names)
    return "".join(f"vars(__import__({module!r})).pop({name!r}, None)\n" for module, name in parts)
