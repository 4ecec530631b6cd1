"""What the engine reports, in Stockade's words, and how that differs from a plan."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self

from stockade.plan import Container, Image, Network, Volume
from stockade_supervisor.backends.docker.engine import render
from stockade_supervisor.capacity import beyond_host

Json = Mapping[str, Any]

LIMIT_FIELDS = frozenset({"memory", "memory_swap", "cpus", "pids"})
UPDATABLE_FIELDS = LIMIT_FIELDS | {"restart_policy"}
# As in the containers that 0.1.0 made.
_SPELLINGS = {"no-new-privileges:true": "no-new-privileges=true"}


_NEVER = "0001"


class Difference(NamedTuple):
    """One setting that is not as planned."""

    field: str
    expected: Any
    found: Any


def _differences(expected: Json, found: Json) -> list[Difference]:
    return [Difference(key, value, found.get(key)) for key, value in expected.items() if found.get(key) != value]


@dataclass(frozen=True)
class SeenContainer:
    """A container, as inspected."""

    id: str
    name: str
    status: str
    pid: int
    exit_code: int
    oom_killed: bool
    started_at: float
    finished_at: float
    labels: Mapping[str, str]
    env: Mapping[str, str]
    networks: Mapping[str, str]
    settings: Json
    volumes: Mapping[str, str]
    """Their names, by the path at which they are mounted."""

    @classmethod
    def parse(cls, data: Json) -> Self:
        state, config = data["State"], data["Config"]
        attached = (data["NetworkSettings"].get("Networks") or {}).items()
        return cls(
            id=data["Id"],
            name=data["Name"].lstrip("/"),
            status=state["Status"],
            pid=state["Pid"],
            exit_code=state["ExitCode"],
            oom_killed=state["OOMKilled"],
            started_at=_seconds(state["StartedAt"]),
            finished_at=_seconds(state["FinishedAt"]),
            labels=config.get("Labels") or {},
            env=dict(entry.partition("=")[::2] for entry in config.get("Env") or () if "=" in entry),
            networks={name: _address(link) for name, link in attached if name != "none"},
            settings=_settings(config | {"Image": data["Image"]}, data["HostConfig"]),
            volumes={m["Destination"]: m["Name"] for m in data.get("Mounts") or () if m["Type"] == "volume"},
        )

    @property
    def alive(self) -> bool:
        return self.status in ("running", "paused", "restarting")

    @property
    def mount_sources(self) -> list[str]:
        return [mount[1] for mount in self.settings["mounts"] if isinstance(mount, tuple) and mount[1]]

    def differences(self, planned: Container) -> list[Difference]:
        """Settings and labels. Networks and the environment are compared by whoever knows their rules."""
        body = render.container(planned)
        expected = _settings(body, body["HostConfig"])
        for left_to_the_engine in ("runtime", "shm"):
            if not expected[left_to_the_engine]:
                del expected[left_to_the_engine]
        labels = {key: self.labels.get(key) for key in planned.labels}
        return _differences(expected | {"labels": dict(planned.labels)}, {**self.settings, "labels": labels})


def _settings(config: Json, host: Json) -> dict[str, Any]:
    """One reading for a request to create and for an answer to inspect, so that the two can be compared."""
    mounts = [(m["Target"], m.get("Source"), "ro" if m.get("ReadOnly") else "rw") for m in host.get("Mounts") or ()]
    published = (host.get("PortBindings") or {}).items()
    mode = host["NetworkMode"]
    return {
        "image": config["Image"],
        "user": config["User"],
        "command": [*(config.get("Entrypoint") or ()), *(config.get("Cmd") or ())],
        "workdir": config["WorkingDir"],
        "read_only": host["ReadonlyRootfs"],
        "privileged": host.get("Privileged", False),
        "cap_add": sorted(name.removeprefix("CAP_") for name in host.get("CapAdd") or ()),
        "cap_drop": host.get("CapDrop") or [],
        "security_options": sorted(_SPELLINGS.get(option, option) for option in host.get("SecurityOpt") or ()),
        "pid_namespace": host["PidMode"],
        "ipc_namespace": host["IpcMode"],
        "cgroup_namespace": host.get("CgroupnsMode", ""),
        "uts_namespace": host.get("UTSMode", ""),
        "user_namespace": host.get("UsernsMode", ""),
        "network_namespace": mode if mode == "host" or mode.startswith("container:") else "own",
        "groups": host.get("GroupAdd") or [],
        "devices": [*(host.get("Devices") or ()), *(host.get("DeviceRequests") or ())],
        "mounts": [*sorted(mounts), *(host.get("Binds") or ()), *(host.get("VolumesFrom") or ())],
        "tmpfs": host.get("Tmpfs") or {},
        "shm": host.get("ShmSize"),
        "hosts": sorted(host.get("ExtraHosts") or ()),
        "sysctls": host.get("Sysctls") or {},
        "dns": sorted(host.get("Dns") or ()),
        "ports": sorted(f"{b['HostIp']}:{b['HostPort']}:{port}" for port, links in published for b in links),
        "log": [host["LogConfig"]["Type"], (host["LogConfig"].get("Config") or {}).get("max-size")],
        "runtime": host.get("Runtime"),
        "memory": host["Memory"],
        # One byte of swap is none: see `render.limits`.
        "memory_swap": host["Memory"] if host["MemorySwap"] == host["Memory"] + 1 else host["MemorySwap"],
        "cpus": round(host["NanoCpus"] / 1e9, 4),
        "cpu_quota": host.get("CpuQuota", 0),
        "pids": host.get("PidsLimit"),
        "restart_policy": host["RestartPolicy"]["Name"] or "no",
    }


def _address(link: Json) -> str:
    return str((link.get("IPAMConfig") or {}).get("IPv4Address") or link.get("IPAddress", ""))


def _seconds(stamp: str) -> float:
    return 0.0 if stamp.startswith(_NEVER) else datetime.fromisoformat(stamp).timestamp()


@dataclass(frozen=True)
class SeenNetwork:
    """A network, as inspected or listed."""

    id: str
    name: str
    subnets: tuple[str, ...]
    internal: bool
    ipv6: bool
    options: Mapping[str, str]
    labels: Mapping[str, str]
    members: Mapping[str, str]
    """Names of running containers, by id. Empty in a listing."""

    @classmethod
    def parse(cls, data: Json) -> Self:
        return cls(
            id=data["Id"],
            name=data["Name"],
            subnets=tuple(pool["Subnet"] for pool in data["IPAM"].get("Config") or () if pool.get("Subnet")),
            internal=data["Internal"],
            ipv6=data["EnableIPv6"],
            options=data.get("Options") or {},
            labels=data.get("Labels") or {},
            members={key: member["Name"] for key, member in (data.get("Containers") or {}).items()},
        )

    @property
    def bridge(self) -> str:
        """The network's interface on the host."""
        return f"br-{self.id[:12]}"

    def differences(self, planned: Network) -> list[Difference]:
        expected = {"subnets": (planned.subnet,), "internal": planned.internal, "ipv6": False}
        found = {"subnets": self.subnets, "internal": self.internal, "ipv6": self.ipv6}
        return _differences({**expected, **planned.options, **planned.labels}, {**self.options, **self.labels, **found})


