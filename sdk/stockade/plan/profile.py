"""The two profiles, and the hardening that every container gets under both.

Beyond these constants: swap equals the memory limit (so there is none), the seccomp profile is Docker's default,
and the restart policy is `no`.
"""

from dataclasses import dataclass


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
