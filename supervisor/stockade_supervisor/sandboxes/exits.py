"""Deals with an agent that ends by itself, and sees to it that nobody is told that it runs when it has failed."""

import asyncio
import contextlib
import math
import re

from stockade.errors import InvalidInput, StockadeError
from stockade.outcomes import State
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.status import Exit
from stockade_supervisor.journal.masking import masked, secret_values
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Clock, Note, Records
from stockade_supervisor.sandboxes import steps
from stockade_supervisor.vault import Vault

BY_ITSELF = COMPLETED, FAILED, OUT_OF_MEMORY = "completed", "failed", "out_of_memory"
WATCH_SECONDS = 1.0
_IDLE_SECONDS = 0.3
"""For a program that only waits. It fails at once or never."""
_GLANCE_SECONDS = 0.1
_LAG_SECONDS = 5.0
_LINES, _LAST_BYTES = 10, 64 << 10
_SHOWN_CHARACTERS = 2000
_WANTS_ROOT = re.compile(r"permission denied|read-only file system|not permitted|\broot\b|superuser|EACCES|EROFS", re.I)


class Exits:
    """Records exits, and puts failures into words."""

    def __init__(self, backend: Backend, records: Records, vault: Vault, clock: Clock) -> None:
        self._backend, self._records, self._vault, self._clock = backend, records, vault, clock

    async def record(self, record: Record, ended: Exit) -> None:
        """Stop the sandbox, or set the time of its restart. The caller holds the lock."""
        cause = OUT_OF_MEMORY if ended.out_of_memory else FAILED if ended.code else COMPLETED
        again = record.spec.restart == "on-failure" and ended.code != 0
        note = Note("sandbox.exited", {"exit_code": ended.code, "cause": cause, "restarting": again})
        if again:
            failures = 0 if ended.finished_at - ended.started_at > steps.LONGEST_BACK_OFF else record.restarts
            restart_at = self._clock() + steps.back_off(failures)
            self._records.insist(record.name, note, restarts=failures + 1, restart_at=restart_at)
        else:
            await self._backend.halt(self._records.insist(record.name, note, state=State.STOPPED, cause=cause))

    async def watch(self, record: Record) -> list[str]:
        """Record the exit of a new agent if it comes at once, and return notices. The caller holds the lock."""
        backend, layout = self._backend, self._backend.layout(record)
        if layout.only_waits and layout.own_image:
            return []
        seconds = _IDLE_SECONDS if layout.only_waits else WATCH_SECONDS
        until = min(self._clock() + seconds, record.deadline - steps.grace(record.spec))
        while await backend.is_running(record):
            # An API hears of a death later than the kernel.
            if self._clock() >= (until + _LAG_SECONDS if backend.is_gone(record) else until):
                return []
            await asyncio.sleep(_GLANCE_SECONDS)
        step = steps.step_for(record, await backend.observe(record), math.inf)
        if not isinstance(step, steps.Exited) or self._clock() >= record.deadline:
            return []
        await self.record(record, step.exit)
        if step.exit.code == 0:
            return [
                f"The agent of {record.name} has finished already. To keep it up, give it a `command` that goes on."
            ]
        if record.spec.restart == "on-failure":
            return [f"{await self._account(record, step.exit)}\nIt is being started again."]
        return []

    async def require_started(self, record: Record) -> list[str]:
        """Like `watch`, but raises InvalidInput if the agent has failed."""
        notices = await self.watch(record)
        if failure := await self.failure(self._records.require(record.name)):
            raise InvalidInput(failure)
        return notices

    async def failure(self, record: Record) -> str | None:
        """If the agent has failed by itself: its exit code, its last lines, and the keys that may mend it."""
        if not (record.leased and record.state is State.STOPPED and record.cause in (FAILED, OUT_OF_MEMORY)):
            return None
        with contextlib.suppress(StockadeError):
            if ended := (await self._backend.observe(record)).exit:
                return await self._account(record, ended)
        return f"The agent of {record.name} has failed. `stockade inspect {record.name}` has its exit code."

    async def recent_failure(self, record: Record) -> str | None:
        """Like `failure`, also when the record does not know of it yet."""
        with contextlib.suppress(StockadeError):
            if record.running and self._clock() < record.deadline and not record.ending:
                ended = (await self._backend.observe(record)).exit
                return await self._account(record, ended) if ended and ended.by_itself and ended.code else None
        return await self.failure(record)

    async def _account(self, record: Record, ended: Exit) -> str:
        printed = b""
        async for _, data in self._backend.logs(record, tail=_LINES):
            printed = (printed + data)[-_LAST_BYTES:]
        secrets = (*self._vault.known(), *secret_values(record.spec.env))
        text = masked(printed.decode(errors="replace"), secrets).strip()[-_SHOWN_CHARACTERS:]
        # The agent chooses these words, and they are shown on terminals.
        lines = ["".join(char if char.isprintable() else " " for char in line) for line in text.splitlines()[-_LINES:]]
        remedy = "Correct the program, or name another with `command` or `entrypoint`."
        if ended.out_of_memory or record.cause == OUT_OF_MEMORY:
            remedy = "It ran out of memory: raise `limits.memory`."
        elif record.spec.profile == "strict" and _WANTS_ROOT.search(text):
            remedy = f"If it needs to be root, or to write to its image, use `profile: root`. {remedy}"
        said = "".join(f"\n  | {line}" for line in lines)
        last = f"Its last lines:{said}\n" if lines else "It printed nothing. "
        return f"The agent of {record.name} failed with exit code {ended.code}. {last}{remedy}"
