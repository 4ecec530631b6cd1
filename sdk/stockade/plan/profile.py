"""The hardening that every container gets, and the agent's view of its world.

Beyond these constants: the root is read-only, swap equals the memory limit (so there is none), the seccomp
profile is Docker's default, and the restart policy is `no`.
"""

from collections.abc import Iterable

from stockade.plan.objects import Image, Mount
from stockade_egress import contract

CAP_DROP = ("ALL",)
SECURITY_OPTIONS = ("no-new-privileges:true",)
IPC_MODE = "private"
CGROUPNS_MODE = "private"
SYSCTLS = {
    "net.ipv6.conf.all.disable_ipv6": "1",
    "net.ipv6.conf.default.disable_ipv6": "1",
    "net.ipv4.ip_forward": "0",
}
DNS_SEARCH = (".",)
LOG_DRIVER = "json-file"
LOG_OPTIONS = {"max-size": "10m", "max-file": "2"}
PUBLISH_ADDRESS = "127.0.0.1"

# Older engines forward DNS out of internal networks, so the agent's resolver is a dead end.
DEAD_RESOLVER = ("127.0.0.1",)

AGENT_UID = 1000
AGENT_HOME = "/home/agent"
DATA = "/data"
WORKSPACE = "/workspace"

# Git takes the name from the passwd entry and the address from EMAIL, unless the user configures others.
BASE_ENV = {"HOME": AGENT_HOME, "USER": "agent", "LOGNAME": "agent", "EMAIL": "agent@stockade.invalid"}

_IMAGE_VOLUME_BYTES = 64 << 20


def identity_files(uid: int, gid: int) -> dict[str, str]:
    """Files for /etc that make the agent a known user on a known host, whatever the image."""
    return {
        "passwd": f"agent:x:{uid}:{gid}:Stockade agent:{AGENT_HOME}:/bin/sh\n"
        "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false\n",
        "group": f"agent:x:{gid}:\nroot:x:0:\ntty:x:5:\nnogroup:x:65534:\n",
        "hosts": "127.0.0.1 localhost sandbox\n",
        # Docker's own resolver keeps silent when it has nobody to ask, and each lookup would hang for 10 s.
        "resolv.conf": f"nameserver {DEAD_RESOLVER[0]}\n",
    }


def identity_mounts(folder: str) -> tuple[Mount, ...]:
    return tuple(Mount(f"{folder}/{name}", f"/etc/{name}") for name in identity_files(0, 0))


def scratch(size: int, uid: int, gid: int, *, executable: bool = True, mode: str = "0755") -> str:
    """Options for a tmpfs. Docker's default is noexec and root's, which breaks venvs and compiled tests."""
    run = "exec" if executable else "noexec"
    return f"rw,nosuid,nodev,{run},size={size},uid={uid},gid={gid},mode={mode}"


def temporary_folders(
    image: Image, taken: Iterable[str], size: int, uid: int, gid: int, *, executable: bool = True
) -> dict[str, str]:
    """/tmp, the home, and a cover for each VOLUME of the image, which would be host disk without a limit."""
    small = scratch(min(size, _IMAGE_VOLUME_BYTES), uid, gid, executable=False)
    return dict.fromkeys(sorted(set(image.volumes) - set(taken)), small) | {
        "/tmp": scratch(size, uid, gid, executable=executable, mode="1777"),
        AGENT_HOME: scratch(size, uid, gid, executable=executable),
    }


def proxy_env(gate_address: str) -> dict[str, str]:
    """Both spellings, since curl reads only the lower-case one and Node neither unless told to."""
    proxy = f"http://{gate_address}:{contract.PROXY_PORT}"
    lower = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": f"localhost,127.0.0.1,{gate_address}"}
    return lower | {name.upper(): value for name, value in lower.items()} | {"NODE_USE_ENV_PROXY": "1"}
