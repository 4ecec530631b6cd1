"""The parts that every job of the supervisor shares."""

import os
from pathlib import Path

from stockade.config import Config
from stockade.host.home import Home
from stockade.outcomes import State
from stockade.plan import HOME_LABEL, Claim, Image
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.images import Library
from stockade_supervisor.backends.docker.network.spool import Spools
from stockade_supervisor.commands.queue import RunQueue
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.copies import RecordCopies
from stockade_supervisor.records.store import Records
from stockade_supervisor.reservations import Reservations
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.mount_rules import MountRules


class Services:
    def __init__(self, home: Home, config: Config, engine_url: str) -> None:
        self.home = home
        self.home_id = home.id
        self.labels = {HOME_LABEL: self.home_id}
        self.config = config
        self.vault = Vault(home)
        self.journal = Journal(home.database, self.vault.known)
        self.records = Records(self.journal)
        self.run_queue = RunQueue(config, self.records)
        self.record_copies = RecordCopies(self.gates_folder, self.vault)
        self.reservations = Reservations()
        self.read_only: str | None = None
        """Why this supervisor changes nothing, if its folder is a copy."""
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

    def bare_claim(self, name: str, owner: str) -> Claim:
        """Without networks."""
        secrets = self.vault.gate_folder(name)
        folders = (self.gates_folder / name, secrets, secrets.with_name("quota"))
        return Claim(name, owner, self.home_id, *map(str, folders))

    def problems(self) -> list[str]:
        aside = (each for each in self.records.all() if each.state is State.SET_ASIDE)
        return [self.read_only] if self.read_only else [each.set_aside_account for each in aside]

    def copy_record(self, name: str) -> None:
        if record := self.records.get(name):
            self.record_copies.write(record, self.engine.url)

    def _served_engine(self, named: str) -> str:
        """While there are sandboxes, stay with their engine: any other would seem to have lost them all."""
        stored = self.journal.documents("home").get("engine")
        if copied := next((each.engine for copies in self.record_copies.read().values() for each in copies), None):
            named = copied
        elif stored and self.records.all():
            return str(stored)
        if stored != named:
            self.journal.put("home", "engine", named)
        return named
