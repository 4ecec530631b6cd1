"""The supervisor's working parts, wired together."""

from stockade_supervisor.backends.docker.images.builder import Builder
from stockade_supervisor.backends.docker.sandboxes.events import Watcher
from stockade_supervisor.backends.docker.usage import Sampler
from stockade_supervisor.commands.pipeline import Road
from stockade_supervisor.sandboxes.reconciler import Reconciler
from stockade_supervisor.services import Services
from stockade_supervisor.transfers.drafts import Drafts


class Parts:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.builder = Builder(services.engine, services.library, services.home)
        self.usage = Sampler(services)
        self.reconciler = Reconciler(services)
        self.road = Road(services, self.reconciler.busy)
        self.drafts = Drafts(services, self.road.execs)
        self.watcher = Watcher(services, self.reconciler, self.road.runs.pool.discard)
