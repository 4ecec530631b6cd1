"""Looks at a sandbox. The watch and the link have told all already, so a sound one costs no call."""

import contextlib

from stockade.errors import StockadeError
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.sandboxes.placement import latest
from stockade_supervisor.backends.kubernetes.sandboxes.status import Look, status_of
from stockade_supervisor.backends.kubernetes.sandboxes.volumes import Volumes
from stockade_supervisor.backends.status import Status
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records

_HEARING_SECONDS = 5.0


class Observer:
    """Changes nothing."""

    def __init__(self, cluster: Cluster, contacts: Contacts, volumes: Volumes, records: Records) -> None:
        self._cluster, self._contacts, self._volumes, self._records = cluster, contacts, volumes, records

    async def observe(self, record: Record) -> Status:
        """As `Backend.observe`."""
        await self._cluster.require_current()
        box, contact = latest(self._records, record), self._contacts.of(record)
        if contact and not contact.heard:
            with contextlib.suppress(StockadeError):
                await (contact.collected() if contact.is_over else contact.linked(_HEARING_SECONDS))
        has_volume = await self._volumes.find(box.name) is not None
        if contact is None:
            return status_of(box, Look(None, None, True, has_volume))
        return status_of(box, Look(contact.pod, contact.state if contact.heard else None, contact.ended, has_volume))
