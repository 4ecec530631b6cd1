"""Puts the runners that need no engine together, for the supervisor's wiring."""

from typing import Any

from stockade.config import Config
from stockade.host.home import Home, tool_cache
from stockade_supervisor.backends.base import Runner
from stockade_supervisor.backends.native.fallbacks import BubblewrapRunner, HostRunner
from stockade_supervisor.backends.native.images.cache import ImageCache
from stockade_supervisor.backends.native.images.library import ImageSource, NativeImages
from stockade_supervisor.backends.native.launcher import Launcher
from stockade_supervisor.backends.native.runner import NativeFallback, NativeRunner
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.workspaces.survey import Workspaces


class Native:
    """`fallbacks` has the runners that each word stands for, the best first."""

    def __init__(self, home: Home, config: Config, workspaces: Workspaces) -> None:
        self._home, self._config, self._workspaces = home, config, workspaces
        self.launcher = Launcher(home)
        self.runners: dict[str, Runner] = {}
        self.fallbacks: dict[str, list[Runner]] = {
            "bubblewrap": [BubblewrapRunner(workspaces, self.launcher)],
            "host": [HostRunner()],
        }

    def use_images(self, source: ImageSource, own: str, pool: Pool[Any]) -> None:
        """Offer the native runner. `own` is the reference of Stockade's image."""
        cache = ImageCache(tool_cache() / "images", self._config.image_cache)
        parts = self.launcher, NativeImages(source, cache, own, self._home.path / "images.json"), pool, self._workspaces
        self.runners["native"] = NativeRunner(*parts)
        self.fallbacks["bubblewrap"].insert(0, NativeFallback(*parts))
