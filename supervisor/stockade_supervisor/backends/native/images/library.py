"""Gets the native runner's images from the engine, and remembers them for when that does not answer."""

import asyncio
import contextlib
import dataclasses
import json
import weakref
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import IO, Protocol, cast

from stockade.errors import EngineUnavailable, StockadeError, Unavailable
from stockade.plan import Image
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.native.images.cache import Held, ImageCache
from stockade_supervisor.files import replace_file

_MOST_NAMES = 256


class ImageSource(Protocol):
    """Where images come from. Either call may raise EngineUnavailable."""

    async def agent(self, reference: str | None, notify: Notify) -> Image:
        """With its contents. None is Stockade's own."""

    def exported(self, image: Image) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """All its files, as one tar archive."""


class NativeImages:
    """`own` is the reference of Stockade's image, and `names` the file of what each reference last stood for."""

    def __init__(self, source: ImageSource, cache: ImageCache, own: str, names: Path) -> None:
        self._source, self._cache, self._own, self._file = source, cache, own, names
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        self._names: dict[str, Image] = {}
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):
            self._names = {name: Image.from_dict(row) for name, row in json.loads(names.read_bytes()).items()}

    def known(self, reference: str | None) -> Image | None:
        """What the name last stood for, if that is still unpacked."""
        image = self._names.get(reference or self._own)
        return image if image and self._cache.has(image.id) else None

    async def find(self, reference: str | None, notify: Notify) -> tuple[Image, str | None]:
        """An image that is unpacked, and a warning if the engine could not say whether the name has moved."""
        known = self.known(reference)
        # Neither an id nor the tag of Stockade's own image can come to mean other files.
        if known and reference in (None, known.id):
            return known, None
        try:
            image = await self._source.agent(reference, notify)
        except EngineUnavailable as error:
            if known is None:
                raise
            return known, f"This ran in {reference} as it was last seen ({known.id[:19]}). {error}"
        if image != known:
            (await self.hold(image, notify)).release()
            self._remember(reference or self._own, image)
        return image, None

    async def hold(self, image: Image, notify: Notify = lambda _: None) -> Held:
        """Its files, which are unpacked if need be."""
        if held := self._cache.hold(image.id):
            return held
        async with self._locks.setdefault(image.id, asyncio.Lock()):
            if held := self._cache.hold(image.id):
                return held
            notify(f"Unpacking {image.reference} for native runs. This happens once.")
            async with self._source.exported(image) as pieces:
                try:
                    return await asyncio.to_thread(self._cache.add, image.id, cast(IO[bytes], _Reader(pieces)))
                except OSError as error:
                    raise Unavailable(f"Cannot keep the image's files: {error}. Check that disk and owner.") from error

    def _remember(self, name: str, image: Image) -> None:
        self._names.pop(name, None)
        self._names = dict([*self._names.items(), (name, image)][-_MOST_NAMES:])
        with contextlib.suppress(StockadeError):
            replace_file(self._file, json.dumps({key: dataclasses.asdict(each) for key, each in self._names.items()}))


class _Reader:
    """Lets a thread read what the event loop receives. tarfile takes pieces of any size."""

    def __init__(self, pieces: AsyncIterator[bytes]) -> None:
        self._pieces, self._loop = pieces, asyncio.get_running_loop()

    def read(self, _size: int) -> bytes:
        return asyncio.run_coroutine_threadsafe(self._next(), self._loop).result()

    async def _next(self) -> bytes:
        return await anext(self._pieces, b"")
