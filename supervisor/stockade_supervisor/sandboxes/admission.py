"""Everything that can be checked before any part of a sandbox exists. Changes nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from stockade.config import Config
from stockade.errors import InvalidInput, NoCapacity, Refused
from stockade.host.home import Home
from stockade.loading.certificates import read_authorities
from stockade.plan import Image
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor import capacity
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.records.record import Terms
from stockade_supervisor.records.store import Records


@dataclass(frozen=True)
class Request:
    """A resolved spec, and the values that its names stand for."""

    spec: SandboxSpec
    passed: Mapping[str, str] = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)
    upload: str | None = None
    """The id under which its workspace was sent."""
    tenant: str | None = None

    def __post_init__(self) -> None:
        if missing := set(self.spec.secret_names) - self.secrets.keys():
            raise InvalidInput(f"No value was given for the secret {', '.join(sorted(missing))}. Set it.")

    def terms(self, gate_image: Image, agent_image: Image) -> Terms:
        return Terms(self.spec, gate_image, agent_image, _extra_ca(self.spec))


class Admission:
    """Holds a sandbox to the operator's settings, to what its backend can give, and to the host's room."""

    def __init__(
        self, backend: Backend, records: Records, config: Config, home: Home, runs_memory: Callable[[], int]
    ) -> None:
        self._backend, self._records, self._config, self._home = backend, records, config, home
        self._runs_memory = runs_memory

    async def check_spec(self, name: str, spec: SandboxSpec, actor: Actor) -> None:
        """Raises Refused, Conflict or InvalidInput for a sandbox that must not or cannot be made."""
        limits = spec.limits
        capacity.check_permitted(self._config, profile=spec.profile, policy=spec.policy)
        if spec.profile == "root" and limits.disk:
            raise Refused(
                "limits.disk cannot bound what the root profile writes to its image. "
                "Leave limits.disk out, or use the strict profile."
            )
        if spec.workspace and limits.disk:
            raise Refused(
                "limits.disk cannot bound a workspace, since only /data has a quota. "
                "Leave one of the two out, or copy the folder to /data with `stockade cp`."
            )
        capacity.check_ceilings(
            self._config,
            memory=limits.memory,
            cpus=limits.cpus,
            pids=limits.pids,
            disk=limits.disk,
            ttl=max(spec.ttl, spec.max_ttl or 0),
        )
        if actor.token:
            actor.token.check_size(memory=limits.memory, ttl=max(spec.ttl, spec.max_ttl or 0))
        await self._backend.preflight(name, spec, actor.homes)
        _extra_ca(spec)

    async def check_room(self, name: str, spec: SandboxSpec) -> None:
        """Raises NoCapacity. Nothing is awaited after the count, so a caller that then saves cannot be overtaken."""
        if self._needs_room(name, spec):
            await self._backend.check_room()
        if self._needs_room(name, spec):
            others = [each for key, each in capacity.taking_room(self._records).items() if key != name]
            capacity.check_room(self._config, spec, others, self._runs_memory())
            capacity.check_disk(self._home.path)

    def check_share(self, actor: Actor) -> None:
        """Raises NoCapacity if the caller's token has all the sandboxes that it may."""
        if not (token := actor.token) or (most := token.ceilings.sandboxes) is None:
            return
        if sum(record.tenant == token.tenant for record in self._records.all()) >= most:
            raise NoCapacity(
                f"No capacity: the token {token.name} is at its ceiling of {most} sandboxes. "
                "Remove one with `stockade down`, or ask the operator for a wider token."
            )

    def _needs_room(self, name: str, spec: SandboxSpec) -> bool:
        mine = capacity.taking_room(self._records).get(name)
        return mine is None or mine.limits.memory < spec.limits.memory


def _extra_ca(spec: SandboxSpec) -> str | None:
    if not (path := spec.egress.extra_ca):
        return None
    try:
        return read_authorities(path)
    except InvalidInput as error:
        raise InvalidInput(f"egress.extra_ca: {error}") from None
