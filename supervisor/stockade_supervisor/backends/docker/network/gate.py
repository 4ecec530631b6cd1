"""The folders through which the supervisor steers a gate: its deadline, its settings and their answer."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from stockade.plan import Claim, networks, profile
from stockade.spec.sandbox import SandboxSpec
from stockade_egress import contract
from stockade_supervisor.backends import gate_settings
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.docker.network.allocator import RUN_PREFIX
from stockade_supervisor.backends.spool import LAST_TIME, Spool, remove_entry
from stockade_supervisor.files import ensure_file, make_folder, write_identity
from stockade_supervisor.vault import Vault

_LIFE_CHECK_SECONDS = 0.5
_FIRST_GLANCE_SECONDS, _GLANCE_SECONDS = 0.001, 0.02
_USED_FILE = "used"
_RUN_FILE = "run"


class FolderGate(Spool):
    """A `Gate` that mounts its folders from the host, so it sees a change at once, whatever becomes of Docker."""

    def __init__(
        self,
        claim: Claim,
        *,
        vault: Vault,
        log: DecisionLog,
        own_subnets: str,
        lives: Callable[[], Awaitable[bool]] | None = None,
        heard: bool = True,
    ) -> None:
        """`lives` tells whether its container still runs. A spare's is not `heard`: it is nobody's in the journal."""
        super().__init__(f"{claim.folder}/spool")
        self._claim, self._vault, self._log, self._own_subnets, self._lives = claim, vault, log, own_subnets, lives
        self._heard = heard

    def open(self) -> None:
        # Docker wants the source of every mount to exist before it creates a container.
        make_folder(self._path("control"), 0o755)
        make_folder(Path(self.spool), 0o777)
        write_identity(self._path("identity"), profile.AGENT_UID, profile.AGENT_UID)
        self._vault.prepare(self._claim.name)
        if self._heard:
            self.follow()

    def follow(self) -> None:
        name, run = self._claim.name, None
        if not name.startswith(RUN_PREFIX):
            self._log.follow(name, self, name)
            return
        with contextlib.suppress(OSError, ValueError):
            run = self._path(_RUN_FILE).read_text()
        self._log.follow(name, self, None, run)

    def serve_run(self, command_id: str) -> None:
        """Have its decisions journalled as this run's, by a later supervisor too."""
        ensure_file(self._path(_RUN_FILE), command_id)
        self.follow()

    async def shut(self, seconds: float) -> bool:
        """End its proxy, and journal all that it has decided. False if the gate does not confirm that in time."""
        self._path("control", contract.CONFIG_FILE).unlink(missing_ok=True)
        async for waited in _glances():
            if self.status().revision is None:
                break
            if waited > seconds:
                return False
        while self._log.drain(self._claim.name):
            pass
        return True

    def close(self) -> None:
        """When it has ended for good: journal the rest of its decisions."""
        self._log.forget(self._claim.name)
        # What a home that has moved leaves at the old place.
        if os.path.islink(self._claim.folder):
            with contextlib.suppress(OSError):
                os.unlink(self._claim.folder)

    def identity(self) -> int:
        with contextlib.suppress(OSError):
            return os.stat(self._claim.folder).st_ino
        return 0

    async def set_deadline(self, deadline: float) -> None:
        ensure_file(self._path("control", contract.DEADLINE_FILE), f"{deadline:.3f}\n")

    def latest_deadline(self, known: float) -> float:
        try:
            found = float(self._path("control", contract.DEADLINE_FILE).read_bytes())
        except (OSError, ValueError):
            return known
        # The file rounds it, which must not pass for an extension.
        return found if max(known, round(known, 3)) < found < LAST_TIME else known

    async def revoke(self) -> None:
        # This works on a full disk too.
        self._path("control", contract.DEADLINE_FILE).unlink(missing_ok=True)

    async def configure(self, spec: SandboxSpec, extra_ca: str | None, *, wait: bool) -> None:
        revision = self.write_settings(spec, extra_ca)
        if wait:
            await self.until_ready(revision)

    def write_settings(self, spec: SandboxSpec, extra_ca: str | None = None) -> str | None:
        """Return their revision. A gate without networks has none."""
        claim = self._claim
        if claim.inner_subnet is None:
            return None
        inner, outer = networks(claim)
        place = contract.GateConfig(
            revision=self._vault.digest(self._vault.secrets(claim.name)),
            inner_address=inner.gate_address,
            outer_address=outer.gate_address,
            agent_address=inner.agent_address,
            host_address=outer.gateway,
            own_subnets=(self._own_subnets, inner.subnet, outer.subnet),
        )
        config = gate_settings.with_rules(place, spec, extra_ca)
        ensure_file(self._path("control", contract.CONFIG_FILE), config.to_json())
        return config.revision

    def read_settings(self) -> contract.GateConfig | None:
        """None if they are missing or damaged."""
        with contextlib.suppress(OSError, ValueError):
            return contract.GateConfig.from_json(self._path("control", contract.CONFIG_FILE).read_bytes())
        return None

    def clear_status(self) -> None:
        """Before it starts, so that what its forerunner wrote is not taken for its answer."""
        self._log.drain(self._claim.name)
        remove_entry(f"{self.spool}/{contract.STATUS_FILE}")

    async def until_ready(self, revision: str | None) -> None:
        """Wait until it says that these settings are in force, or it is clear that it never will."""
        if revision is None:
            return
        checked = 0.0
        async for waited in _glances():
            if (status := self.status()).revision == revision:
                break
            ended = False
            if self._lives and waited > checked + _LIFE_CHECK_SECONDS:
                ended, checked = not await self._lives(), waited
            if ended or waited > gate_settings.READY_SECONDS:
                raise gate_settings.not_taken(self._claim.name, status, ended=ended)
        gate_settings.require_sound(self._claim.name, status)

    def mark_used(self) -> None:
        with contextlib.suppress(OSError):
            self._path(_USED_FILE).touch()

    def last_activity(self) -> float:
        times = [0.0]
        for file in (self._path(_USED_FILE), f"{self.spool}/{contract.ACTIVITY_FILE}"):
            with contextlib.suppress(OSError):
                times.append(os.lstat(file).st_mtime)
        return max(times)

    def _path(self, *names: str) -> Path:
        return Path(self._claim.folder, *names)


async def _glances() -> AsyncIterator[float]:
    """The seconds waited so far. A gate that runs answers in milliseconds, and one that starts in hundreds."""
    clock = asyncio.get_running_loop().time
    began = clock()
    while True:
        yield clock() - began
        await asyncio.sleep(min(max((clock() - began) / 8, _FIRST_GLANCE_SECONDS), _GLANCE_SECONDS))


GateOf = Callable[[Claim, str | None], FolderGate]
"""Takes a claim, and the id of its gate's container if there is one."""
