"""Steers and hears the gate of a pod, through its steward."""

import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from stockade.spec.sandbox import SandboxSpec
from stockade_egress import contract
from stockade_egress.layout import POD_NETWORK
from stockade_supervisor.backends import gate_settings
from stockade_supervisor.backends.decisions import Cursor, DecisionLog, ProxyStatus
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.link import AgentEnded
from stockade_supervisor.backends.kubernetes.pods.rendering import LOOPBACK
from stockade_supervisor.backends.spool import Spool
from stockade_supervisor.files import make_folder
from stockade_supervisor.vault import Vault

RUN_PREFIX = "run."
SPOOL, PASSED_FILE = "spool", "passed.json"
_USED_FILE = "used"
_AGENT_ADDRESS = "127.0.0.1"


class PodGate(Spool):
    """A `Gate`. One without a pod that runs takes no orders: its next pod gets all from the record."""

    def __init__(
        self, folder: Path, contact: Callable[[], Contact | None], *, networked: bool, vault: Vault, log: DecisionLog
    ) -> None:
        """The folder's name is the sandbox's, or the run's."""
        super().__init__(str(folder / SPOOL))
        self._name, self._folder, self._contact, self._networked = folder.name, folder, contact, networked
        self._vault, self._log = vault, log

    def open(self) -> None:
        make_folder(self._folder / SPOOL, 0o700)
        self._log.follow(self._name, self, None if self._name.startswith(RUN_PREFIX) else self._name)

    def close(self) -> None:
        """When it has ended for good: journal the rest of its decisions."""
        self._log.forget(self._name)

    def identity(self) -> int:
        return 0

    def stamp(self, after: Cursor) -> object:
        return super().stamp(after), self.status()

    def status(self) -> ProxyStatus:
        return contact.state.proxy if (contact := self._contact()) else ProxyStatus()

    async def set_deadline(self, deadline: float) -> None:
        if contact := self._contact():
            await contact.set_deadline(deadline)

    def latest_deadline(self, known: float) -> float:
        found = contact.state.deadline if (contact := self._contact()) and contact.state.began_at else 0
        # It is sent rounded, which must not pass for an extension.
        return found if found > max(known, round(known, 3)) else known

    async def revoke(self) -> None:
        if contact := self._contact():
            await contact.revoke()

    async def configure(self, spec: SandboxSpec, extra_ca: str | None, *, wait: bool) -> None:
        if not (contact := self._contact()):
            return
        secrets, passed = self._vault.secrets(self._name), self._vault.passed(self._name)
        config = self._settings(contact, spec, extra_ca)
        with contextlib.suppress(AgentEnded):
            link = await contact.linked()
            # A supervisor whose own pod is replaced takes these back.
            if passed:
                await link.put("secrets", PASSED_FILE, json.dumps(passed))
            if self._networked:
                await link.put("secrets", contract.SECRETS_FILE, json.dumps(secrets))
                await link.put("control", contract.CONFIG_FILE, config.to_json())
        if wait and self._networked:

            def is_taken() -> bool:
                return contact.state.proxy.revision == config.revision

            await contact.changed.until(lambda: is_taken() or contact.is_over, gate_settings.READY_SECONDS)
            if not is_taken():
                raise gate_settings.not_taken(self._name, self.status(), ended=contact.is_over)
            gate_settings.require_sound(self._name, self.status())

    def mark_used(self) -> None:
        with contextlib.suppress(OSError):
            (self._folder / _USED_FILE).touch()

    def last_activity(self) -> float:
        traffic = contact.state.activity if (contact := self._contact()) else 0.0
        with contextlib.suppress(OSError):
            return max(traffic, os.stat(self._folder / _USED_FILE).st_mtime)
        return traffic

    def _settings(self, contact: Contact, spec: SandboxSpec, extra_ca: str | None) -> contract.GateConfig:
        # No rule opens the pod's own address. The gate takes only IPv4 here.
        own = pod.address if (pod := contact.pod) and "." in pod.address else LOOPBACK.gate_address
        place = contract.GateConfig(
            revision=self._vault.digest(self._vault.secrets(self._name)),
            inner_address=LOOPBACK.gate_address,
            outer_address=own,
            agent_address=_AGENT_ADDRESS,
            host_address=own,
            own_subnets=(POD_NETWORK,),
        )
        return gate_settings.with_rules(place, spec, extra_ca)
