"""The agent of a sandbox that 0.1.0 admitted. It keeps this plan until its next `up`, so an upgrade is no drift.

Nothing here may change.
"""

import dataclasses
from collections.abc import Mapping

from stockade.plan.objects import Claim, Container, Image, Mount
from stockade.spec.sandbox import SandboxSpec


def agent(common: Container, spec: SandboxSpec, claim: Claim, image: Image, gate: str | None) -> Container:
    """`common` has what all releases share, and the caller's variables. `gate` is the gate's address."""
    names = ("passwd", "group", "hosts", "resolv.conf")
    mounts = (*common.mounts, *(Mount(f"{claim.folder}/identity/{name}", f"/etc/{name}") for name in names))
    covered = sorted(set(image.volumes) - {mount.target for mount in mounts})
    run = "exec" if spec.tmp.exec else "noexec"
    tmpfs = dict.fromkeys(covered, _scratch("noexec", min(spec.tmp_size, 64 << 20), "0755"))
    tmpfs |= {"/tmp": _scratch(run, spec.tmp_size, "1777"), "/home/agent": _scratch(run, spec.tmp_size, "0755")}
    env = {"HOME": "/home/agent", "USER": "agent", "LOGNAME": "agent", "EMAIL": "agent@stockade.invalid"}
    return dataclasses.replace(
        common,
        entrypoint=image.entrypoint,
        command=tuple(spec.command or image.command),
        env={**env, **common.env, **(_gate_env(spec, gate) if gate else {})},
        tmpfs=tmpfs,
        mounts=mounts,
    )


def _scratch(run: str, size: int, mode: str) -> str:
    return f"rw,nosuid,nodev,{run},size={size},uid=1000,gid=1000,mode={mode}"


def _gate_env(spec: SandboxSpec, gate: str) -> Mapping[str, str]:
    proxy = f"http://{gate}:3128"
    env = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": f"localhost,127.0.0.1,{gate}"}
    env |= {name.upper(): value for name, value in env.items()} | {"NODE_USE_ENV_PROXY": "1"}
    for route in spec.credentials:
        env |= {route.url_env: f"http://{gate}:3129/{route.url_env.lower()}", route.secret_env: "stockade-placeholder"}
    return env
