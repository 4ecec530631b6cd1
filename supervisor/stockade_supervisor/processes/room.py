"""Holds each sandbox to its ceiling of background processes and sessions."""

from collections import Counter

from stockade.config import Config
from stockade.errors import Refused


class Room:
    """One count serves both, from the request on."""

    def __init__(self, config: Config) -> None:
        self._most = config.ceilings.processes
        self._taken: Counter[str] = Counter()

    def take(self, sandbox: str, *, check: bool = True) -> None:
        """Raises Refused at the ceiling."""
        if check and self._taken[sandbox] >= self._most:
            raise Refused(
                f"{sandbox} is at its ceiling of {self._most} background processes and sessions. End one (`stockade "
                f"ps {sandbox}` lists them), or have the operator raise ceilings.processes in config.yaml."
            )
        self._taken[sandbox] += 1

    def give_back(self, sandbox: str) -> None:
        self._taken -= Counter([sandbox])
