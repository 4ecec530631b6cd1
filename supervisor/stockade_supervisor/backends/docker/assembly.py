"""Puts the Docker backend's own parts together, for the supervisor's wiring."""

import functools
from typing import Any

from stockade.config import Config
from stockade.host.home import Home
from stockade.outcomes import Isolation
from stockade.plan import Claim
from stockade_supervisor.backends.base import Runner
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.docker.backend import DockerBackend
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.execs.execs import DockerExecs
from stockade_supervisor.backends.docker.execs.on_data import DataExecs
from stockade_supervisor.backends.docker.execs.process import ExecProcess
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.images.builder import Builder
from stockade_supervisor.backends.docker.images.catalogue import ImageCatalogue
from stockade_supervisor.backends.docker.images.contexts import context
from stockade_supervisor.backends.docker.images.store import ImageStore
from stockade_supervisor.backends.docker.images.unwanted import UnwantedImages
from stockade_supervisor.backends.docker.network.allocator import Allocator
from stockade_supervisor.backends.docker.network.forwarder import DockerForwarder
from stockade_supervisor.backends.docker.network.gate import FolderGate
from stockade_supervisor.backends.docker.runs.gate import RunGates
from stockade_supervisor.backends.docker.runs.gated import GatedSpare, GatedSpares
from stockade_supervisor.backends.docker.runs.process import RunContainers, RunProcess
from stockade_supervisor.backends.docker.runs.runner import DockerRunner
from stockade_supervisor.backends.docker.sandboxes.aligning import Aligner
from stockade_supervisor.backends.docker.sandboxes.converge import Converger
from stockade_supervisor.backends.docker.sandboxes.events import EngineEvents
from stockade_supervisor.backends.docker.sandboxes.freezing import DockerFreezer
from stockade_supervisor.backends.docker.sandboxes.leases import DockerLeases
from stockade_supervisor.backends.docker.sandboxes.observation import Observer, is_alive
from stockade_supervisor.backends.docker.sandboxes.placement import NAME
from stockade_supervisor.backends.docker.sandboxes.recovery import Recovery
from stockade_supervisor.backends.docker.sandboxes.strays import Strays
from stockade_supervisor.backends.docker.snapshots.filling import Filler
from stockade_supervisor.backends.docker.snapshots.jobs import FileJobs
from stockade_supervisor.backends.docker.snapshots.store import DockerSnapshots
from stockade_supervisor.backends.docker.spares.marks import SpareMarks
from stockade_supervisor.backends.docker.spares.sandboxes import DockerSpares, SpareParts, SpareSandbox
from stockade_supervisor.backends.docker.stock import DockerStock
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.storage.backups import VolumeArchives
from stockade_supervisor.backends.docker.storage.kept import KeptData
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.docker.usage.sampler import Sampler
from stockade_supervisor.backends.docker.verify.verifier import Verifier
from stockade_supervisor.backends.reservations import Reservations
from stockade_supervisor.backends.shim.pool import Pool
from stockade_supervisor.backends.spare_room import SpareRoom
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.copies import RecordCopies
from stockade_supervisor.records.store import Records, UnsavedRecords
from stockade_supervisor.tasks import Tasks
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.baselines import Baselines
from stockade_supervisor.workspaces.mount_rules import MountRules
from stockade_supervisor.workspaces.survey import Workspaces


