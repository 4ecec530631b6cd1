"""Carries one HTTP request to an upstream and its reply back, streaming both at once."""

import asyncio

import h11

from stockade_egress.contract import Reason
from stockade_egress.proxy.connector import refused_by_proxy
from stockade_egress.proxy.masking import Mask
from stockade_egress.proxy.messages import Agent, Upstream, end_to_end
from stockade_egress.proxy.redirects import Redirects
from stockade_egress.refusals import Refusal


async def exchange(
    agent: Agent, upstream: Upstream, request: h11.Request, mask: Mask, redirects: Redirects | None, *, proxied: bool
) -> None:
    """It ends with the reply: an upstream may answer before it has read the whole request."""
    try:
        async with asyncio.TaskGroup() as group:
            upload = group.create_task(_upload(agent, upstream, request))
            await _download(agent, upstream, mask, redirects, proxied)
            upload.cancel()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


async def _upload(agent: Agent, upstream: Upstream, request: h11.Request) -> None:
    event: h11.Event = request
    while True:
        try:
            await upstream.send(event)
        except OSError:
            # Its reply, which says why it stopped reading, may still be on the way.
            return
        if isinstance(event, h11.EndOfMessage):
            return
        piece = await agent.next_piece()
        event = h11.EndOfMessage() if piece is None else h11.Data(piece)


async def _download(agent: Agent, upstream: Upstream, mask: Mask, redirects: Redirects | None, proxied: bool) -> None:
    failed = False
    while not isinstance(event := await upstream.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Data):
            # Errors are where upstreams quote a key. Other bodies are the user's data, and pass untouched.
            await agent.send(h11.Data(mask.piece(event.data)) if failed else event)
        elif isinstance(event, h11.Response | h11.InformationalResponse):
            if proxied and event.status_code == 407:
                raise refused_by_proxy(407)
            failed = event.status_code >= 300
            await _send_head(agent, event, mask, redirects)
            if event.status_code == 101:
                return
    if rest := mask.rest():
        await agent.send(h11.Data(rest))
    await agent.send(h11.EndOfMessage())


async def _send_head(
    agent: Agent, head: h11.Response | h11.InformationalResponse, mask: Mask, redirects: Redirects | None
) -> None:
    if head.status_code < 200 and agent.http.their_http_version == b"1.0":
        return
    headers = mask.headers(end_to_end(head))
    if redirects:
        headers = [
            (name, redirects.translate(head.status_code, value) if name.lower() == b"location" else value)
            for name, value in headers
        ]
    try:
        await agent.send(type(head)(status_code=head.status_code, reason=mask.text(head.reason), headers=headers))
    except h11.LocalProtocolError:
        raise Refusal(Reason.BAD_RESPONSE, "The upstream's reply does not fit the request.") from None
