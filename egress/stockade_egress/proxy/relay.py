"""Carries a visitor of a published port to the agent's server, or says why there is none to reach."""

import asyncio
import re
from contextlib import closing, suppress

from stockade_egress.audit.ledger import Ledger
from stockade_egress.contract import Reason, Target
from stockade_egress.limits import Limits
from stockade_egress.net.link import Link, Poller, dial, linger
from stockade_egress.net.tunnel import Pipes, join
from stockade_egress.proxy.session import Session
from stockade_egress.refusals import Refusal

_UNFINISHED_LINE = re.compile(rb"[ -~]*\r?")
_REQUEST_LINE = re.compile(rb"([A-Z-]+) [^ \r\n]+ HTTP/1\.[01]\r?\n")


class RelayServer:
    """Serves all published ports. Only a visit that finds no server is recorded."""

    def __init__(self, poller: Poller, pipes: Pipes, ledger: Ledger, limits: Limits) -> None:
        self._poller = poller
        self._pipes = pipes
        self._ledger = ledger
        self._limits = limits

    async def serve(self, session: Session, address: str, port: int) -> None:
        try:
            agent = await self._reach(address, port)
        except Refusal as failure:
            decision = self._ledger.draft(session.door.via, Target("", port))
            decision.allowed, decision.reason, decision.detail = True, failure.reason, str(failure)
            self._ledger.remind(decision)
            await self._explain(session.client, failure)
            return
        session.is_relayed = True
        with closing(agent):
            await join(session.client, agent, self._pipes)

    async def _reach(self, address: str, port: int) -> Link:
        try:
            async with asyncio.timeout(self._limits.dial_time):
                return await dial(self._poller, address, port)
        except ConnectionRefusedError:
            message = (
                f"Nothing in the sandbox accepts outside connections on port {port}. Its server is not running, "
                f"or listens only on localhost (127.0.0.1). Have it listen on 0.0.0.0:{port}."
            )
            raise Refusal(Reason.NOT_LISTENING, message) from None
        except OSError:
            message = (
                f"The sandbox did not answer on port {port}. Check that it runs, and that its server is not stuck."
            )
            raise Refusal(Reason.UNREACHABLE, message) from None

    async def _explain(self, visitor: Link, failure: Refusal) -> None:
        """Only an HTTP client is told. Any other would take the words for its own protocol."""
        seen = b""
        # The client of a server that speaks first never says anything.
        with suppress(TimeoutError):
            async with asyncio.timeout(self._limits.first_line_time):
                while len(seen) < self._limits.head_size and _UNFINISHED_LINE.fullmatch(seen):
                    if not (data := await visitor.receive(self._limits.head_size - len(seen))):
                        break
                    seen += data
        if request := _REQUEST_LINE.match(seen):
            await visitor.send(failure.reply(with_body=request[1] != b"HEAD"))
        await linger(visitor)
