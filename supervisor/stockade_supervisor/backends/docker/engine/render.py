"""Renders planned objects as Engine API requests."""

from typing import Any

from stockade.plan import Container, Mount, Network, Volume, profile


def limits(planned: Container, *, systemd: bool = False) -> dict[str, Any]:
    """The settings that can be changed on a live container. `systemd` is whether that keeps the engine's cgroups."""
    return {
        "Memory": planned.memory,
        # runc does not tell systemd of a swap limit of 0, so a `daemon-reload` could lift it. It does tell it of one
        # byte, which the kernel rounds down to no page at all.
        "MemorySwap": planned.memory + 1 if systemd else planned.memory,
        "NanoCpus": round(planned.cpus * 1e9),
        "PidsLimit": planned.pids,
        "RestartPolicy": {"Name": "no"},
    }


def container(planned: Container, *, attached: bool = False, systemd: bool = False) -> dict[str, Any]:
    """An attached container serves one connection: its stdin ends with it, and it is removed on exit."""
    host = limits(planned, systemd=systemd) | {
        "ReadonlyRootfs": planned.read_only,
        "CapDrop": list(profile.CAP_DROP),
        "CapAdd": list(planned.cap_add),
        "SecurityOpt": list(profile.SECURITY_OPTIONS),
        "Ulimits": [{"Name": "nofile", "Soft": profile.OPEN_FILES, "Hard": profile.OPEN_FILES}],
        "IpcMode": profile.IPC_MODE,
        "CgroupnsMode": profile.CGROUPNS_MODE,
        "PidMode": f"container:{planned.pid_namespace_of}" if planned.pid_namespace_of else "",
        "NetworkMode": planned.network_mode,
        "Tmpfs": dict(planned.tmpfs),
        "ShmSize": planned.shm or 0,
        "ExtraHosts": [f"{name}:{address}" for name, address in planned.hosts.items()],
        "Mounts": [_mount(mount) for mount in planned.mounts],
        "PortBindings": {
            f"{inside}/tcp": [{"HostIp": profile.PUBLISH_ADDRESS, "HostPort": str(outside)}]
            for inside, outside in planned.ports.items()
        },
        "LogConfig": {"Type": profile.LOG_DRIVER, "Config": profile.LOG_OPTIONS}
        if planned.keeps_logs
        else {"Type": "none"},
        "Runtime": planned.runtime or "",
        "Init": planned.init,
        "AutoRemove": attached,
    }
    body = {
        "Image": planned.image,
        "User": planned.user,
        "Entrypoint": list(planned.entrypoint),
        "Cmd": list(planned.command),
        "Env": [f"{name}={value}" for name, value in planned.env.items()],
        "WorkingDir": planned.workdir,
        "Labels": dict(planned.labels),
        "ExposedPorts": {f"{port}/tcp": {} for port in planned.ports},
        "OpenStdin": attached or planned.open_stdin,
        "StdinOnce": attached,
        "AttachStdin": attached,
        # Skips the engine's network set-up, which is half of the time that a start takes, but makes /etc/hosts.
        "NetworkDisabled": planned.network_mode == "none" and not planned.hosts,
        "HostConfig": host,
    }
    if attached:
        # An image's health check would be a second, unjudged command.
        body["Healthcheck"] = {"Test": ["NONE"]}
    if not planned.network_namespace_of:
        body["Hostname"] = planned.hostname
        host |= {"Sysctls": profile.sysctls(), "Dns": list(planned.dns), "DnsSearch": list(profile.DNS_SEARCH)}
    if planned.networks:
        first = planned.network_mode
        body["NetworkingConfig"] = {"EndpointsConfig": {first: endpoint(planned.networks[first])}}
    return body


def endpoint(address: str) -> dict[str, Any]:
    return {"IPAMConfig": {"IPv4Address": address}}


def network(planned: Network) -> dict[str, Any]:
    return {
        "Name": planned.name,
        "CheckDuplicate": True,
        "Driver": "bridge",
        "Internal": planned.internal,
        "EnableIPv6": False,
        "IPAM": {"Config": [{"Subnet": planned.subnet, "Gateway": planned.gateway}]},
        "Options": {**profile.NETWORK_OPTIONS, **planned.options},
        "Labels": dict(planned.labels),
    }


def volume(planned: Volume) -> dict[str, Any]:
    return {
        "Name": planned.name,
        "Driver": "local",
        "DriverOpts": dict(planned.options),
        "Labels": dict(planned.labels),
    }


def _mount(mount: Mount) -> dict[str, Any]:
    body = {"Type": mount.kind, "Source": mount.source, "Target": mount.target, "ReadOnly": mount.read_only}
    if made := mount.made_with:
        driver = {"Name": "local", "Options": dict(made.options)}
        body["VolumeOptions"] = {"NoCopy": True, "Labels": dict(made.labels), "DriverConfig": driver}
    return body
