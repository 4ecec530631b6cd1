"""One contact for the latest pod of each sandbox, and the gate that goes with it."""

import contextlib
import functools
from collections.abc import Callable

from pydantic import TypeAdapter

from stockade.errors import StockadeError
from stockade_egress import contract
from stockade_supervisor.backends.decisions import DecisionLog
from stockade_supervisor.backends.kubernetes.api.client import Json
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.gate import PASSED_FILE, SPOOL, PodGate
from stockade_supervisor.backends.kubernetes.links.link import Done, Link
from stockade_supervisor.backends.kubernetes.links.mirror import Mirror
from stockade_supervisor.backends.kubernetes.pods.naming import sandbox_of
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed, latest
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records
from stockade_supervisor.vault import Vault

_VALUES = TypeAdapter(dict[str, str])


class Contacts:
    """`on_change` hears the name of a sandbox whose agent or gate has ended."""

    def __init__(self, cluster: Cluster, records: Records, vault: Vault, decisions: DecisionLog) -> None:
        self._cluster, self._records, self._vault, self._decisions = cluster, records, vault, decisions
        self._known: dict[str, Contact] = {}
        self.on_change: Callable[[str], object] = lambda _: None
        cluster.pods.on_change.append(self._pod_changed)
        cluster.pods.on_listed.append(self._listed)
        records.on_change.append(self._record_changed)

    def of(self, record: Record) -> Contact | None:
        """None for a sandbox that has had no pod. Asking is what begins the contact."""
        if not (known := self._records.get(record.name)) or not (uid := known.placement.get("pod_uid")):
            return None
        name = known.name
        if (contact := self._known.get(name)) is None or contact.uid != uid:
            box = Placed.of(known)
            contact = self._known[name] = Contact(self._cluster, box.pod_name, uid, Mirror(box.folder / SPOOL))
            contact.on_change = lambda: self.on_change(name)
            contact.on_link = functools.partial(self._take_back_keys, name)
        return contact

    def gate(self, record: Record) -> PodGate:
        box, contact = latest(self._records, record), functools.partial(self.of, record)
        return PodGate(box.folder, contact, networked=box.networked, vault=self._vault, log=self._decisions)

    async def hang_up(self, name: str) -> None:
        """Before its pod is replaced, or its record deleted."""
        if contact := self._known.get(name):
            await contact.close()

    async def close(self) -> None:
        for contact in list(self._known.values()):
            await contact.close()

    def _record_changed(self, name: str) -> None:
        if not self._records.get(name):
            self._known.pop(name, None)

    def _pod_changed(self, found: Json) -> None:
        if contact := self._known.get(sandbox_of(found) or ""):
            contact.look(SeenPod(found))

    def _listed(self) -> None:
        for contact in self._known.values():
            if pod := contact.pod:
                contact.look(pod)

    async def _take_back_keys(self, name: str, link: Link) -> None:
        """They were held in the memory of the last supervisor's pod, and are still in the gate's."""
        if not ((record := self._records.get(name)) and record.admitted):
            return
        vault, spec = self._vault, record.spec
        if vault.lacks(name, spec.secret_names) or (spec.pass_env and vault.passed(name) is None):
            files = (contract.SECRETS_FILE, PASSED_FILE)
            texts = [(await link.ask(Done, "get", place="secrets", name=file))[1] for file in files]
            with contextlib.suppress(ValueError, StockadeError):
                secrets, passed = (_VALUES.validate_json(text or b"{}") for text in texts)
                vault.store(name, secrets | vault.secrets(name), vault.passed(name) or passed or None)
