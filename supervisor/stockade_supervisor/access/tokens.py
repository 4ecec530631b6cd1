"""Makes, finds and revokes tokens. Only a digest of each is stored.

They are files of their own, and in no backup: so a restore brings no revoked token back, and a full disk stops no
revocation.
"""

import hashlib
import json
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import structlog

from stockade.config import Config
from stockade.errors import Conflict, InvalidInput, NoCapacity, NotFound, Refused, Unavailable
from stockade.host.home import Home
from stockade_supervisor.actors import Actor
from stockade_supervisor.files import make_folder, replace_file, sync
from stockade_supervisor.grants import Grants, Role, Token, TokenCeilings
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.records.store import Note, Records

log = structlog.get_logger()
MOST_TOKENS = 1000
_PREFIX = "stk_"


def _digest(secret: str) -> str:
    """A token has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def shown(token: Token) -> dict[str, Any]:
    times = {"created_at": iso(token.created_at), "expires_at": iso(token.expires_at)}
    facts = token.model_dump(mode="json", exclude={"digest", "tenant"})
    return facts | times | {"expired": token.expires_at <= time.time()}


class Tokens:
    """Each of `on_end` hears of a token that was revoked or replaced."""

    def __init__(self, home: Home, config: Config, records: Records) -> None:
        self._folder, self._config, self._records = home.path / "tokens", config, records
        self._by_digest: dict[str, Token] = {}
        self.on_end: list[Callable[[Token], object]] = []
        for file in self._folder.glob("*.json"):
            try:
                token = Token.parse(json.loads(file.read_bytes()))
            except (OSError, ValueError) as error:
                log.warning("skipped a damaged token", file=str(file), error=str(error))
            else:
                # A copy under another name would outlast the revocation.
                if file == self._file(token.name):
                    self._by_digest[token.digest] = token

    def all(self) -> list[Token]:
        return sorted(self._by_digest.values(), key=lambda token: token.name)

    def named(self, name: str) -> Token | None:
        return next((token for token in self._by_digest.values() if token.name == name), None)

    def find(self, secret: str) -> Token | None:
        """It may have expired."""
        return self._by_digest.get(_digest(secret))

    def create(self, grants: Grants, ttl: float, actor: Actor, *, replace: bool) -> tuple[Token, str]:
        """Return it with its secret. One that it replaces ends, and hands on what it owned."""
        self._check_may_grant(grants, actor)
        name, old = grants.name, self.named(grants.name)
        if old and not replace:
            raise Conflict(f"A token named {name} exists. Choose another name, or renew that one with --replace.")
        if not old and len(self._by_digest) >= MOST_TOKENS:
            raise NoCapacity(
                f"This home has {MOST_TOKENS} tokens. Revoke those that `stockade token ls` shows expired."
            )
        secret, now = _PREFIX + secrets.token_urlsafe(32), time.time()
        facts = {"tenant": old.tenant if old else f"{name}.{os.urandom(4).hex()}", "digest": _digest(secret)}
        facts |= {"created_by": actor.name}
        chosen = grants.model_dump(include=set(Grants.model_fields))
        token = Token.parse(chosen | facts | {"created_at": now, "expires_at": now + ttl})
        make_folder(self._folder, 0o700)
        replace_file(self._file(name), token.model_dump_json())
        sync(self._file(name))
        if old:
            self._end(old)
        self._by_digest[token.digest] = token
        details = {"token": name, "expires_at": iso(token.expires_at), "replaces": bool(old)}
        details |= grants.model_dump(mode="json", include={"role", "ceilings", "templates", "builds"})
        self._records.report(None, Note("token.created", details, actor.name))
        return token, secret

    def revoke(self, name: str, actor: Actor) -> None:
        """Raises NotFound."""
        if not (token := self.named(name)):
            raise NotFound(f"There is no token named {name}. `stockade token ls` lists them.")
        try:
            self._file(name).unlink(missing_ok=True)
        except OSError as error:
            raise Unavailable(
                f"{name} is refused until the supervisor restarts, but {error.filename} cannot be deleted: "
                f"{error.strerror}. Delete it yourself."
            ) from error
        finally:
            self._end(token)
            self._records.report(None, Note("token.revoked", {"token": name}, actor.name))
        sync(self._file(name))

    def _end(self, token: Token) -> None:
        del self._by_digest[token.digest]
        for listener in self.on_end:
            listener(token)

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def _check_may_grant(self, grants: Grants, actor: Actor) -> None:
        if grants.role is not Role.AGENT and grants.ceilings != TokenCeilings():
            raise InvalidInput("ceilings: Only an agent's token has any. Leave them out, or use the role agent.")
        if grants.role not in (Role.AGENT, Role.ADMIN) and (grants.templates or grants.builds):
            raise InvalidInput(f"The role {grants.role} starts nothing, so it takes neither templates nor builds.")
        if giver := actor.token:
            # Both reach into the supervisor's host, so a remote caller only hands on what it has.
            if set(grants.templates) - set(giver.templates) or (grants.builds and not giver.builds):
                raise Refused(
                    f"The token {giver.name} can only grant the templates and builds that it has itself. "
                    "Create this one on the supervisor's host."
                )
        elif grants.role in (Role.APPROVER, Role.ADMIN) and not (
            actor.uid == os.geteuid() or actor.may_approve(self._config.approvers)
        ):
            raise Refused(
                f"{actor.name} may not decide approvals, and so makes no token that can. "
                "Ask the home's owner, or one of the `approvers` in config.yaml."
            )
