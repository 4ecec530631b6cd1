"""Routes for the tokens of remote callers."""

from aiohttp import web
from pydantic import Field

from stockade.client import answers
from stockade.spec.fields import Duration
from stockade.spec.sandbox import check_name
from stockade_supervisor.access.tokens import Tokens, shown
from stockade_supervisor.actors import Actor
from stockade_supervisor.api.requests import VISIT, actor_of
from stockade_supervisor.api.routing import ADMINS, route
from stockade_supervisor.grants import Grants


class _NewToken(Grants):
    """An unknown key is refused: a ceiling that was passed over would leave the token wider than was meant."""

    ttl: Duration = Field(default=30 * 86400.0, description="How long it is good for.")
    replace: bool = Field(default=False, description="End the token of this name, and take over what it owns.")


class TokenRoutes:
    """Only the answer that makes a token holds its secret."""

    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens

    @route("GET /v1/tokens", ADMINS, list[answers.TokenRow])
    async def listing(self, request: web.Request) -> object:
        """List the tokens, expired ones too."""
        return [shown(token) for token in self._tokens.all()]

    @route("POST /v1/tokens", ADMINS, answers.NewToken)
    async def create(self, request: web.Request, body: _NewToken) -> object:
        """Make a token."""
        token, secret = self._tokens.create(body, body.ttl, _outlasting(request), replace=body.replace)
        return shown(token) | {"token": secret}

    @route("DELETE /v1/tokens/{token}", ADMINS, answers.Empty)
    async def revoke(self, request: web.Request) -> object:
        """End a token, and all its open requests."""
        actor = _outlasting(request)
        self._tokens.revoke(check_name(request.match_info["token"], "token"), actor)
        return {}


def _outlasting(request: web.Request) -> Actor:
    """The caller, who gets its answer even if it is its own token that it ends."""
    if visit := request.get(VISIT):
        visit.on_end = lambda _: None
    return actor_of(request)
