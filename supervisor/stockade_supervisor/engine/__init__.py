"""The one adapter to Docker. Nothing outside this package knows the Engine API."""

from stockade_supervisor.engine.adapter import Engine
from stockade_supervisor.engine.seen import Change, Difference, SeenContainer, SeenNetwork, SeenVolume
from stockade_supervisor.engine.stream import Stream
from stockade_supervisor.engine.transport import EngineRefused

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
