"""Runs one command with the first runner that is ready: the one that was asked for, or else its fallback."""

import time
from collections.abc import Mapping

from stockade.config import Config
from stockade.errors import EngineUnavailable, Refused
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run, Runner
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import supervise, unless_cancelled
from stockade_supervisor.journal import Journal
from stockade_supervisor.workspaces.survey import Workspaces


class Runs:
    """`runners` are keyed by what a spec's `runtime` and `fallback` call them."""

    def __init__(
        self, runners: Mapping[str, Runner], default: str, config: Config, workspaces: Workspaces, journal: Journal
    ) -> None:
        self._runners, self._default, self._config = runners, default, config
        self._workspaces, self._journal = workspaces, journal

    def first(self, spec: RunSpec) -> Runner:
        """The runner that is tried first."""
        return self._runners[spec.runtime or self._default]

    async def execute(self, run: Run) -> Ending:
        """Raises Refused if no runner may take it."""
        spec, why = run.spec, ""
        for name in (spec.runtime or self._default, spec.fallback):
            if why:
                self._check_permitted(name, why)
            runner = self._runners[name]
            if lack := runner.lacks(spec):
                raise Refused(f"{why} {lack}".lstrip())
            try:
                await runner.check_ready(run)
            except EngineUnavailable as error:
                why = f"{why} {error}".lstrip()
                continue
            if why:
                await self._fall_back(run, runner, why)
            async with runner.start(run) as process:
                run.progress.began = time.monotonic()
                return await supervise(process, run.channel, spec.timeout, stdin=spec.stdin)
        raise Refused(why)

    async def reap(self, command_id: str) -> None:
        for runner in self._runners.values():
            await runner.reap(command_id)

    def _check_permitted(self, fallback: str, why: str) -> None:
        if fallback == "none":
            raise Refused(f"{why} The caller allowed no fallback.")
        if fallback not in self._config.fallbacks:
            raise Refused(f"{why} The fallback to {fallback} is forbidden by `fallbacks` in config.yaml.")

    async def _fall_back(self, run: Run, runner: Runner, why: str) -> None:
        """The journal and the caller hear of the weaker isolation before the command starts."""
        channel, progress = run.channel, run.progress
        unless_cancelled(channel)
        # Waiting for the first runner can have taken seconds, so the paths are looked at again.
        run.place, _ = await self._workspaces.survey(run.spec, channel.actor.homes)
        progress.isolation, warning = runner.isolation, f"{runner.warning} {why}"
        self._journal.record(
            "run.fallback", actor=channel.actor.name, run=progress.id, isolation=progress.isolation, reason=why
        )
        progress.note_under_way(self._journal)
        progress.warnings.append(warning)
        channel.notice(warning)
