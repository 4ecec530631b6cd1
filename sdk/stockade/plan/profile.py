"""The two profiles, and the hardening that every container gets under both.

Beyond these constants: there is no swap, the seccomp profile is Docker's default, and the restart policy is `no`.
"""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Profile:
    """What an agent may do to its own container."""

    name: str
    capabilities: tuple[str, ...] = ()
    owns_image: bool = False
    """It runs as the image's user, can change the image's files, and can take any UID."""


STRICT = Profile("strict")
# What apt-get, useradd, su and stopping a service need. FSETID lets a shared folder keep its setgid bit.
ROOT = Profile("root", ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID"), owns_image=True)
PROFILES = {profile.name: profile for profile in (STRICT, ROOT)}

CAP_DROP = ("ALL",)
SECURITY_OPTIONS = ("no-new-privileges=true",)
IPC_MODE = "private"
CGROUPNS_MODE = "private"
SYSCTLS = {
    "net.ipv6.conf.all.disable_ipv6": "1",
    "net.ipv6.conf.default.disable_ipv6": "1",
    "net.ipv4.ip_forward": "0",
}
OPEN_FILES = 16384
"""For each process, soft and hard. Engines differ widely, and some cannot grant much more than this."""
# An engine's `default-network-opts` could otherwise give the agent IPv6, or cut it off from its gate.
NETWORK_OPTIONS = {"com.docker.network.enable_ipv6": "false", "com.docker.network.bridge.enable_icc": "true"}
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

_KERNEL_NETWORK = Path("/proc/sys/net")


def sysctls() -> dict[str, str]:
    """Those that this kernel has. One without IPv6 has none to turn off, and starts no container that asks."""
    # A /proc that hides all settings says nothing about IPv6.
    lacks_ipv6 = (_KERNEL_NETWORK / "ipv4").exists() and not (_KERNEL_NETWORK / "ipv6").exists()
    return {name: value for name, value in SYSCTLS.items() if not (lacks_ipv6 and name.startswith("net.ipv6."))}
