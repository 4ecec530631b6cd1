"""Hard disk quotas: the data volume is an ext4 file on a loop device.

Loop numbers are reused, so a volume that named one could mount another's data. The volume names a link
instead, which exists only while a container is created or started. It leads through the supervisor's open
descriptor of the device, so a link that a killed supervisor leaves behind leads nowhere.
"""

import asyncio
import contextlib
import os
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from stockade.errors import Refused
from stockade.host.home import Home
from stockade.plan import Claim, profile
from stockade.spec.units import format_size
from stockade_supervisor.files import make_folder
from stockade_supervisor.tasks import Tasks, cancel

_TOOL_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
_TOOLS = ("losetup", "mkfs.ext4", "debugfs")
_one_at_a_time = asyncio.Lock()
_users: dict[str, list[int]] = {}
_holds: dict[str, asyncio.Task[None]] = {}
_HOLD_SECONDS = 900


def backing_file(home: Home, name: str) -> Path:
    return home.path / "quotas" / f"{name}.ext4"


def obstacle() -> str | None:
    """Why this supervisor cannot apply quotas, if it cannot."""
    if os.geteuid() != 0:
        return "attaching a loop device needs a supervisor that runs as root"
    if not os.path.exists("/dev/loop-control"):
        return "the kernel has no loop devices"
    missing = [tool for tool in _TOOLS if not shutil.which(tool, path=_TOOL_PATH)]
    return f"{', '.join(missing)} not found (install the packages mount and e2fsprogs)" if missing else None


def check(home: Home, name: str, size: int) -> None:
    if reason := obstacle():
        raise Refused(f"limits.disk cannot be applied: {reason}. Mend that, or leave limits.disk out.")
    file = backing_file(home, name)
    if file.exists() and file.stat().st_size != size:
        raise Refused(
            f"The data of {name} has a quota of {format_size(file.stat().st_size)}, which cannot be changed. "
            f"Keep that limits.disk, or copy the data out and run `stockade down {name} --purge`."
        )


async def create(home: Home, name: str, size: int) -> None:
    check(home, name, size)
    file = backing_file(home, name)
    if file.exists():
        return
    make_folder(file.parent, 0o700)
    draft = file.with_suffix(".new")
    with draft.open("wb") as out:
        out.truncate(size)
    owner = f"root_owner={profile.AGENT_UID}:{profile.AGENT_UID}"
    await _run("mkfs.ext4", "-q", "-F", "-m", "0", "-E", owner, str(draft))
    await _run("debugfs", "-w", "-R", "rmdir lost+found", str(draft))
    draft.rename(file)


@contextlib.asynccontextmanager
async def mountable(home: Home, claim: Claim, size: int | None) -> AsyncIterator[None]:
    """Within this, Docker can mount the sandbox's volume. The device is freed when it is unmounted again."""
    if not size:
        yield
        return
    link = Path(claim.quota_device)
    async with _one_at_a_time:
        held = await _attach(backing_file(home, claim.name))
    users = _users.setdefault(claim.name, [])
    users.append(held)
    try:
        _point(link, held)
        yield
    finally:
        users.remove(held)
        if users:
            _point(link, users[0])
        else:
            del _users[claim.name]
            link.unlink(missing_ok=True)
        os.close(held)


def _point(link: Path, descriptor: int) -> None:
    draft = link.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
    draft.replace(link)


async def discard(home: Home, name: str) -> None:
    """Delete the data, and whatever a supervisor left that was killed while it formatted or attached the file."""
    file = backing_file(home, name)
    if file.exists() and not obstacle():
        for device in (await _run("losetup", "--noheadings", "--output", "NAME", "--associated", str(file))).split():
            # One that is being freed already may belong to another file by now.
            with contextlib.suppress(Refused, OSError):
                os.close(await _take_over(device, file))
    file.unlink(missing_ok=True)
    file.with_suffix(".new").unlink(missing_ok=True)


async def hold(tasks: Tasks, home: Home, claim: Claim, size: int) -> None:
    """Keep the volume mountable while Pulumi creates the agent, until `let_go` or for a quarter of an hour."""
    await let_go(claim.name)
    held = contextlib.AsyncExitStack()
    await held.enter_async_context(mountable(home, claim, size))

    async def wait() -> None:
        async with held:
            await asyncio.sleep(_HOLD_SECONDS)

    _holds[claim.name] = tasks.spawn(wait(), f"hold the quota of {claim.name}")
    # A task that is cancelled before its first step would not release the device.
    await asyncio.sleep(0)


async def let_go(name: str) -> None:
    if task := _holds.pop(name, None):
        await cancel(task)


async def let_go_all() -> None:
    for name in list(_holds):
        await let_go(name)


async def _attach(file: Path) -> int:
    async def attempt() -> int:
        return await _take_over(await _run("losetup", "--find", "--show", "--nooverlap", str(file)), file)

    # The device that is found may be the last start's, and be freed before it is opened.
    with contextlib.suppress(Refused, OSError):
        return await attempt()
    try:
        return await attempt()
    except OSError as error:
        raise Refused(f"limits.disk cannot be applied: cannot open {error.filename}: {error.strerror}.") from error


async def _take_over(device: str, file: Path) -> int:
    held = os.open(device, os.O_RDONLY)
    try:
        behind = Path("/sys/block", Path(device).name, "loop/backing_file")
        if not (behind.exists() and behind.read_text().rstrip("\n") == str(file)):
            raise Refused(f"{device} does not hold {file}, so it was not mounted. Try again.")
        # The device is open, so this only marks it to be freed after its last use.
        await _run("losetup", "--detach", device)
    except BaseException:
        os.close(held)
        raise
    return held


async def _run(tool: str, *args: str) -> str:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(tool, *args, stdout=pipe, stderr=pipe, env={"PATH": _TOOL_PATH})
    output, errors = await process.communicate()
    if process.returncode:
        raise Refused(f"limits.disk cannot be applied: {' '.join(errors.decode(errors='replace').split())}")
    return output.decode().strip()
