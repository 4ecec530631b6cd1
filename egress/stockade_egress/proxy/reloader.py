"""Keeps a gate on the settings and secrets that are on disk, and closes it while they are unsound."""

import json
import sys

from stockade_egress.contract import CONFIG_FILE, SECRETS_FILE, GateConfig
from stockade_egress.proxy.gate import Gate
from stockade_egress.proxy.rules import Rules
from stockade_egress.status import write_status


class Reloader:
    """Applies the files at each `refresh`, and writes the revision in force, or the problem, to the status file."""

    def __init__(self, gate: Gate, control: str, secrets: str, spool: str, restarts: int) -> None:
        self._gate = gate
        self._paths = f"{control}/{CONFIG_FILE}", f"{secrets}/{SECRETS_FILE}"
        self._spool = spool
        self._restarts = restarts
        self._loaded: tuple[bytes, bytes] | None = None
        self._status: tuple[str | None, str | None] = (None, None)
        self._reported: tuple[str | None, str | None] = (None, None)

    @property
    def is_sound(self) -> bool:
        return self._status[0] is not None

    def refresh(self) -> bool:
        """Return False once there are no settings, and so no need for a proxy."""
        # Secrets are written first and read last, so a revision never pairs with older secrets.
        config, secrets = map(_read, self._paths)
        if config is None:
            return False
        if (config, secrets or b"") != self._loaded:
            self._load(config, secrets or b"")
        revision, problem = self._status
        if self._status != self._reported and write_status(self._spool, revision, self._restarts, problem):
            self._reported = self._status
            if problem:
                print(f"gate: {problem}", file=sys.stderr)
        return True

    def _load(self, config_text: bytes, secrets_text: bytes) -> None:
        self._loaded = config_text, secrets_text
        try:
            config = GateConfig.from_json(config_text)
            secrets = _parse_secrets(secrets_text)
            rules = Rules(config, secrets)
        except Exception as error:
            self._close(f"closed, because its settings are unsound: {error}")
            return
        try:
            self._gate.apply(rules)
        except Exception as error:
            # The address may belong to a network that is yet to be attached, so try again next time.
            self._loaded = None
            self._close(f"closed, because it cannot listen: {error}")
            return
        unusable = {route.settings.secret for route in rules.routes.values() if not route.secret}
        if config.upstream_proxy_secret and not secrets.get(config.upstream_proxy_secret):
            unusable.add(config.upstream_proxy_secret)
        self._status = (
            config.revision,
            f"no usable value for {', '.join(sorted(unusable))}" if unusable else None,
        )

    def _close(self, problem: str) -> None:
        self._gate.apply(None)
        self._status = None, problem


def _read(path: str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        return None
    except OSError:
        return b""


def _parse_secrets(text: bytes) -> dict[str, str]:
    """A parser's complaint could quote a key, so a bad file simply holds no secrets."""
    try:
        return {name: value for name, value in json.loads(text).items() if isinstance(value, str)}
    except (ValueError, AttributeError):
        return {}
