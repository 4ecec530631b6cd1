"""The one adapter to Docker. Nothing outside this package knows the Engine API."""

from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.engine.seen import Change, Difference, SeenContainer, SeenNetwork, SeenVolume
from stockade_supervisor.backends.docker.engine.stream import Stream
from stockade_supervisor.backends.docker.engine.transport import EngineRefused

__all__ = [
    "Change",
    "Difference",
    "Engine",
    "EngineRefused",
    "SeenContainer",
    "SeenNetwork",
    "SeenVolume",
    "Stream",
]
