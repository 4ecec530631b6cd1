"""Makes the sandboxes of an Inspect run: builds each image once, and waits until a service is healthy."""

import asyncio
import inspect
import logging
import re
import time
from pathlib import Path

from stockade import aio
from stockade.building.request import image_of_folder, image_of_text
from stockade.client.asyncio_transport import AsyncioTransport
from stockade.errors import Unavailable
from stockade.integrations.compose.keys import Healthcheck
from stockade.integrations.compose.project import Source
from stockade.integrations.inspect_config import Description
from stockade.outcomes import Outcome
from stockade.spec.sandbox import SandboxSpec

log = logging.getLogger("stockade")
_CAPACITY_WAIT = "10m"
_PROBE_SECONDS = 1.0
# They often lie in the task's folder, grow during a run, and hold the samples' targets.
_INSPECT_LOG = re.compile(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d.*_[A-Za-z0-9]{22}.*\.(eval|json)")


class Launcher:
    """Between `begin` and `end`, a folder is read once, and each notice is logged once."""

    def __init__(self) -> None:
        self._images: dict[Source, str] = {}
        self._said: set[str] = set()
        self._has_begun = False

    def begin(self) -> None:
        self._has_begun = True
        log.addFilter(self._is_new)

    def end(self) -> None:
        self._has_begun = False
        log.removeFilter(self._is_new)
        self._images.clear()
        self._said.clear()

    async def build(self, source: Source) -> str:
        image = self._images.get(source) or await _built(source)
        return self._images.setdefault(source, image) if self._has_begun else image

    async def launch(self, described: Description, labels: dict[str, str]) -> aio.Sandbox:
        spec, project = described.spec(), described.project
        image = await self._image(described, spec)
        box = await aio.Sandbox.create(
            spec.model_copy(update={"image": image, "build": None}),
            labels={**spec.labels, **labels},
            base=described.base,
            wait=_CAPACITY_WAIT,
        )
        try:
            if project and (check := project.service.healthcheck) and check.argv:
                await _until_healthy(box, check)
        except BaseException:
            await box.close()
            raise
        return box

    async def _image(self, described: Description, spec: SandboxSpec) -> str | None:
        source, project = described.source, described.project
        image = await self.build(source) if source else project.service.image if project else spec.image
        if project and (lines := project.instructions(spec)):
            dockerfile = "\n".join([f"FROM {image}", *lines])
            return await image_of_text(AsyncioTransport(), dockerfile, f"the service of {project.title}")
        return image

    def _is_new(self, record: logging.LogRecord) -> bool:
        is_new = (text := record.getMessage()) not in self._said
        self._said.add(text)
        return is_new


def task_folder() -> Path:
    """That of the task whose sample is being set up. Inspect passes it to no provider, so this asks its caller."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__package__") == "inspect_ai._eval.task" and (found := frame.f_locals.get("task_dir")):
            return Path(found).absolute()
    return Path.cwd()


async def _built(source: Source) -> str:
    return await image_of_folder(
        AsyncioTransport(),
        source.folder,
        dockerfile=source.dockerfile,
        args=dict(source.args),
        target=source.target,
        skip=_INSPECT_LOG.fullmatch,
    )


async def _until_healthy(box: aio.Sandbox, check: Healthcheck) -> None:
    """It has as long as Docker would give it, and is asked more often."""
    give_up = time.monotonic() + check.start_period + (check.retries or 3) * (check.interval or 30)
    while True:
        is_last = time.monotonic() >= give_up
        if (result := await box.exec(check.argv, timeout=check.timeout or 30)).ok:
            return
        if is_last or result.outcome not in (Outcome.EXITED, Outcome.TIMED_OUT):
            said = result.reason or (result.stdout + result.stderr).strip()[-1000:] or "It printed nothing."
            raise Unavailable(f"The service's healthcheck fails with exit code {result.exit_code}: {said}")
        await asyncio.sleep(min(check.interval or _PROBE_SECONDS, _PROBE_SECONDS))
