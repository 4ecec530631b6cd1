"""The files in the home that the monitoring containers mount."""

import hashlib
import os
import secrets
from pathlib import Path

from stockade.host import assets
from stockade.host.home import Home
from stockade.host.monitoring_files import targets_folder

# Grafana logs an error for each provisioning folder that it does not find.
_EMPTY = ("provisioning/plugins", "provisioning/alerting")
_SHIPPED = ("prometheus", "grafana", "provisioning")


class MonitoringFolder:
    """Its files are readable by the containers' users. The folder itself is the owner's alone, and guards them."""

    def __init__(self, home: Home) -> None:
        self.path = home.path / "monitoring"
        self.password = self.path / "admin-password"
        self.targets = targets_folder(home)
        shipped = assets.folder("dashboards")
        files = sorted(file for name in _SHIPPED for file in (shipped / name).rglob("*") if file.is_file())
        self._files = {file.relative_to(shipped): file.read_bytes() for file in files}

    @property
    def digest(self) -> str:
        return hashlib.sha256(b"\0".join(self._files.values())).hexdigest()[:12]

    def write(self) -> None:
        """The password is made once: Grafana takes it only when it creates its database."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path.chmod(0o700)
        self.targets.mkdir(exist_ok=True)
        self.targets.chmod(0o755)
        for name in (*(name.parent for name in self._files), *map(Path, _EMPTY)):
            for folder in (*reversed(name.parents[:-1]), name):
                (self.path / folder).mkdir(exist_ok=True)
                (self.path / folder).chmod(0o755)
        for name, content in self._files.items():
            _publish(self.path / name, content)
        if not self.password.exists():
            _publish(self.password, secrets.token_hex(16).encode())


def _publish(file: Path, content: bytes) -> None:
    draft = file.with_name(f".{file.name}.new")
    draft.write_bytes(content)
    draft.chmod(0o644)
    os.replace(draft, file)
