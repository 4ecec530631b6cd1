"""The one place in a home that the supervisor and `stockade monitoring` share."""

from pathlib import Path

from stockade.host.home import Home


def targets_folder(home: Home) -> Path:
    """Where the supervisor writes its metrics address, for Prometheus' file discovery."""
    return home.path / "metrics-targets"
