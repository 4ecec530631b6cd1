"""Translates the Location of a route's upstream, which knows nothing of the gate, into what the agent must ask for.

Every result is whole or starts at the root, and has no dot segments on the gate. So no client can resolve it to
another route than was meant, whichever way it reads URLs.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import SplitResult, quote_from_bytes, unquote, urljoin, urlsplit

from stockade_egress.contract import CREDENTIAL_PORT, Reason, Target, normalise_host
from stockade_egress.proxy.routes import CredentialRoute
from stockade_egress.refusals import Refusal

# A backslash is not among these: browsers and Node read it as a slash.
_UNQUOTED = "!\"#$%&'()*+,/:;<=>?@[]^`{|}"
_AUTHORITY = re.compile(r"[A-Za-z0-9._-]+(?::[0-9]+)?")


@dataclass(frozen=True)
class Redirects:
    """For one request. `asked` is its target at the upstream, and `gate` the authority that the agent used."""

    route: CredentialRoute
    asked: str
    gate: str

    def translate(self, status: int, location: bytes) -> bytes:
        """Raise Refusal for a redirect that cannot be read, or that leads to another route."""
        try:
            return self._translate(quote_from_bytes(location, safe=_UNQUOTED)).encode()
        except ValueError:
            # No client follows the Location of another status by itself, and the reply may be worth having.
            if not 300 <= status < 400:
                return location
            message = "The upstream redirects to a malformed URL, or to another credential route."
            raise Refusal(Reason.BAD_RESPONSE, message) from None

    def _translate(self, location: str) -> str:
        given, prefix = urlsplit(location), f"/{self.route.settings.name}"
        is_whole = bool(given.scheme and given.netloc)
        upstream = str(self.route.target).removesuffix(":443")
        whole = location if is_whole else urljoin(f"https://{upstream}{self.asked}", location)
        url = urlsplit(whole)
        if url.scheme == "http" and (not url.hostname or url.port == CREDENTIAL_PORT):
            # It may mean the gate: many spellings of a host do, and clients fill in a missing one.
            if not url.hostname or _below(prefix, url.path) is None:
                raise ValueError("not this route")
            return whole
        if not self._is_upstream(url) or (rest := _below(self.route.base, url.path)) is None:
            return whole
        on_gate = url._replace(scheme="", netloc="", path=prefix + rest).geturl()
        # A program that was given a whole URL may use it without resolving it.
        return f"http://{self.gate}{on_gate}" if is_whole and _AUTHORITY.fullmatch(self.gate) else on_gate

    def _is_upstream(self, url: SplitResult) -> bool:
        port = 443 if url.port is None else url.port
        with suppress(ValueError):
            return (
                url.scheme == "https" and Target(normalise_host(unquote(url.hostname or "")), port) == self.route.target
            )
        return False


def _below(base: str, path: str) -> str | None:
    """What follows `base` in `path`, spelt as it was, or None when the path lies elsewhere."""
    wanted, segments = [unquote(segment) for segment in base.split("/")[1:]], _without_dots(path)
    if [unquote(segment) for segment in segments[: len(wanted)]] != wanted:
        return None
    return "".join(f"/{segment}" for segment in segments[len(wanted) :])


def _without_dots(path: str) -> list[str]:
    """`urljoin` leaves those of a whole URL, and those that are written %2e."""
    kept: list[str] = []
    plain = ""
    for segment in path.split("/")[1:]:
        plain = unquote(segment)
        if plain == "..":
            del kept[-1:]
        elif plain != ".":
            kept.append(segment)
    return [*kept, ""] if plain in (".", "..") else kept
