"""The files that Stockade puts into an agent's /etc, read-only. They are keyed by their path below it."""

import posixpath
import shlex
from collections.abc import Collection, Iterable, Mapping

from stockade.plan.environment import proxy_env
from stockade.plan.folders import is_within
from stockade.plan.objects import Contents, Mount, Network
from stockade.plan.profile import AGENT_HOME, DEAD_RESOLVER, Profile
from stockade_egress.layout import GATE_NAME

_LOGIN = "profile.d/00-stockade.sh"
_APT = "apt/apt.conf.d/00stockade"
# Docker's own resolver keeps silent when it has nobody to ask, and each lookup would hang for 10 s.
_NO_LOOKUPS = {"resolv.conf": f"nameserver {DEAD_RESOLVER[0]}\n"}
_KEEP_PATH = r"""# /etc/profile sets PATH anew. This puts back the one that the shell was started with.
_stockade_path=$({ tr '\0' '\n' </proc/$$/environ | sed -n '/^PATH=/{s///p;q;}'; } 2>/dev/null)
PATH=${_stockade_path:-$PATH}
unset _stockade_path
"""


def identity_files(uid: int, gid: int, home: str = AGENT_HOME) -> dict[str, str]:
    """These make the agent a known user on a known host, whatever the image."""
    return {
        "passwd": f"agent:x:{uid}:{gid}:Stockade agent:{home}:/bin/sh\n"
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
        "group": f"agent:x:{gid}:\nroot:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost sandbox\n",
        **_NO_LOOKUPS,
    }


def files(profile: Profile, contents: Contents, uid: int, gid: int, inner: Network | None) -> dict[str, str]:
    """The root profile keeps the image's users, and has Docker's /etc/hosts, which it can change."""
    if not profile.owns_image:
        found = identity_files(uid, gid, contents.home) | {_LOGIN: _KEEP_PATH}
        found["hosts"] += f"{inner.gate_address} {GATE_NAME}\n" if inner else ""
        return found
    found = _NO_LOOKUPS | {_LOGIN: _KEEP_PATH}
    if inner:
        # `su -` and sudo start with an empty environment, and would not find the gate.
        proxy = proxy_env(inner, {})
        found[_LOGIN] += "".join(f'[ -n "${{{k}-}}" ] || export {k}={shlex.quote(v)}\n' for k, v in proxy.items())
        if contents.has_apt:
            direct = "".join(f'Acquire::http::Proxy::{host} "DIRECT";\n' for host in ("localhost", "127.0.0.1"))
            found[_APT] = f'Acquire::http::Proxy "{proxy["http_proxy"]}";\n{direct}'
    return found


def hosts(profile: Profile, inner: Network | None) -> dict[str, str]:
    """What Docker is to add where it keeps /etc/hosts. On a network it adds the container's own name itself."""
    if not profile.owns_image:
        return {}
    return {GATE_NAME: inner.gate_address} if inner else {"sandbox": "127.0.0.1"}


def by_name(texts: Mapping[str, str]) -> dict[str, str]:
    """As they lie in their folder on the host."""
    return {posixpath.basename(path): text for path, text in texts.items()}


def mounts(folder: str, paths: Iterable[str], taken: Collection[str]) -> tuple[Mount, ...]:
    """Less those where the caller has mounted something else."""
    every = (Mount(f"{folder}/{posixpath.basename(path)}", f"/etc/{path}") for path in paths)
    return tuple(mount for mount in every if not is_within(mount.target, taken))


def placeholders(uid: int, gid: int) -> dict[str, str]:
    """By name, a text for every file that a plan may mount. Docker wants them before the image is known."""
    return by_name(identity_files(uid, gid) | {_LOGIN: _KEEP_PATH, _APT: ""})
