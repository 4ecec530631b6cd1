"""Takes over the containers that Pulumi's Docker provider has made."""

from collections.abc import Mapping

from stockade.errors import Refused
from stockade.host.home import Home
from stockade.plan import Claim, Image, plan
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.engine.adapter import Engine
from stockade_supervisor.backends.docker.images.unwanted import UnwantedImages
from stockade_supervisor.backends.docker.sandboxes.drift import env_differences, fixed_differences
from stockade_supervisor.backends.docker.sandboxes.observation import Observer
from stockade_supervisor.backends.docker.sandboxes.placement import Placed, store
from stockade_supervisor.backends.docker.storage import quota
from stockade_supervisor.backends.docker.storage.volumes import Storage
from stockade_supervisor.backends.docker.verify import weaknesses
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.tasks import Tasks


class DockerLeases:
    """The `Leases` of a Docker engine. What is declared is the ids of the gate, the agent and any timer."""

    def __init__(
        self,
        engine: Engine,
        home: Home,
        records: Records,
        tasks: Tasks,
        observer: Observer,
        storage: Storage,
        unwanted: UnwantedImages,
    ) -> None:
        self._engine, self._home, self._records, self._tasks = engine, home, records, tasks
        self._observer, self._storage, self._unwanted = observer, storage, unwanted

    def claim(self, record: Record) -> Claim:
        return Placed.of(record).claim

    def stand_ins(self, record: Record) -> list[str]:
        box = Placed.of(record)
        return [*box.stand_ins, *(["network"] if box.remade_networks else [])]

    async def prepare(self, record: Record, disk: int | None, spec: SandboxSpec | None, image: Image | None) -> None:
        name, claim = record.name, self.claim(record)
        if disk:
            quota.check(self._home, name, disk)
            # A volume without its file has lost its data, which admission reports.
            if not await self._storage.data(name):
                await quota.create(self._home, name, disk)
            if quota.backing_file(self._home, name).exists():
                await quota.hold(self._tasks, self._home, claim, disk)
        if spec and image:
            await self._storage.create_folders(plan(spec, claim, image, image, {}).folders.values())

    def holds(self, record: Record, declared: tuple[str, ...]) -> bool:
        return tuple(Placed.of(record).declared_ids) == declared

    def placed(self, record: Record, declared: tuple[str, ...]) -> Record:
        gate, agent, timer = (*declared, None)[:3]
        return Placed.of(record).moved(
            declared_ids=declared, gate_id=gate, agent_id=agent, timer_id=timer, stand_ins={}
        )

    async def check(self, record: Record, passed: Mapping[str, str], *, unless_like: Record | None = None) -> None:
        """This also sets the PID limit, for which Pulumi's Docker provider has no argument."""
        box = Placed.of(record)
        if unless_like and Placed.of(unless_like).plan() == box.plan():
            return
        made, seen = box.plan(passed), await self._observer.observe(box)
        problems = []
        for role, planned in made.containers.items():
            found, image = seen.container(role), box.terms.agent_image if role == "agent" else box.terms.gate_image
            if found is None:
                problems.append(f"the {role} container does not exist")
                continue
            wrong = fixed_differences(planned, found)
            problems += [f"{role}.{name} is {value!r}, not {expected!r}" for name, expected, value in wrong]
            problems += [f"{role}.env.{name} differs" for name in env_differences(planned, image, found)]
            if not wrong:
                await self._engine.containers.set_limits(found.id, planned)
        if problems:
            raise Refused(
                f"{box.name} was not admitted, as it departs from its plan: {'; '.join(problems)}. "
                "Run `pulumi up --refresh`, and drop any transformation that changes these containers."
            )

    async def vacate(self, record: Record) -> None:
        box = Placed.of(record)
        for ref in box.container_ids:
            if ref not in box.declared_ids:
                await self._engine.containers.remove(ref)
        for ref in box.remade_networks.values():
            await self._engine.networks.remove(ref)
        store(self._records, box.name, remade_networks={})

    async def drop_old_files(self, old: Record, record: Record) -> bool:
        was, box = Placed.of(old), Placed.of(record)
        dropped = await self._storage.remove_folders(box.name, box.plan().folders.values())
        return bool(old.started_at) and was.agent_id != box.agent_id and (dropped or not was.plan().agent.read_only)

    async def settle(self, old: Record, record: Record) -> list[str]:
        await quota.let_go(record.name)
        if old.admitted and old.spec.build and old.terms.agent_image.id != record.terms.agent_image.id:
            await self._unwanted.discard(old.terms.agent_image.id)
        # A supervisor that is not root cannot close this hole, so whoever deploys is told.
        if record.running and (inner := await self._engine.networks.inspect(self.claim(record).docker_name("inner"))):
            return weaknesses.of_network(await self._engine.host(), inner)
        return []