@dataclass(frozen=True)
class SeenVolume:
    """A volume, as inspected or listed."""

    name: str
    options: Mapping[str, str]
    labels: Mapping[str, str]
    path: str
    created_at: float = 0.0

    @classmethod
    def parse(cls, data: Json) -> Self:
        created_at = _seconds(data.get("CreatedAt") or _NEVER)
        return cls(data["Name"], data.get("Options") or {}, data.get("Labels") or {}, data["Mountpoint"], created_at)

    def differences(self, planned: Volume) -> list[Difference]:
        # Docker quietly makes an empty volume for any name that is mounted; only the labels give that away.
        return _differences({"options": planned.options, **planned.labels}, {**self.labels, "options": self.options})


class Stored(NamedTuple):
    """What an image takes on the engine."""

    size: int
    layers: int
    tagged_at: float

    @classmethod
    def parse(cls, data: Json) -> Self:
        stamps = (data.get("Created"), (data.get("Metadata") or {}).get("LastTagTime"))
        return cls(
            data["Size"], len(data["RootFS"].get("Layers") or ()), max(_seconds(each or _NEVER) for each in stamps)
        )


class Listed(NamedTuple):
    """A container in a listing."""

    id: str
    name: str
    status: str
    labels: Mapping[str, str]


class Change(NamedTuple):
    """Something happened to an object. It says where to look, not what is true now."""

    kind: str
    action: str
    id: str
    attributes: Mapping[str, str]


@dataclass(frozen=True)
class Host:
    """What the engine says of itself."""

    version: str
    cpus: int
    memory: int
    root: str
    runtimes: tuple[str, ...]
    rootless: bool
    cgroup_version: str
    lacks: tuple[str, ...]
    """Parts of the hardening profile that the engine would drop with no more than a warning."""
    systemd: bool = False
    """Whether systemd keeps its containers' cgroups."""
    unsupported: str | None = None
    """Why nothing may be started on it, with the way out."""

    def obstacle(self, memory: int, cpus: float) -> str | None:
        """Why it could never give these limits, however long the caller waited."""
        if self.lacks:
            return (
                f"This Docker engine cannot enforce {' or '.join(self.lacks)}, so nothing is started on it. "
                "`docker info` lists what the kernel or the cgroup set-up lacks."
            )
        return beyond_host(memory, cpus, self.cpus, self.memory)

    @classmethod
    def parse(cls, data: Json) -> Self:
        flags = {"MemoryLimit": "memory", "SwapLimit": "swap", "CpuCfsQuota": "CPU", "PidsLimit": "PID"}
        lacks = [f"{name} limits" for flag, name in flags.items() if not data.get(flag)]
        security = data.get("SecurityOptions") or ()
        if not any(option.startswith("name=seccomp") and "unconfined" not in option for option in security):
            lacks.append("seccomp")
        return cls(
            version=data["ServerVersion"],
            cpus=data["NCPU"],
            memory=data["MemTotal"],
            root=data["DockerRootDir"],
            runtimes=tuple(data.get("Runtimes") or ()),
            rootless="name=rootless" in security,
            cgroup_version=data.get("CgroupVersion", "1"),
            lacks=tuple(lacks),
            systemd=data.get("CgroupDriver") == "systemd",
        )


def _clean(path: str) -> str:
    return posixpath.normpath(f"/{path.lstrip('/')}")


def parse_image(reference: str, data: Json) -> Image:
    """In the form that Docker gives these settings in a container, or they would look like drift."""
    config = data.get("Config") or {}
    entrypoint = tuple(config.get("Entrypoint") or ())
    return Image(
        id=data["Id"],
        reference=reference,
        workdir=_clean(config["WorkingDir"]) if config.get("WorkingDir") else "",
        volumes=tuple(sorted(set(map(_clean, config.get("Volumes") or ())))),
        # A name without a value is not set.
        env=tuple(entry for entry in config.get("Env") or () if "=" in entry),
        command=tuple(config.get("Cmd") or ()),
        entrypoint=() if entrypoint == ("",) else entrypoint,
        user=config.get("User") or "",
    )
