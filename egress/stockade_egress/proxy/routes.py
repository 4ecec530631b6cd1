"""Rewrites a request on a credential route: confined to the upstream's base path, with the real key added."""

import re
import unicodedata
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

import h11

from stockade_egress.contract import PLACEHOLDER, Reason, Route, parse_target
from stockade_egress.proxy.messages import FRAMING, end_to_end
from stockade_egress.refusals import Refusal

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADER_VALUE = re.compile(r"[ -~]+")
# The reply to these repeats the request, key included, or is no reply at all.
_NEVER = frozenset({"TRACE", "TRACK", "CONNECT"})
# Frameworks let these replace the method, path or host that the gate has judged.
_OVERRIDES = frozenset(
    b"x-http-method x-http-method-override x-method-override x-original-method x-original-url x-original-uri "
    b"x-rewrite-url x-original-host x-host forwarded".split()
)
# Servers differ: some read a backslash as a slash, cut ";x" or spaces off a segment, or decode %uXXXX.
_ESCAPE = re.compile(r"[\\\x00-\x1f\x7f]|%u[0-9a-fA-F]{4}|/ *\.[. ]*(?:[/;?#]|$)|^//")
_DECODINGS = 4


class CredentialRoute:
    """A Route with its key. Unsound settings raise ValueError; an unusable key only refuses requests."""

    def __init__(self, settings: Route, secret: str | None) -> None:
        url = urlsplit(settings.upstream)
        name, _, template = settings.header.partition(":")
        if url.scheme != "https" or url.query or url.fragment or not re.fullmatch(r"[!-~]*", url.path):
            raise ValueError(f"the upstream of route {settings.name} must be https://HOST[:PORT][/PATH]")
        reserved = name.lower().encode() in {b"host", *FRAMING}
        if reserved or not _HEADER_NAME.fullmatch(name) or "{secret}" not in template:
            raise ValueError(f"the header of route {settings.name} must read 'Name: ... {{secret}}'")
        self.settings = settings
        self.target = parse_target(url.netloc)
        self.base = url.path.rstrip("/")
        self._methods = {method.upper() for method in settings.methods}
        self._paths = [_segments(self._below_base(path)) for path in settings.paths]
        self._name = name.encode()
        secret = (secret or "").strip()
        self._value = template.replace("{secret}", secret).strip()
        self.secret = secret.encode() if _HEADER_VALUE.fullmatch(self._value) else b""

    def rewrite(self, request: h11.Request, rest: str) -> h11.Request:
        """`rest` is what follows the route's name in the request's target."""
        method = request.method.decode()
        if method.upper() in _NEVER or (self._methods and method not in self._methods):
            raise Refusal(Reason.METHOD_NOT_ALLOWED, "This credential route does not take that method.")
        path, mark, query = rest.partition("?")
        self._check_path(path)
        if not self.secret:
            message = f"{self.settings.secret} is missing, or is not one line of ASCII. Set it and run `up` again."
            raise Refusal(Reason.SECRET_UNUSABLE, message)
        if PLACEHOLDER in query:
            query = "&".join(pair for pair in query.split("&") if PLACEHOLDER not in pair)
            mark = "?" if query else ""
        host = str(self.target).removesuffix(":443").encode()
        kept = [header for header in end_to_end(request) if self._passes(*header)]
        return h11.Request(
            method=method,
            target=(self.base + path or "/") + mark + query,
            headers=[(b"Host", host), *kept, (self._name, self._value.encode())],
        )

    def _passes(self, name: bytes, value: bytes) -> bool:
        name = _as_servers_read(name)
        replaced = name == _as_servers_read(self._name) or PLACEHOLDER.encode() in value
        return not (replaced or name in _OVERRIDES or name.startswith(b"x-forwarded-"))

    def _check_path(self, path: str) -> None:
        """The path goes out as it came, so it must be sound however often the upstream decodes it."""
        for _ in range(_DECODINGS):
            if _ESCAPE.search(path) or not self._is_listed(path):
                break
            try:
                decoded = unicodedata.normalize("NFKC", unquote(path, errors="strict"))
            except UnicodeError:
                break
            if decoded == path:
                return
            path = decoded
        raise Refusal(Reason.PATH_NOT_ALLOWED, "That path is outside what this credential route serves.")

    def _is_listed(self, path: str) -> bool:
        segments = _segments(path)
        return not self._paths or any(
            len(segments) >= len(listed) and all(map(fnmatchcase, segments, listed)) for listed in self._paths
        )

    def _below_base(self, listed: str) -> str:
        """An entry of `paths` may be written with the base path or without it."""
        return listed.removeprefix(self.base) if f"{listed}/".startswith(f"{self.base}/") else listed


def _segments(path: str) -> list[str]:
    path = path.strip("/")
    return path.split("/") if path else []


def _as_servers_read(name: bytes) -> bytes:
    """CGI and its heirs do not tell X_Api_Key from X-Api-Key."""
    return name.lower().replace(b"_", b"-")
