"""What an agent has changed in its workspace, for a Python caller to look at and to apply."""

from typing import TYPE_CHECKING, Literal, NamedTuple

from stockade.client.transport import Transport, finish

if TYPE_CHECKING:
    from stockade.review.client import Review


class ChangedFile(NamedTuple):
    """A file or a link, by its path below the workspace. A change of its mode alone is `modified` too."""

    path: str
    kind: Literal["added", "modified", "deleted"]


class _Changes:
    def __init__(self, review: "Review", transport: Transport) -> None:
        self._review, self._transport = review, transport
        self.files = [ChangedFile(change.path, change.kind) for change in review.changes]
        self.skipped = review.skipped
        """What is left out, each with its reason: .env files, ignored paths, and links that lead out."""
        self.workspace = review.folder
        """The folder that it was copied from. None if that was another caller's, who alone can `apply`."""

    async def _diff(self) -> str:
        text = await self._transport.offload("read", lambda: b"".join(self._review.diff()))
        return text.decode(errors="backslashreplace")

    def __repr__(self) -> str:
        return f"Changes({len(self.files)} files in {self.workspace!r})"


class Changes(_Changes):
    """A workspace's changes at one moment. `apply` writes exactly what `diff` shows, even once the sandbox is gone."""

    def diff(self) -> str:
        """Return them in git's format. A binary file, or one over 1 MiB, is only named."""
        return finish(self._diff())

    def apply(self) -> list[ChangedFile]:
        """Write them into the host's folder, all or none, and return `files`. Later changes then count from here.

        Raises Conflict, and names the files, if any was also changed on the host; Unavailable if one cannot be written.
        """
        finish(self._review.apply())
        return self.files


class AsyncChanges(_Changes):
    """A workspace's changes at one moment. `apply` writes exactly what `diff` shows, even once the sandbox is gone."""

    async def diff(self) -> str:
        """Return them in git's format. A binary file, or one over 1 MiB, is only named."""
        return await self._diff()

    async def apply(self) -> list[ChangedFile]:
        """Write them into the host's folder, all or none, and return `files`. Once begun, that outlasts a cancellation.

        Raises Conflict, and names the files, if any was also changed on the host; Unavailable if one cannot be written.
        """
        await self._review.apply()
        return self.files
