"""What a cluster cannot give. Each is refused by name, and none is dropped."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager

from stockade.errors import Refused
from stockade.spec.run import RunSpec
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.status import SavedVolume
from stockade_supervisor.records.record import Record

_LACKS = {
    "profile": ("root profile, as root could take the gate's UID and pass the fence", "Use the strict profile."),
    "mounts": ("host mounts", "Put the files into the image, or copy them in with `stockade cp`."),
    "ports": ("published ports", "Use `stockade forward`."),
    "build": ("image builds", "Build the image, push it to a registry, and give `image`."),
    "snapshot": ("snapshots or forks", "Put what the sandboxes share into an image, or copy it with `stockade cp`."),
    "tmp.exec": ("noexec folders", "Leave tmp.exec out."),
    "workspace": ("host folders for runs", "Use a sandbox, which gets a copy: `stockade up NAME -w DIR`."),
    "runtime": ("runtime for one run", "Leave it out. The operator sets kubernetes.runtime_class for all pods."),
    "pause": ("way to freeze a pod", "Use `stockade stop`, which keeps its files."),
    "volumes": ("backups of volumes", "Leave --volumes out, and use the storage class's own snapshots."),
}


def refusal(key: str) -> Refused:
    what, remedy = _LACKS[key]
    return Refused(f"{key}: The Kubernetes backend has no {what}. {remedy}")


def of_sandbox(spec: SandboxSpec) -> str | None:
    return _first(spec, ("mounts", "ports", "build", "snapshot"))


def of_run(spec: RunSpec) -> str | None:
    return _first(spec, ("mounts", "workspace", "runtime"))


def _first(spec: SandboxSpec | RunSpec, keys: tuple[str, ...]) -> str | None:
    asked = {"profile": spec.profile != "strict", "tmp.exec": not spec.tmp.exec}
    asked |= {key: bool(getattr(spec, key)) for key in keys}
    return next((str(refusal(key)) for key, is_asked in asked.items() if is_asked), None)


class NoFreezer:
    """The `Freezer` of a cluster."""

    async def freeze(self, record: Record) -> None:
        raise refusal("pause")

    async def thaw(self, record: Record) -> None:
        raise refusal("pause")


class NoBackups:
    """The `Backups` of a cluster."""

    async def listing(self) -> list[SavedVolume]:
        raise refusal("volumes")

    def reading(self, volume: SavedVolume) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        raise refusal("volumes")

    async def exists(self, volume: SavedVolume) -> bool:
        raise refusal("volumes")

    async def fill(self, volume: SavedVolume, archive: AsyncIterator[bytes]) -> None:
        raise refusal("volumes")
