"""The folders through which the supervisor steers a gate: its deadline, its settings and their answer."""

import asyncio
import contextlib
import dataclasses
import hashlib
import os
import shutil
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from stockade.errors import Unavailable
from stockade.plan import Claim, networks, profile
from stockade.plan.sandbox import relay_port, route_name
from stockade.spec.sandbox import SandboxSpec
from stockade_egress import contract
from stockade_supervisor.backends.docker.network.spool import LAST_TIME, gate_status, remove_entry, spool_folder
from stockade_supervisor.files import ensure_file, make_folder, write_identity
from stockade_supervisor.services import Services

READY_SECONDS = 30
_LIFE_CHECK_SECONDS = 0.5
_USED_FILE = "used"


def prepare(services: Services, claim: Claim, *, sandbox: bool = True) -> None:
    """Docker wants the source of every mount to exist before it creates a container."""
    make_folder(Path(claim.folder, "control"), 0o755)
    make_folder(spool_folder(claim), 0o777)
    write_identity(Path(claim.folder, "identity"), profile.AGENT_UID, profile.AGENT_UID)
    services.vault.prepare(claim.name)
    services.spools.follow(claim.name, spool_folder(claim), claim.name if sandbox else None)


def discard(services: Services, name: str) -> None:
    services.spools.forget(name)
    services.reservations.release(name)
    # What a home that has moved leaves at the old place.
    if (record := services.records.get(name)) and os.path.islink(record.claim.folder):
        with contextlib.suppress(OSError):
            os.unlink(record.claim.folder)
    shutil.rmtree(services.gates_folder / name, ignore_errors=True)
    services.vault.forget(name)


def set_deadline(claim: Claim, deadline: float) -> None:
    _steer(claim, contract.DEADLINE_FILE, f"{deadline:.3f}\n")


def latest_deadline(claim: Claim, known: float) -> float:
    """The gate's own if that is later than `known`, and not merely `known` as the file rounds it."""
    try:
        found = float(Path(claim.folder, "control", contract.DEADLINE_FILE).read_bytes())
    except (OSError, ValueError):
        return known
    return found if max(known, round(known, 3)) < found < LAST_TIME else known


def _steer(claim: Claim, name: str, text: str) -> None:
    ensure_file(Path(claim.folder, "control", name), text)


def write_etc(claim: Claim, files: Mapping[str, str]) -> None:
    """Before the agent starts, which is when Docker mounts them."""
    for name, text in files.items():
        ensure_file(Path(claim.folder, "identity", name), text)


def revoke_deadline(claim: Claim) -> None:
    """Without one the gate exits, and will not start again whoever asks. This works on a full disk too."""
    Path(claim.folder, "control", contract.DEADLINE_FILE).unlink(missing_ok=True)


def configure(services: Services, claim: Claim, spec: SandboxSpec, extra_ca: str | None = None) -> str | None:
    """Write the gate's settings, and return their revision. A gate without networks has none."""
    if claim.inner_subnet is None:
        return None
    inner, outer = networks(claim)
    egress = spec.egress
    config = contract.GateConfig(
        revision=services.vault.digest(services.vault.secrets(claim.name)),
        inner_address=inner.gate_address,
        outer_address=outer.gate_address,
        agent_address=inner.agent_address,
        host_address=outer.gateway,
        allow=tuple(map(contract.parse_target, egress.allow)),
        private=tuple(contract.PrivateRule(rule.host, rule.port, rule.cidr) for rule in egress.private),
        routes=tuple(
            contract.Route(route_name(c), c.upstream, c.header, c.secret_env, c.methods, c.paths)
            for c in spec.credentials
        ),
        relays=tuple(contract.Relay(relay_port(index), port.agent) for index, port in enumerate(spec.ports)),
        own_subnets=(services.config.subnets, inner.subnet, outer.subnet),
        upstream_proxy=egress.upstream_proxy,
        upstream_proxy_secret=egress.upstream_proxy_secret_env,
        extra_ca=extra_ca,
    )
    revision = hashlib.sha256(config.to_json().encode()).hexdigest()[:16]
    text = dataclasses.replace(config, revision=revision).to_json()
    _steer(claim, contract.CONFIG_FILE, text)
    return revision


def clear_status(services: Services, claim: Claim) -> None:
    """Before a gate starts, so that what its forerunner wrote is not taken for its answer."""
    services.spools.drain(claim.name)
    remove_entry(spool_folder(claim) / contract.STATUS_FILE)


async def until_ready(claim: Claim, revision: str | None, lives: Callable[[], Awaitable[bool]] | None = None) -> None:
    """Wait until the gate says that these settings are in force, or `lives` says that it never will."""
    if revision is None:
        return
    clock = asyncio.get_running_loop().time
    give_up, checked = clock() + READY_SECONDS, clock()
    while (status := gate_status(spool_folder(claim)))["revision"] != revision:
        ended = False
        if lives and clock() > checked + _LIFE_CHECK_SECONDS:
            ended, checked = not await lives(), clock()
        if ended or clock() > give_up:
            why = status["problem"] or ("it has ended" if ended else "no answer")
            raise Unavailable(
                f"The gate of {claim.name} did not take its settings ({why}). "
                f"`stockade logs {claim.name} --gate` may say why."
            )
        await asyncio.sleep(0.02)
    if status["problem"]:
        raise Unavailable(f"The gate of {claim.name} cannot use its settings: {status['problem']}")


def mark_used(claim: Claim) -> None:
    with contextlib.suppress(OSError):
        Path(claim.folder, _USED_FILE).touch()


def last_activity(claim: Claim) -> float:
    """The last command, extension, or traffic through the gate."""
    times = [0.0]
    for file in (Path(claim.folder, _USED_FILE), spool_folder(claim) / contract.ACTIVITY_FILE):
        with contextlib.suppress(OSError):
            times.append(os.lstat(file).st_mtime)
    return max(times)
