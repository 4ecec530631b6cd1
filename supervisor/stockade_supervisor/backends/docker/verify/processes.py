"""Sends the witness into the agent's PID namespace, and adds what the host's own /proc says."""

import contextlib
import json
import os
import time

from stockade.host.engine_address import socket_path
from stockade.plan import profile
from stockade_egress import contract
from stockade_supervisor.backends.docker.engine import SeenContainer
from stockade_supervisor.backends.docker.helpers.launcher import Helpers
from stockade_supervisor.backends.docker.sandboxes.placement import Placed
from stockade_supervisor.backends.docker.verify import probes
from stockade_supervisor.backends.docker.verify.confinement import ProcessProbe
from stockade_supervisor.backends.docker.verify.probes import witness
from stockade_supervisor.records.store import Records

PROBE_SECONDS = 60
# With the agent's own UID the witness could be traced and made to lie. These let it look, and take on that UID.
_CAPABILITIES = ("SYS_PTRACE", "SETUID", "SETGID")
_DOCKERS_OWN = ("/etc/hosts", "/etc/hostname", "/dev", "/dev/pts")
"""What Docker makes for each container, and root can write."""


async def probe_processes(
    box: Placed, agent: SeenContainer, *, helpers: Helpers, records: Records, engine_url: str
) -> ProcessProbe:
    plan = box.plan()
    planned, writable = plan.agent, [profile.DATA, *plan.agent.tmpfs, *plan.folders]
    if not planned.read_only:
        writable += ["/", *_DOCKERS_OWN, *box.terms.agent_image.volumes]
    order = {
        "agent": agent.id,
        "gate": box.gate_id,
        "keeper": box.container_id(box.keeper),
        "deadline_file": f"{contract.CONTROL_DIR}/{contract.DEADLINE_FILE}",
        "data": profile.DATA,
        "writable": writable,
    }
    argv = probes.command("witness", order)
    container = helpers.plan(
        box.terms.gate_image.id, argv, user="0:0", cap_add=_CAPABILITIES, pid_namespace_of=agent.id
    )
    facts = json.loads(await helpers.run(container, PROBE_SECONDS))
    # With hidepid, or an engine in another PID namespace, that number is nobody or somebody else.
    visible = agent.id in (witness.read(f"/proc/{agent.pid}/cgroup") or "")
    # An extension may have come meanwhile, before the witness read the file or after.
    latest = (records.get(box.name) or box.record).deadline
    extended = (facts["first"]["deadline"] or "").strip() == f"{latest:.3f}"
    return ProcessProbe(
        planned=planned,
        deadline=latest if extended else box.record.deadline,
        disk=box.spec.limits.disk,
        now=time.time(),
        facts=facts,
        host_status=witness.status(agent.pid) if visible else {},
        host_namespaces={kind: os.readlink(f"/proc/self/ns/{kind}") for kind in witness.NAMESPACES},
        engine_socket=_identity(socket_path(engine_url)),
    )


def _identity(path: str) -> list[int] | None:
    with contextlib.suppress(OSError):
        return [(found := os.stat(path)).st_dev, found.st_ino]
    return None
