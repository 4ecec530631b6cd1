"""Runs one command in a sandbox, beside its agent."""

from stockade.errors import Conflict, Refused, Unavailable
from stockade.outcomes import State
from stockade.plan import profile
from stockade.spec.run import ExecSpec
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import Channel
from stockade_supervisor.backends.progress import Progress
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock, Records
from stockade_supervisor.sandboxes.activity import Activity
from stockade_supervisor.sandboxes.exits import Exits
from stockade_supervisor.sandboxes.rows import shown_state


def check_user(record: Record, user: str | None) -> None:
    """Raises Refused for a user that the sandbox's profile does not have."""
    if user and record.spec.profile == "strict" and not set(user.split(":")) <= {"agent", str(profile.AGENT_UID)}:
        raise Refused(
            f"{record.name} has the strict profile, whose only user is agent ({profile.AGENT_UID}), not {user}. "
            "A sandbox with `profile: root` has all the users of its image."
        )


def fitted(record: Record, spec: ExecSpec) -> ExecSpec:
    """Under the strict profile, a `user` that has passed `check_user` is the agent."""
    return spec.model_copy(update={"user": None}) if spec.user and record.spec.profile == "strict" else spec


class Execs:
    """A command waits for a start or a repair that is under way."""

    def __init__(self, backend: Backend, records: Records, exits: Exits, activity: Activity, clock: Clock) -> None:
        self.isolation = backend.isolation
        self._backend, self._records, self._exits = backend, records, exits
        self._activity, self._clock = activity, clock
        self.using = activity.using

    async def execute(self, name: str, spec: ExecSpec, channel: Channel, progress: Progress) -> Ending:
        """Raises Conflict if the sandbox is not running."""
        try:
            record = await self.running(name)
            with self._activity.using(record):
                return await self._backend.exec(record, fitted(record, spec), channel, progress)
        except (Conflict, Unavailable) as error:
            if (latest := self._records.get(name)) and (failure := await self._exits.recent_failure(latest)):
                raise Conflict(f"{name} is stopped. {failure} `stockade start {name}` tries again.") from error
            raise

    async def reap(self, name: str, command_id: str, spared: int = 0) -> None:
        if (record := self._records.get(name)) and record.running:
            await self._backend.reap(record, command_id, spared)

    async def running(self, name: str) -> Record:
        """Raises Conflict unless a command can begin in it."""
        lock = self._records.lock(name)
        record = self._records.get(name)
        if lock.locked():
            # It may be starting, or under repair.
            async with lock:
                record = self._records.get(name)
        if record is None:
            raise Conflict(f"The sandbox {name} is gone.")
        if not record.running or record.deadline <= self._clock():
            state = State.EXPIRED if record.running else shown_state(record)
            raise Conflict(f"The sandbox {name} is {state}. `stockade start {name}` starts it.")
        if record.paused:
            raise Conflict(f"The sandbox {name} is paused. `stockade resume {name}` lets it go on.")
        return record
