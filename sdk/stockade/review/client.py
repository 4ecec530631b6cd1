"""Sends a workspace to the supervisor, and fetches and applies its changes. Both forms of the API share this."""

import contextlib
import hashlib
import json
import logging
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import IO

from stockade import errors
from stockade.client import routes
from stockade.client.inputs import Local
from stockade.client.transport import Transport
from stockade.client.wire import Frame
from stockade.options import Size
from stockade.review import bundle, diffing
from stockade.review.packing import Packer, check_folder

log = logging.getLogger("stockade")


async def send_workspace(transport: Transport, folder: str) -> tuple[str, list[str]]:
    """Return the upload's id, and notices."""
    packer = await transport.offload("read", lambda: Packer(check_folder(folder, transport.home)))
    return await _upload(transport, packer.bundle()), packer.notices


async def _upload(transport: Transport, pieces: Iterable[bytes]) -> str:
    async with routes.upload(Local(pieces, on_disk=True)).over(transport) as exchange:
        async for _ in exchange:
            pass
    return exchange.result["upload"]


@contextlib.asynccontextmanager
async def using(transport: Transport, upload: str) -> AsyncIterator[None]:
    """For the request that takes an upload. If that is refused at the door, the upload would stay for hours."""
    try:
        yield
    except errors.StockadeError:
        with contextlib.suppress(errors.StockadeError):
            await routes.discard_upload(upload).over(transport, start=False)
        raise


class Review:
    """The changes at one moment, held in a file without a name. What the agent does later does not reach them."""

    def __init__(self, transport: Transport, sandbox: str, folder: str | None, file: IO[bytes], digest: str) -> None:
        self._transport, self._sandbox, self._file = transport, sandbox, file
        weakref.finalize(self, file.close)
        entries = list(bundle.read(file))
        for stored in entries:
            if stored.entry.kind == "error":
                raise errors.Conflict(stored.content().decode())
        self.folder, self.changes = folder, bundle.changes(entries)
        notes = (each for each in entries if each.entry.kind == "skipped")
        self.skipped = [f"{each.entry.path}: {each.content().decode()}" for each in notes]
        self.id = digest

    @classmethod
    async def fetch(cls, transport: Transport, sandbox: str, max_bytes: Size | None, ignored: bool) -> "Review":
        with contextlib.ExitStack() as on_failure:
            try:
                file, digest = on_failure.enter_context(tempfile.TemporaryFile()), hashlib.sha256()
                async with routes.changes(sandbox, max_bytes, ignored).over(transport) as exchange:
                    async for kind, piece in exchange:
                        if kind is Frame.STDOUT:
                            file.write(piece)
                            digest.update(piece)
                file.flush()
            except OSError as error:
                raise errors.NoCapacity(
                    f"The changes cannot be held in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR elsewhere."
                ) from error
            on_failure.pop_all()
        folder = exchange.result["workspace"]
        return await transport.offload("read", lambda: cls(transport, sandbox, folder, file, digest.hexdigest()[:16]))

    def diff(self) -> Iterator[bytes]:
        for change in self.changes:
            yield from diffing.unified(change)

    async def apply(self) -> None:
        if not self.changes:
            return
        transport = self._transport
        await transport.offload("copy out", self._apply)
        try:
            size = os.fstat(self._file.fileno()).st_size
            whole = bundle.Stored(bundle.Entry("", "file", size), self._file, 0)
            async with using(transport, upload := await _upload(transport, whole.pieces())):
                await routes.applied(self._sandbox, upload, len(self.changes)).over(transport)
        except errors.NotFound:
            pass
        except errors.StockadeError as error:
            log.warning("The changes were applied, but `diff` will show them again until the next `apply`. %s", error)

    def _apply(self) -> None:
        if self.folder is None:
            raise errors.Refused(
                f"The workspace of {self._sandbox} was copied from another caller's folder, so only that caller can "
                f"apply its changes. `stockade diff {self._sandbox}` gives them as a patch."
            )
        folder, descriptor = check_folder(self.folder, self._transport.home), self._file.fileno()
        from stockade.review import applying

        if not applying.HAS_OWN_PROCESS:
            applying.apply(folder, self.changes)
            return
        # -P: the current folder may be the workspace, whose files must not stand in for Stockade's.
        argv = (sys.executable, "-P", "-m", "stockade.review.applying", folder, str(descriptor))
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, pass_fds=[descriptor], start_new_session=True) as process:
            assert process.stdin and process.stdout
            try:
                told = process.stdout.read()
            finally:
                # Unless it has begun to move files, it then changes nothing.
                process.stdin.close()
                process.wait()
        if told:
            raise errors.from_wire(json.loads(told))
        if process.returncode:
            raise errors.Unavailable("`apply` was cut off. Run it again: that first puts back whatever it had changed.")