class Docker:
    """One implementation of each protocol of the seam, all on one engine."""

    def __init__(
        self,
        engine: Engine,
        home: Home,
        config: Config,
        journal: Journal,
        records: Records,
        copies: RecordCopies,
        vault: Vault,
        decisions: DecisionLog,
        reservations: Reservations,
        mount_rules: MountRules,
        workspaces: Workspaces,
        tasks: Tasks,
    ) -> None:
        def gate_of(claim: Claim, ref: str | None) -> FolderGate:
            lives = functools.partial(is_alive, engine, ref) if ref else None
            heard = claim.name not in allocator.unrecorded
            return FolderGate(claim, vault=vault, log=decisions, own_subnets=config.subnets, lives=lives, heard=heard)

        def converger(kept_in: Records) -> Converger:
            aligner = Aligner(engine, kept_in, vault, home_id)
            return Converger(engine, kept_in, vault, observer, aligner, storage, filler, mount_rules, gate_of)

        def entered(ref: str) -> None:
            for each in (runs, sandboxes, gated):
                each.discard(ref)

        # Read now: the package may be replaced under a running supervisor.
        for image in ("agent", "gate"):
            context(image)

        pool, home_id = config.pool, home.id
        runs: Pool[RunProcess] = Pool(tasks, size=pool.size, total=pool.total, idle=pool.idle)
        # One shim a sandbox: each counts against the sandbox's own PID limit.
        execs: Pool[ExecProcess] = Pool(tasks, size=min(pool.size, 1), total=config.ceilings.sandboxes, idle=pool.idle)
        sandboxes: Pool[SpareSandbox] = Pool(tasks, size=pool.size, total=pool.sandboxes, idle=pool.idle)
        gated: Pool[GatedSpare] = Pool(tasks, size=pool.size, total=pool.sandboxes, idle=pool.idle)
        self.pools: dict[str, Pool[Any]] = {"run": runs, "exec": execs, "sandbox": sandboxes, "gate": gated}

        store, helpers = ImageStore(engine), Helpers(engine, tasks, home_id)
        unwanted = UnwantedImages(engine, journal, records, home_id)
        allocator = Allocator(engine, home, vault, records, reservations, config.subnets)
        storage = Storage(engine, home, helpers)
        observer = Observer(engine, home, vault)
        marks = SpareMarks(engine, records, copies, allocator, storage, home_id)
        recovery = Recovery(engine, home, records, allocator, marks)
        strays = Strays(
            engine, records, tasks, helpers, allocator, recovery, marks, home_id, report_only=config.drift == "report"
        )
        kept, baselines = KeptData(engine, home, allocator, records, vault), Baselines(home)
        file_jobs = FileJobs(engine, helpers, store)
        filler = Filler(engine, file_jobs, baselines, records)
        self.detacher = DockerExecs(engine, records, helpers, tasks, execs)
        self.freezer = DockerFreezer(engine, self.detacher)
        self.forwarder = DockerForwarder(engine, helpers, records)
        self.snapshots = DockerSnapshots(
            engine, file_jobs, helpers, self.freezer, storage, unwanted, baselines, records, journal, home_id
        )
        self.stock = DockerStock(engine, home, kept, file_jobs, self.snapshots, unwanted, records)
        self.backend = DockerBackend(
            engine,
            records,
            mount_rules,
            gate_of,
            allocator,
            storage,
            observer,
            converger(records),
            recovery,
            strays,
            EngineEvents(engine, records, helpers, strays, home_id, runs.discard, entered),
            self.detacher,
            DataExecs(engine, records, helpers, store, storage, kept),
            Verifier(engine, records, vault, observer, helpers, gate_of),
        )
        self.images = ImageCatalogue(engine, store, Builder(engine, store, home), unwanted, helpers)
        self.leases = DockerLeases(engine, home, records, tasks, observer, storage, unwanted)
        self.meter = Sampler(engine, home, records)
        self.backups = VolumeArchives(engine, home, helpers, store, allocator, records, kept)
        room, unsaved = SpareRoom(config, records), UnsavedRecords(journal)
        parts = SpareParts(
            records,
            unsaved,
            converger(unsaved),
            allocator,
            storage,
            observer,
            self.detacher,
            gate_of,
            marks,
            room,
            tasks,
        )
        self.spares = DockerSpares(parts, sandboxes, pool)
        self.run_gates = RunGates(engine, home, allocator, gate_of, vault, tasks)
        self.close_leftovers = self.run_gates.close_leftovers
        runner = functools.partial(
            DockerRunner,
            engine=engine,
            home=home,
            images=self.images,
            containers=RunContainers(engine, helpers, store),
            gates=self.run_gates,
            gated=GatedSpares(engine, self.run_gates, gated, room, pool),
            pool=runs,
            strays=strays,
            workspaces=workspaces,
        )
        self.runners: dict[str, Runner] = {NAME: runner(Isolation.DOCKER), "runsc": runner(Isolation.GVISOR)}

    async def let_go(self) -> None:
        """When the supervisor stops: of spares, and of the quotas that wait for Pulumi."""
        for pool in self.pools.values():
            pool.drain(everything=True)
        await quota.let_go_all()
