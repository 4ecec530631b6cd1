"""Runs the CLI as another user, who may be unable to reach this interpreter or this checkout."""

import atexit
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.deployments import CHECKOUT
from tests.support.needs import need


def as_user(uid, *groups):
    """The argv and the environment."""
    need(os.geteuid() == 0 and shutil.which("setpriv"), "root and setpriv, to act as another user")
    prefix = ["setpriv", f"--reuid={uid}", f"--regid={uid}", f"--groups={','.join(map(str, (uid, *groups)))}"]
    # setpriv starts its own program with root's access, so one more must stand between.
    prefix.append("env")
    for import_paths in (_import_paths, _paths_of_an_open_copy):
        env = {"PYTHONPATH": os.pathsep.join(import_paths())}
        for python in (sys.executable, "/usr/bin/python{}.{}".format(*sys.version_info)):
            probe = [*prefix, python, "-c", "import stockade_cli, pydantic_core"]
            if not subprocess.run(probe, env=os.environ | env, capture_output=True, cwd="/").returncode:
                return [*prefix, python, "-m", "stockade_cli"], env
    return need(False, "an interpreter that another user can run")


def _import_paths():
    return [path for path in sys.path if path and not path.startswith(sys.base_prefix + "/lib")]


@functools.cache
def _paths_of_an_open_copy():
    copy = Path(tempfile.mkdtemp(prefix="checkout-", dir="/tmp"))
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    # Only code: the checkout's top may hold a developer's secrets.
    for folder in {*map(Path, _import_paths()), CHECKOUT / "images"}:
        if CHECKOUT in folder.parents:
            shutil.copytree(folder, copy / folder.relative_to(CHECKOUT), symlinks=True, dirs_exist_ok=True)
    subprocess.run(["chmod", "-R", "a+rX", copy], check=True)
    return [path.replace(str(CHECKOUT), str(copy), 1) for path in _import_paths()]
