"""Decides whether a command may run: the policy's verdict, then any approval that it asks for."""

import asyncio
import contextlib
import dataclasses
import functools
import posixpath
import time

import structlog

from stockade.config import Config
from stockade.errors import Refused
from stockade.outcomes import EXIT_REFUSED, Outcome
from stockade.plan import profile
from stockade.spec.run import CommandSpec, ExecSpec
from stockade.spec.sandbox import PolicyName
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.ending import Ending
from stockade_supervisor.backends.process import Channel
from stockade_supervisor.commands.approvals import Approval, Approvals
from stockade_supervisor.commands.command import Command
from stockade_supervisor.journal import Journal, JournalUnavailable
from stockade_supervisor.journal.masking import SHORTEST_SECRET, masked, secret_values
from stockade_supervisor.policy import Gateway, Ruling, ShellMemory, Verdict
from stockade_supervisor.policy.placeholders import SHOWN
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

log = structlog.get_logger()
_INLINE_BYTES = 4096
_WAIT_STEP = 0.25
_CURE = "With `policy: unattended` it would run without approval."
_WITHDRAWN = "This sandbox asked for `policy: unattended`, which the operator has since forbidden in config.yaml."


class Clearance:
    """The policy file is read again whenever it has changed."""

    def __init__(
        self, gateway: Gateway, approvals: Approvals, records: Records, journal: Journal, vault: Vault, config: Config
    ) -> None:
        self._gateway, self._approvals, self._records = gateway, approvals, records
        self._journal, self._vault, self._config = journal, vault, config

    async def judge(self, spec: CommandSpec, cwd: str, policy: PolicyName, memory: ShellMemory | None = None) -> Ruling:
        """A policy that the operator has forbidden since it was asked for counts as the standard one."""
        self._gateway.refresh()
        may_waive = "unattended" in self._config.policies
        judge = functools.partial(
            self._gateway.judge,
            spec.argv,
            spec.context,
            env=spec.env,
            stdin=spec.stdin,
            cwd=cwd,
            policy=policy if may_waive else "standard",
            memory=memory,
        )
        # A long script must not hold up other commands' timeouts.
        is_short = sum(map(len, (*spec.argv, *spec.env.values()))) <= _INLINE_BYTES
        ruling = judge() if is_short else await asyncio.to_thread(judge)
        if ruling.waivable and (may_waive or policy == "unattended"):
            return dataclasses.replace(ruling, reason=f"{ruling.reason} {_CURE if may_waive else _WITHDRAWN}")
        return ruling

    async def clear(self, command: Command, channel: Channel, command_id: str) -> Ending | Approval | None:
        """Return the refusal, or else the approval that was used, if one was needed."""
        ruling = await self.judge(command.spec, *self._setting(command), command.memory)
        if ruling.verdict is Verdict.block:
            ruling = self._masked(ruling, command)
            self._record("policy.blocked", ruling, command, channel, command_id)
            return Ending(Outcome.BLOCKED, EXIT_REFUSED, reason=f"Blocked by rule {ruling.rule}: {ruling.reason}")
        cleared = None
        if ruling.verdict is Verdict.approve:
            cleared = await self._approved(command, channel, self._masked(ruling, command))
        if not isinstance(cleared, Ending):
            for waived in ruling.waived:
                self._record("policy.waived", self._masked(waived, command), command, channel, command_id)
        return cleared

    def _masked(self, ruling: Ruling, command: Command) -> Ruling:
        """A reason quotes the command, and goes into the journal. The quote may be cut in the middle of a secret."""
        secrets = [*secret_values(command.spec.env), *self._vault.known()]
        # Only of those that the command holds whole: otherwise the mask would confirm a guess, a letter at a time.
        words = (*command.spec.argv, *command.spec.env.values())
        held = [secret for secret in secrets if any(secret in word for word in words)]
        cut = [f"{secret[:end]}..." for secret in held for end in range(SHORTEST_SECRET, min(len(secret), SHOWN + 1))]
        return dataclasses.replace(ruling, reason=masked(ruling.reason, secrets + cut))

    def _record(self, event: str, ruling: Ruling, command: Command, channel: Channel, command_id: str) -> None:
        self._journal.record(
            event,
            sandbox=command.sandbox,
            actor=channel.actor.name,
            run=command_id,
            rule=ruling.rule,
            reason=ruling.reason,
            **command.recorded(self._vault.known()),
        )

    async def _approved(self, command: Command, channel: Channel, ruling: Ruling) -> Ending | Approval:
        spec, vault = command.spec, self._vault
        digest, problem = self._digest(command, channel.actor), ""
        if spec.approval:
            redeemed = self._approvals.redeem(spec.approval, digest, channel.actor)
            if isinstance(redeemed, Approval):
                return redeemed
            problem = f"{redeemed} "
        give_up = time.monotonic() + (spec.wait_approval or 0)
        while True:
            asked = self._approvals.ask(digest, command.shown(vault.known()), ruling.rule, ruling.reason, channel.actor)
            needs = f"Rule {ruling.rule} asks for approval: {ruling.reason}"
            how = f"A person can run `stockade approve {asked.id}`"
            if spec.wait_approval:
                channel.notice(f"{needs} Waiting. {how}.")
            found = await self._decision(asked, channel, give_up)
            if found is None:
                # It expired, or another caller of the same request has used it.
                continue
            if found.status == "denied":
                reason = f"{found.decided_by} denied this command (rule {ruling.rule}). Do not try it again."
                return Ending(Outcome.BLOCKED, EXIT_REFUSED, reason=reason, approval_id=asked.id)
            if found.status == "granted" and not (channel.gone or channel.cancelled.done()):
                if self._digest(command, channel.actor) != digest:
                    raise Refused("A path in the request leads elsewhere than when it was approved. Ask again.")
                self._approvals.use(found, channel.actor)
                return found
            reason = f"{problem}{needs} {how}; then repeat the same request with that token."
            return Ending(Outcome.APPROVAL_REQUIRED, EXIT_REFUSED, reason=reason, approval_id=asked.id)

    def _digest(self, command: Command, actor: Actor) -> str:
        """What one token was allowed, no other gets."""
        return self._vault.digest({"request": command.identity()} | ({"tenant": actor.tenant} if actor.tenant else {}))

    async def _decision(self, asked: Approval, channel: Channel, give_up: float) -> Approval | None:
        found: Approval | None = asked
        while found and found.status == "pending" and (left := give_up - time.monotonic()) > 0:
            if channel.gone or channel.cancelled.done():
                break
            await self._approvals.any_decision(min(left, _WAIT_STEP))
            found = self._approvals.get(asked.id)
        return found

    def _setting(self, command: Command) -> tuple[str, PolicyName]:
        """The folder in which the command starts, and the policy that was asked for."""
        if not isinstance(command.spec, ExecSpec):
            return profile.WORKSPACE, command.spec.policy
        record = self._records.require(str(command.sandbox))
        if not record.admitted:
            return profile.DATA, "standard"
        folder = posixpath.join(record.workdir, command.spec.cwd or ".")
        return posixpath.normpath(folder), record.spec.policy


def note_reload(journal: Journal, problem: str | None) -> None:
    """For the gateway, when it has read the policy file again."""
    with contextlib.suppress(JournalUnavailable):
        if problem:
            log.warning("invalid policy", problem=problem)
            journal.record("policy.invalid", reason=problem)
        else:
            journal.record("policy.reloaded")
