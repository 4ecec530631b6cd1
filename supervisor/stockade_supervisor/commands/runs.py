"""Runs one command with the first runner that is ready: the one that was asked for, or else its fallback."""

import itertools
import time
from collections.abc import Mapping, Sequence

from stockade.config import Config
from stockade.errors import EngineUnavailable, Refused
from stockade.spec.run import RunSpec
from stockade_supervisor.backends.base import Run, Runner
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import supervise, unless_cancelled
from stockade_supervisor.journal import Journal
from stockade_supervisor.workspaces.survey import Workspaces


class Runs:
    """`runners` are keyed by what a spec's `runtime` calls them, and `fallbacks`, the best first, by its `fallback`."""

    def __init__(
        self,
        runners: Mapping[str, Runner],
        fallbacks: Mapping[str, Sequence[Runner]],
        backend: str,
        config: Config,
        workspaces: Workspaces,
        journal: Journal,
    ) -> None:
        self._runners, self._fallbacks, self._backend, self._config = runners, fallbacks, backend, config
        self._workspaces, self._journal = workspaces, journal

    def first(self, spec: RunSpec) -> Runner:
        """The runner that is tried first. What the operator's default cannot give goes to the backend's own."""
        if spec.runtime:
            return self._runners[spec.runtime]
        default = self._runners[self._config.runtime]
        return self._runners[self._backend] if default.lacks(spec) else default

    async def execute(self, run: Run) -> Ending:
        """Raises Refused if no runner may take it."""
        spec, runner = run.spec, self.first(run.spec)
        if lack := runner.lacks(spec):
            raise Refused(lack)
        try:
            await runner.check_ready(run)
        except EngineUnavailable as error:
            runner = await self._ready_fallback(run, str(error))
            await self._fall_back(run, runner, str(error))
        async with runner.start(run) as process:
            run.progress.began = time.monotonic()
            return await supervise(process, run.channel, spec.timeout, stdin=spec.stdin)

    async def reap(self, command_id: str) -> None:
        for runner in itertools.chain(self._runners.values(), *self._fallbacks.values()):
            await runner.reap(command_id)

    async def _ready_fallback(self, run: Run, why: str) -> Runner:
        """The first that is ready. If none is, the caller hears what the last one lacks."""
        self._check_permitted(run.spec.fallback, why)
        for runner in self._fallbacks[run.spec.fallback]:
            try:
                if not (lack := runner.lacks(run.spec)):
                    await runner.check_ready(run)
                    return runner
            except (EngineUnavailable, Refused) as error:
                lack = str(error)
        raise Refused(f"{why} {lack}")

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
        without = f" It went without {' or '.join(run.lost)}." if run.lost else ""
        progress.isolation, warning = runner.isolation, f"{runner.warning}{without} {why}"
        self._journal.record(
            "run.fallback", actor=channel.actor.name, run=progress.id, isolation=progress.isolation, reason=why
        )
        progress.note_under_way(self._journal)
        progress.warnings.append(warning)
        channel.notice(warning)
