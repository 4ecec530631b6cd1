"""Decides where an agent can write: which folders, whether on disk or in memory, and how much each holds."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from stockade.plan.objects import Contents, Image
from stockade.plan.profile import AGENT_HOME, AGENT_UID, DATA, WORKSPACE
from stockade.spec.run import RunSpec
from stockade.spec.sandbox import SandboxSpec, Tmp
from stockade.spec.units import MIB, format_size

LARGEST_COPY = 256 * MIB
"""The most of an image that is copied into memory for one container."""

_TEMPORARY = ("/tmp", "/var/tmp")
_KERNEL = ("/proc", "/sys", "/dev")
_SHM = "/dev/shm"
_AGENT = f"{AGENT_UID}:{AGENT_UID}"


@dataclass(frozen=True)
class Layout:
    """Where an agent can write."""

    shm: int
    tmpfs: Mapping[str, str] = field(default_factory=dict)
    """Mount options by path, for folders in memory that start empty."""
    volumes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Volume options by path, for folders that start with the image's files. Without options, one is on disk."""
    notices: tuple[str, ...] = ()


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Whether a normalised path is one of these folders, or lies beneath one."""
    return any(f"{path}/".startswith(f"{folder}/") for folder in folders)


def wanted(image: Image, home: str, *, workdir: bool = True) -> list[str]:
    """The folders of an image that its author expects to be writable. /home/agent is so in every image."""
    found = {home, AGENT_HOME, *image.volumes}
    if workdir and not is_within(image.workdir, found):
        found.add(image.workdir)
    return sorted(found - {"", "/"})


def scratch(size: int, owner: str, *, executable: bool = True, mode: str = "0755") -> str:
    """Options for a tmpfs. Docker's default is noexec and root's, which breaks venvs and compiled tests."""
    uid, gid = owner.split(":")
    return f"rw,nosuid,nodev,{'exec' if executable else 'noexec'},size={size},uid={uid},gid={gid},mode={mode}"


def of_root(memory: int, tmp: Tmp, size: int) -> Layout:
    """The image is writable as it is. Its /tmp gives way to one of `size` in memory only if the spec asks."""
    in_memory = _TEMPORARY[:1] if tmp.exec else _TEMPORARY
    tmpfs = dict.fromkeys(in_memory, scratch(size // len(in_memory), "0:0", executable=tmp.exec, mode="1777"))
    return Layout(_whole(tmp.shm or memory // 4), tmpfs if tmp.size or not tmp.exec else {})


def of_sandbox(spec: SandboxSpec, image: Image, contents: Contents) -> Layout:
    """The folders in memory share less than the limit, so that a command can still start when all are full."""
    mounted = [mount.target for mount in spec.mounts]
    sizes = _sizes(image, contents, [*mounted, *([WORKSPACE] if spec.workspace else [])], workdir=True)
    sizes = {
        path: size for path, size in sizes.items() if path != DATA and (path in image.volumes or not _in_data(path))
    }
    memory = spec.limits.memory
    spare = memory - max(memory // 8, min(32 * MIB, memory * 3 // 8)) - spec.tmp_size - (spec.tmp.shm or 0)
    # A quota covers one file system, and Docker can mount only the whole of it, as /data.
    on_disk = {} if spec.limits.disk else {path: size for path, size in sizes.items() if not is_within(path, _KERNEL)}
    in_memory = {path: size for path, size in sizes.items() if path not in on_disk}
    copied, notices = _fit(in_memory, image, contents, spare // 2, "limits.memory, or leave limits.disk out")

    weights = {path: 3 if path == contents.home else 2 for path in copied}
    weights |= {"/var/tmp": 1} | ({} if spec.tmp.shm else {_SHM: 2})
    spare -= sum(copied.values())
    room = {path: _whole(spare * weight // sum(weights.values())) for path, weight in weights.items()}
    room["/tmp"] = spec.tmp_size
    tmpfs, volumes = _in_memory(copied, room, _AGENT, spec.tmp, [*mounted, *on_disk])
    return Layout(_whole(spec.tmp.shm or room[_SHM]), tmpfs, volumes | {path: {} for path in on_disk}, notices)


def of_run(spec: RunSpec, image: Image, contents: Contents, owner: str, mounted: Collection[str]) -> Layout:
    """All is in memory. Each folder may take half of it, since a run that fills them has no next command."""
    half = spec.memory // 2
    sizes = _sizes(image, contents, mounted, workdir=spec.workspace is None)
    copied, notices = _fit(sizes, image, contents, half, "memory, or use `profile: root`")
    if spec.workspace is None and WORKSPACE not in sizes:
        copied[WORKSPACE] = 0
    room = dict.fromkeys((*copied, "/var/tmp"), half) | {"/tmp": spec.tmp.size or half}
    return Layout(_whole(spec.tmp.shm or half // 2), *_in_memory(copied, room, owner, spec.tmp, mounted), notices)


def _in_data(path: str) -> bool:
    return is_within(path, [DATA])


def _whole(size: int) -> int:
    """Pulumi's Docker provider counts in whole MiB, and to a tmpfs 0 means no limit."""
    return max(size // MIB, 1) * MIB


def _sizes(image: Image, contents: Contents, mounted: Collection[str], *, workdir: bool) -> dict[str, int]:
    """What each folder that needs a mount of its own holds."""
    sizes = {}
    for path in wanted(image, contents.home, workdir=workdir):
        size, covered = contents.sizes.get(path, 0), is_within(path, (*mounted, *_KERNEL))
        provided = path in mounted or path == _SHM or (path in _TEMPORARY and not size)
        if not provided and (path in image.volumes or not covered):
            sizes[path] = 0 if covered else size
    return sizes


def _fit(
    sizes: Mapping[str, int], image: Image, contents: Contents, most: int, remedy: str
) -> tuple[dict[str, int], tuple[str, ...]]:
    """How much is copied into each folder in memory, and a notice for each whose files do not fit."""
    copied, notices, left = {}, [], min(max(most, 0), LARGEST_COPY)
    for path, size in sorted(sizes.items(), key=lambda item: item[1]):
        if size <= left:
            copied[path], left = size, left - size
            continue
        must_be_writable = path == contents.home or path in image.volumes
        if must_be_writable:
            copied[path] = 0
        notices.append(
            f"The image's {path} {'starts empty' if must_be_writable else 'stays read-only'}: its files do not fit "
            f"the {format_size(left)} of memory that is left for copies. Raise {remedy}."
        )
    return copied, tuple(notices)


def _in_memory(
    copied: Mapping[str, int], room: Mapping[str, int], owner: str, tmp: Tmp, taken: Collection[str]
) -> tuple[dict[str, str], dict[str, Mapping[str, str]]]:
    """The tmpfs mounts and the volumes. Docker copies an image's files only into a volume."""
    tmpfs, volumes = {}, dict[str, Mapping[str, str]]()
    for path in dict.fromkeys((*_TEMPORARY, *copied)):
        held, shared = copied.get(path, 0), path in _TEMPORARY
        options = scratch(
            held + room[path], owner, executable=tmp.exec or not shared, mode="1777" if shared else "0755"
        )
        if held:
            volumes[path] = {"type": "tmpfs", "device": "tmpfs", "o": options}
        elif path not in taken:
            tmpfs[path] = options
    return tmpfs, volumes
