"""The code of 0.1.0, taken from the checkout's history."""

import io
import os
import shutil
import subprocess
import sys
import tarfile

from tests.support.deployments import CHECKOUT
from tests.support.needs import need
from tests.support.site import docker, image_tags, unique

RELEASE = "97754d2"
PACKAGES = ("cli", "infra", "supervisor", "sdk", "egress")


class Release:
    """The released code, whose images have tags of their own and are built on one of today's."""

    def __init__(self, folder, base):
        self.folder, self.repository = folder, f"stockade-test/{unique()}"
        git = ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", RELEASE, *PACKAGES, "images"]
        archive = shutil.which("git") and subprocess.run(git, capture_output=True).stdout
        need(archive, f"git, and commit {RELEASE} in the checkout's history")
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            tar.extraction_filter = getattr(tarfile, "data_filter", None)
            tar.extractall(folder)
        # Other tests use the engine's stockade/agent:latest meanwhile.
        self._edit("library.py", '"stockade/', f'"{self.repository}-')
        self._edit("contexts.py", '"stockade/', f'"{self.repository}-')
        self._edit("base.py", '"stockade/base:{VERSION}"', f'"{base}"')

    def python(self, *arguments, **options):
        env = {"PYTHONPATH": os.pathsep.join(str(self.folder / name) for name in PACKAGES), "STOCKADE_OFFLINE": "1"}
        done = subprocess.run(
            [sys.executable, *arguments], env=os.environ | env, capture_output=True, text=True, **options
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def remove_images(self):
        if tags := image_tags(f"{self.repository}-*"):
            docker("rmi", "-f", *tags, check=False)

    def _edit(self, name, old, new):
        file = self.folder / "supervisor/stockade_supervisor/images" / name
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))
