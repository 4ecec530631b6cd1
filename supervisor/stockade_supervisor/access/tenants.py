"""Says whose an event is, as it is journalled. A name can pass to another owner, so that cannot be told later."""

from collections.abc import Mapping
from typing import Any

from stockade_supervisor.access.tokens import Tokens
from stockade_supervisor.backends.progress import UNDER_WAY
from stockade_supervisor.grants import ACTOR_PREFIX, Role
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.store import Records


class Tenants:
    """An event is that of the agent's token that has caused it, or else of its sandbox's owner."""

    def __init__(self, tokens: Tokens, records: Records, journal: Journal) -> None:
        self._tokens, self._records, self._journal = tokens, records, journal

    def of_event(self, sandbox: str | None, actor: str, details: Mapping[str, Any]) -> str | None:
        if actor == "gate" and "run" in details:
            actor = (self._journal.document(UNDER_WAY, details["run"]) or {}).get("actor", actor)
        token = self._tokens.named(actor.removeprefix(ACTOR_PREFIX)) if actor.startswith(ACTOR_PREFIX) else None
        if token and token.role is Role.AGENT:
            return token.tenant
        return record.tenant if sandbox and (record := self._records.get(sandbox)) else None
