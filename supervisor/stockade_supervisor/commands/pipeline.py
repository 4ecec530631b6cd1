"""Takes a command from request to result. Nothing runs that the journal has not been told of."""

import contextlib
import dataclasses
from typing import Any

import structlog

from stockade.errors import Refused, StockadeError
from stockade.host.home import Home
from stockade.outcomes import EXIT_FAILURE, Isolation, Outcome
from stockade.plan.run import Workplace
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run
from stockade_supervisor.backends.ending import Ending, cancelled, failure
from stockade_supervisor.backends.process import Caller, Cancelled, Channel
from stockade_supervisor.backends.progress import UNDER_WAY, Progress
from stockade_supervisor.commands.clearance import Clearance
from stockade_supervisor.commands.command import Command
from stockade_supervisor.commands.execs import Execs, check_user
from stockade_supervisor.commands.queue import RunQueue
from stockade_supervisor.commands.runs import Runs
from stockade_supervisor.commands.turns import in_turn
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault
from stockade_supervisor.workspaces.survey import Workspaces

log = structlog.get_logger()
_HELD_UP = "The command had to wait for its output to be read, and that counted towards its timeout."


class CommandPipeline:
    """Check, clear, queue, execute and record, in that order, for runs and execs alike."""

    def __init__(
        self,
        clearance: Clearance,
        queue: RunQueue,
        runs: Runs,
        execs: Execs,
        workspaces: Workspaces,
        records: Records,
        journal: Journal,
        vault: Vault,
        home: Home,
    ) -> None:
        self._clearance, self._queue, self._runs, self._execs = clearance, queue, runs, execs
        self._workspaces, self._records, self._journal = workspaces, records, journal
        self._vault, self._home = vault, home
        self._interrupted = self._journal.documents(UNDER_WAY)

    async def take(self, command: Command, channel: Caller) -> dict[str, Any]:
        """Return the result, less its output. Only a caller's mistake raises."""
        progress = Progress(report=channel.report)
        place = await self._check(command, channel, progress)
        command = dataclasses.replace(command, profile=self._profile(command))
        progress.facts = {"actor": channel.actor.name, "sandbox": command.sandbox, "run": progress.id}
        progress.facts |= command.recorded(self._vault.known())
        way = self._runs.first(command.spec) if isinstance(command.spec, RunSpec) else self._execs
        progress.isolation = way.isolation
        try:
            cleared = await self._clearance.clear(command, channel, progress.id)
            if isinstance(cleared, Ending):
                ending = cleared
            else:
                if cleared:
                    progress.facts["approval_id"] = cleared.id
                ending = await self._execute(command, place, channel, progress, approved=bool(cleared))
        except Cancelled as reason:
            ending = cancelled(str(reason))
        except StockadeError as error:
            ending = failure(str(error))
        except Exception:
            log.exception("command failed", run=progress.id)
            ending = failure(f"Stockade failed. Please report this, with the end of {self._home.log}.")
        if ending.outcome is Outcome.TIMED_OUT and channel.held_up:
            ending = ending.warned(_HELD_UP)
        progress.facts |= {"truncated": True} if channel.truncated else {}
        return self._finish(ending, progress)

    async def recover(self) -> None:
        """Account for commands that a killed supervisor left."""
        while self._interrupted:
            command_id, facts = self._interrupted.popitem()
            with contextlib.suppress(StockadeError):
                name = facts["sandbox"]
                await (self._execs.reap(name, command_id) if name else self._runs.reap(command_id))
            reason = "The supervisor ended while this command ran."
            self._finish(failure(reason), Progress(command_id, facts["isolation"], facts=facts))

    def _profile(self, command: Command) -> str:
        if isinstance(command.spec, RunSpec):
            return command.spec.profile
        terms = self._records.require(str(command.sandbox)).admitted
        return terms.spec.profile if terms else "strict"

    async def _check(self, command: Command, channel: Channel, progress: Progress) -> Workplace:
        """Raises for a caller's mistake. An exec has an empty workplace."""
        if not isinstance(command.spec, RunSpec):
            record = self._records.require(str(command.sandbox))
            check_user(record, command.spec.user)
            return Workplace()
        place, progress.warnings = await self._workspaces.survey(command.spec, channel.actor.homes)
        return place

    async def _execute(
        self, command: Command, place: Workplace, channel: Channel, progress: Progress, *, approved: bool
    ) -> Ending:
        spec = command.spec
        if not isinstance(spec, RunSpec):
            if approved:
                await self._check(command, channel, progress)
            progress.note_under_way(self._journal)
            return await self._execs.execute(str(command.sandbox), spec, channel, progress)
        # A run that would be refused need not wait for that.
        if lack := self._runs.first(spec).lacks(spec):
            raise Refused(lack)
        as_approved = approved and command.identity()
        async with in_turn(self._queue, spec, channel, progress):
            if approved and command.identity() != as_approved:
                raise Refused("A path in the request leads elsewhere than when it was approved. Ask again.")
            if approved or progress.queued_ms:
                # The workspace may have changed while the command waited.
                place = await self._check(command, channel, progress)
            progress.note_under_way(self._journal)
            for warning in progress.warnings:
                channel.notice(warning)
            return await self._runs.execute(Run(spec, place, channel, progress))

    def _finish(self, ending: Ending, progress: Progress) -> dict[str, Any]:
        facts = progress.facts
        warnings = [*progress.warnings, *filter(None, [ending.warning])]
        result = vars(ending) | {"duration_ms": progress.duration_ms, "isolation": progress.isolation}
        result |= {
            "profile": facts.get("profile", "strict"),
            "approval_id": ending.approval_id or facts.get("approval_id"),
            "warning": " ".join(warnings) or None,
        }
        only_recorded = {"pool": progress.pool, "queued_ms": progress.queued_ms and round(progress.queued_ms, 1)}
        details: dict[str, Any] = {key: value for key, value in (result | only_recorded).items() if value is not None}
        try:
            with self._journal.transaction():
                self._journal.delete(UNDER_WAY, progress.id)
                self._journal.record("run.finished", **facts | details)
        except JournalUnavailable as error:
            if ending.exit_code != EXIT_FAILURE:
                result["warning"] = " ".join([*warnings, f"The result was not recorded. {error}"])
        timed_out, sandboxed = ending.outcome is Outcome.TIMED_OUT, progress.isolation != Isolation.NONE
        return result | {"timed_out": timed_out, "sandboxed": sandboxed}
