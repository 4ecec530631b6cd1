"""The parts that every job of the supervisor shares."""

import os
from pathlib import Path

from stockade.config import Config
from stockade.home import Home
from stockade.plan import HOME_LABEL, Claim, Image
from stockade_supervisor.engine import Engine
from stockade_supervisor.images import Library
from stockade_supervisor.journal import Journal
from stockade_supervisor.mount_rules import MountRules
from stockade_supervisor.sandboxes.records import Records
from stockade_supervisor.sandboxes.spools import Spools
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.vault import Vault


class Services:
    def __init__(self, home: Home, config: Config, engine_url: str) -> None:
        self.home = home
        self.home_id = home.id
        self.labels = {HOME_LABEL: self.home_id}
        self.config = config
        self.vault = Vault(home)
        self.journal = Journal(home.database, self.vault.known)
        self.records = Records(self.journal)
        self.spools = Spools(self.journal)
        self.engine = Engine(self._served_engine(engine_url))
        self.library = Library(self.engine)
        self.mount_rules = MountRules(home, self.engine.url, self.vault.root)
        self.tasks = Tasks()
        self.transients: set[str] = set()
        """Names of containers that belong to a command under way or to the pool, and so are no strays."""
        self.run_claims: dict[str, Claim] = {}
        """The claims of runs that have a gate."""
        self.known_images: dict[str, Image] = {}
        """The images that have been looked into, by id."""

    @property
    def gates_folder(self) -> Path:
        return self.home.path / "gates"

    def transient_name(self, role: str) -> str:
        return f"stockade-{self.home_id}-{role}-{os.urandom(6).hex()}"

    def _served_engine(self, named: str) -> str:
        """While there are sandboxes, stay with their engine: any other would seem to have lost them all."""
        stored = self.journal.documents("home").get("engine")
        if stored and self.records.all():
            return str(stored)
        if stored != named:
            self.journal.put("home", "engine", named)
        return named
