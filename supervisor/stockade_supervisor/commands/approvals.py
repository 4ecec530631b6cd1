"""Requests that wait for a person, and the single-use tokens that let them run."""

import asyncio
import contextlib
import dataclasses
import hashlib
import hmac
import os
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from stockade.config import Config
from stockade.errors import Conflict, NoCapacity, NotFound, Refused
from stockade_supervisor.actors import Actor
from stockade_supervisor.commands.command import shortened
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.events import SUPERVISOR
from stockade_supervisor.journal.queries import iso

MOST_PENDING = 200
MOST_PENDING_OF_A_TOKEN = 20
_KIND = "approval"


@dataclass(frozen=True)
class Approval:
    """One request, from the asking until its token is used or it expires."""

    id: str
    digest: str
    """Of the whole request. A token fits no other."""
    request: Mapping[str, Any]
    rule: str
    reason: str
    asked_by: str
    asked_at: float
    expires_at: float
    count: int = 1
    status: Literal["pending", "granted", "denied"] = "pending"
    decided_by: str | None = None
    token_hash: str | None = None
    tenant: str | None = None

    def shown(self) -> dict[str, Any]:
        facts = {key: getattr(self, key) for key in ("id", "rule", "reason", "asked_by", "count")}
        return {**facts, "asked_at": iso(self.asked_at), "expires_at": iso(self.expires_at), **self.request}


def _hashed(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Approvals:
    """Stored in the journal, so that they outlast the supervisor."""

    def __init__(self, journal: Journal, config: Config) -> None:
        self._journal, self._config = journal, config
        self._all = {key: Approval(**body) for key, body in self._journal.documents(_KIND).items()}
        if self._journal.behind:
            # A token may have been used since, and a request denied.
            self._all = {key: dataclasses.replace(each, expires_at=0) for key, each in self._all.items()}
        self._decided = asyncio.Event()

    def pending(self, tenant: str | None = None) -> list[Approval]:
        """All, or one tenant's. Oldest first."""
        live = (each for each in self._all.values() if each.status == "pending" and each.expires_at > time.time())
        return sorted((each for each in live if tenant in (None, each.tenant)), key=lambda each: each.asked_at)

    def get(self, approval_id: str) -> Approval | None:
        """None if it is unknown, used or expired."""
        found = self._all.get(approval_id)
        return found if found and found.expires_at > time.time() else None

    def ask(self, digest: str, request: Mapping[str, Any], rule: str, reason: str, actor: Actor) -> Approval:
        """A request that is already waiting is counted again, not listed twice."""
        self.prune()
        pending, now = self.pending(), time.time()
        expires_at = now + self._config.approval_ttl
        for each in pending:
            if each.digest == digest:
                return self._save(dataclasses.replace(each, count=each.count + 1, expires_at=expires_at))
        if len(pending) >= MOST_PENDING:
            raise NoCapacity(f"{MOST_PENDING} commands are waiting for approval already. See `stockade approvals`.")
        if actor.tenant and len(self.pending(actor.tenant)) >= MOST_PENDING_OF_A_TOKEN:
            raise NoCapacity(
                f"{MOST_PENDING_OF_A_TOKEN} commands of this token are waiting for approval. See `stockade approvals`."
            )
        asked = Approval(
            os.urandom(4).hex(), digest, request, rule, reason, actor.name, now, expires_at, tenant=actor.tenant
        )
        return self._save(asked, "approval.requested", actor)

    def grant(self, approval_id: str, actor: Actor) -> str:
        """Return the token. Only its hash is kept."""
        token = f"{approval_id}.{secrets.token_hex(16)}"
        self._decide(approval_id, actor, status="granted", token_hash=_hashed(token))
        return token

    def deny(self, approval_id: str, actor: Actor) -> None:
        """Raises Refused for an actor who may not decide, NotFound, or Conflict if it is decided."""
        self._decide(approval_id, actor, status="denied")

    def redeem(self, token: str, digest: str, actor: Actor) -> Approval | str:
        """Use a token up, or say why it is no good."""
        found = self.get(token.partition(".")[0])
        if not (found and found.token_hash and hmac.compare_digest(found.token_hash, _hashed(token))):
            return "The approval token is unknown, used or expired."
        if found.digest != digest:
            return "The approval token was granted for another request."
        self.use(found, actor)
        return found

    def use(self, approval: Approval, actor: Actor) -> None:
        """Spend a granted one."""
        with self._journal.transaction():
            self._journal.delete(_KIND, approval.id)
            self._record("approval.used", approval, actor)
        del self._all[approval.id]

    async def any_decision(self, seconds: float) -> None:
        """Return when any request is decided, or after so long."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._decided.wait(), seconds)

    def prune(self) -> None:
        """Delete the expired, and journal that."""
        for each in [each for each in self._all.values() if each.expires_at <= time.time()]:
            with self._journal.transaction():
                self._journal.delete(_KIND, each.id)
                if each.status != "denied":
                    self._record("approval.expired", each, None)
            del self._all[each.id]

    def _decide(self, approval_id: str, actor: Actor, **decision: Any) -> None:
        config = self._config
        if not actor.may_approve(config.approvers):
            raise Refused(f"{actor.name} may not decide approvals. Ask one of the `approvers` in config.yaml.")
        found = self.get(approval_id)
        if found is None:
            raise NotFound(f"No request {approval_id} is waiting; it may have expired. See `stockade approvals`.")
        if found.status != "pending":
            raise Conflict(f"The request {approval_id} was already {found.status} by {found.decided_by}.")
        expires_at = time.time() + config.approval_ttl
        decided = dataclasses.replace(found, decided_by=actor.name, expires_at=expires_at, **decision)
        self._save(decided, f"approval.{decided.status}", actor)
        self._decided.set()
        self._decided = asyncio.Event()

    def _save(self, approval: Approval, event: str | None = None, actor: Actor | None = None) -> Approval:
        with self._journal.transaction():
            self._journal.put(_KIND, approval.id, vars(approval))
            if event:
                self._record(event, approval, actor)
        self._all[approval.id] = approval
        return approval

    def _record(self, event: str, approval: Approval, actor: Actor | None) -> None:
        self._journal.record(
            event,
            sandbox=approval.request["sandbox"],
            actor=actor.name if actor else SUPERVISOR,
            approval_id=approval.id,
            rule=approval.rule,
            argv=shortened(approval.request["argv"]),
            asked_by=approval.asked_by,
            decided_by=approval.decided_by,
            tenant=approval.tenant,
        )
