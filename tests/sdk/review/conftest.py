"""The whole way of a workspace without a container: the helpers' own code works on a folder of the test's."""

import contextlib
import os
import subprocess
import tempfile

import pytest

from stockade.client.transport import Transport
from stockade.host.home import Home
from stockade.review.client import Review
from stockade.review.packing import Packer
from stockade_supervisor.backends.copying import copier, scanner


class Bench:
    def __init__(self, folder):
        self.host, self.copy, self.baseline = (folder / name for name in ("host", "copy", "baseline"))
        self._home = Home(folder / "home")
        self.host.mkdir(), self.baseline.mkdir()

    def on_host(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.host, text=True)

    def in_copy(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.copy, text=True)

    def send(self, script=":"):
        self.on_host(script)
        packer, mask = Packer(self.host), os.umask(0o022)
        (self.baseline / "0").write_bytes(b"".join(packer.bundle()))
        copier.unpack(str(self.baseline / "0"), str(self.copy))
        os.umask(mask)
        return packer.notices

    def review(self, script=":", most=1 << 30, ignored=False):
        self.in_copy(script)
        with contextlib.chdir(self.copy):
            return self.review_of(*scanner.bundle(str(self.baseline), {"most": most, "ignored": ignored}))

    def review_of(self, *pieces):
        file = tempfile.TemporaryFile()  # noqa: SIM115
        file.writelines(pieces)
        file.flush()
        return Review(Transport(self._home), "box", str(self.host), file, "")

    def state(self, folder=None):
        """Each file, link and folder, with its mode and its content."""
        found = {}
        for path in (folder := folder or self.host).rglob("*"):
            content = os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            found[str(path.relative_to(folder))] = oct(path.lstat().st_mode), content
        return found


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)
