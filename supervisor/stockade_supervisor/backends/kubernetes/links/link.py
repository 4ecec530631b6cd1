"""One connection to a pod's steward, over which any number of requests are under way at once.

The steward faces the agent, so its answers are trusted no more than a request.
"""

import asyncio
import contextlib
import itertools
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ValidationError

from stockade.client.wire import Frame
from stockade.errors import Conflict, Unavailable
from stockade_egress.pod import wire
from stockade_supervisor.backends.kubernetes.api.client import Api
from stockade_supervisor.backends.kubernetes.api.refusals import one_line
from stockade_supervisor.backends.kubernetes.api.streams import ExecStream
from stockade_supervisor.backends.kubernetes.pods.rendering import PROGRAM
from stockade_supervisor.backends.kubernetes.pods.seen import GATE
from stockade_supervisor.tasks import cancel

A = TypeVar("A", bound=BaseModel)
ANSWER_SECONDS = 30.0
_CLOSING_SECONDS = 1.0


class Broken(Unavailable):
    """The link has ended, or the steward does not answer as it should."""


class AgentEnded(Conflict):
    """The agent's container takes no more work."""


class Done(BaseModel):
    """The answer to a request that has none."""


class Link:
    """Each request raises Broken or AgentEnded."""

    def __init__(self, stream: ExecStream, pod: str) -> None:
        self._stream, self._pod = stream, pod
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[wire.Message]] = {}
        self._sending = asyncio.Lock()
        self._why = "the connection was lost"
        self._reading = asyncio.create_task(self._read(), name=f"link to {pod}")

    @classmethod
    async def open(cls, api: Api, pod: str) -> Self:
        return cls(await api.exec(pod, GATE, [*PROGRAM, "link"]), pod)

    @property
    def is_open(self) -> bool:
        return not self._reading.done()

    def abort(self) -> None:
        """Fail all requests at once. `close` must still follow."""
        self._reading.cancel()

    async def close(self) -> None:
        await cancel(self._reading)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._stream.close(), _CLOSING_SECONDS)

    async def tell(self, op: str, data: bytes = b"", **fields: Any) -> None:
        await self.ask(Done, op, data, **fields)

    async def put(self, place: str, name: str, text: str) -> None:
        """`place` is `control`, `secrets`, or `shared` for what the agent may read."""
        await self.tell("put", text.encode(errors="surrogateescape"), place=place, name=name)

    async def ask(
        self, kind: type[A], op: str, data: bytes = b"", *, seconds: float | None = ANSWER_SECONDS, **fields: Any
    ) -> tuple[A, bytes]:
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        request = wire.pack(fields | {"id": number, "op": op}, data)
        try:
            async with asyncio.timeout(seconds):
                async with self._sending:
                    if not (self.is_open and await self._stream.write(request)):
                        raise self._broken(self._why)
                told, payload = await answer
            if error := told.get("error"):
                raise AgentEnded("The agent is not running.") if error == "ended" else self._broken(one_line(error))
            return kind.model_validate(told), payload
        except TimeoutError:
            raise self._broken("no answer") from None
        except ValidationError:
            raise self._broken("its answer makes no sense") from None
        finally:
            if self._waiting.pop(number).done() and not answer.cancelled():
                answer.exception()

    async def _read(self) -> None:
        unpacker = wire.Unpacker()
        try:
            while piece := await self._stream.read():
                if piece[0] is Frame.STDERR:
                    self._why = one_line(piece[1].decode(errors="replace"))
                for message in unpacker.feed(piece[1]) if piece[0] is Frame.STDOUT else ():
                    if (answer := self._waiting.get(message[0]["id"])) and not answer.done():
                        answer.set_result(message)
            if isinstance(outcome := self._stream.outcome(), str):
                self._why = one_line(outcome)
        except (ValueError, LookupError, TypeError, RecursionError):
            self._why = "its answer makes no sense"
        finally:
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_exception(self._broken(self._why))

    def _broken(self, why: str) -> Broken:
        return Broken(f"No contact with the pod {self._pod} ({why}). Check its node and the cluster's API server.")
