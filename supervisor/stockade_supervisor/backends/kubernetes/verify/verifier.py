"""Runs every check on one sandbox."""

import contextlib
import time
from collections.abc import AsyncIterator

from stockade.errors import StockadeError
from stockade.spec.units import format_duration, format_size
from stockade_egress import contract
from stockade_egress.pod.layout import TERMINATION_LOG
from stockade_supervisor.backends.gate_settings import gate_rules
from stockade_supervisor.backends.kubernetes.links import answers
from stockade_supervisor.backends.kubernetes.links.contact import Contact
from stockade_supervisor.backends.kubernetes.links.contacts import Contacts
from stockade_supervisor.backends.kubernetes.links.link import Done, Link
from stockade_supervisor.backends.kubernetes.meter import cgroup_files
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod
from stockade_supervisor.backends.kubernetes.sandboxes.observation import Observer
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed, latest
from stockade_supervisor.backends.kubernetes.verify import confinement, reach
from stockade_supervisor.backends.report import Check, Report
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Records


class Verifier:
    """Gathers the evidence, and has it judged. Nothing of the agent's image runs."""

    def __init__(self, observer: Observer, contacts: Contacts, canaries: reach.Canaries, records: Records) -> None:
        self._observer, self._contacts, self._canaries, self._records = observer, contacts, canaries, records

    async def verify(self, record: Record) -> Report:
        """As `Backend.verify`."""
        if not record.running:
            state = record.state if record.leased else "being deployed"
            return Report([Check("running", False, f"{record.name} is {state}, so nothing can be proved")], [])
        seen, contact = await self._observer.observe(record), self._contacts.of(record)
        faults = (f"{each.field} is {each.found}, not {each.expected}" for each in seen.drifts)
        checks = [Check.of("configuration", faults, "its pod and volume claim match the plan")]
        if not (seen.agent_alive and contact and (pod := contact.pod)):
            return Report([Check("running", False, "the agent is not running, so nothing can be proved"), *checks], [])
        box = latest(self._records, record)
        try:
            link = await contact.linked()
            checks += [each async for each in self._confinement(box, contact, link)]
            checks += await self._gate(box, contact, link, pod) if box.networked else []
        except StockadeError as error:
            return Report([*checks, Check.not_run("confinement", str(error))], [])
        try:
            checks += await self._canaries.probe(link, pod, box.pids)
        except StockadeError as error:
            checks += [Check.not_run(name, str(error)) for name in reach.CHECKS]
        return Report(checks, list(box.remarks))

    async def _confinement(self, box: Placed, contact: Contact, link: Link) -> AsyncIterator[Check]:
        planned, spec = box.plan().agent, box.spec
        files = (await link.ask(answers.Files, "show", paths=[confinement.STATUS, confinement.MOUNTS]))[0].files
        mounts = files.get(confinement.MOUNTS, "")
        for check in confinement.of_process(files.get(confinement.STATUS, "")):
            yield check
        for check in confinement.of_limits(await cgroup_files(link, confinement.LIMIT_FILES), planned):
            yield check
        if disk := spec.limits.disk:
            size = (await link.ask(answers.Room, "space"))[0].size
            faults = [f"its volume holds {format_size(size)}, not {format_size(disk)}"] if size > disk else []
            yield Check.of("disk_limit", faults, f"its volume holds at most {format_size(disk)}")
        yield confinement.writable_paths(mounts, planned, TERMINATION_LOG)
        yield confinement.service_account(mounts)
        held = (await link.ask(Done, "get", place="control", name=contract.DEADLINE_FILE))[1].decode(errors="replace")
        # An extension may have come meanwhile.
        deadlines = {f"{each.deadline:.3f}" for each in (box.record, latest(self._records, box.record).record)}
        faults = (
            [] if held.strip() in deadlines else [f"the gate's deadline is {held.strip()[:30]}, not {min(deadlines)}"]
        )
        left = format_duration(round(box.record.deadline - time.time()))
        yield Check.of("deadline", faults, f"the gate ends every process in {left}")

    async def _gate(self, box: Placed, contact: Contact, link: Link, pod: SeenPod) -> list[Check]:
        config = None
        with contextlib.suppress(ValueError):
            text = (await link.ask(Done, "get", place="control", name=contract.CONFIG_FILE))[1]
            config = contract.GateConfig.from_json(text)
        refusals = await reach.gate_refusals(link, pod, config.revision if config else "")
        return [refusals, gate_rules(box.record.terms, config, contact.state.proxy)]
