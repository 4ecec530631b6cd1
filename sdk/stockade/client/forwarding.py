"""Listens on this machine's loopback, and carries each connection to a sandbox's port."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterable

import aiohttp

from stockade import errors
from stockade.client import remote, routes, tunnel
from stockade.client.asyncio_transport import AsyncioTransport
from stockade.client.connection import lost_contact
from stockade.host.home import Home

_CHECK_SECONDS = 5


async def forward(
    name: str, pairs: Iterable[tuple[int, int]], announce: Callable[[int, int], None], complain: Callable[[str], None]
) -> None:
    """Each pair is a local port and the sandbox's. It goes on until the sandbox or the token is gone, which raises."""
    transport = AsyncioTransport()
    await routes.get_sandbox(name).over(transport)

    async def visit(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 logs a connection whose task is cancelled as an error.
        with contextlib.closing(writer), contextlib.suppress(asyncio.CancelledError):
            try:
                async with _link(transport, name, port) as link:
                    await tunnel.carry(link, reader, writer)
            except errors.StockadeError as error:
                complain(str(error))

    with contextlib.ExitStack() as servers:
        for local, port in pairs:
            try:
                server = await asyncio.start_server(functools.partial(visit, port), "127.0.0.1", local)
            except OSError as error:
                raise errors.Conflict(f"Cannot listen on port {local} here. Name another, or 0.") from error
            servers.callback(server.close)
            announce(server.sockets[0].getsockname()[1], port)
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with contextlib.suppress(errors.Unavailable, errors.NoCapacity):
                await routes.get_sandbox(name).over(transport)


@contextlib.asynccontextmanager
async def _link(transport: AsyncioTransport, name: str, port: int) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    call = routes.forward(name, port)
    async with contextlib.AsyncExitStack() as stack:
        try:
            session = await stack.enter_async_context(_session(transport.home, stack))
            link = await stack.enter_async_context(session.ws_connect(call.path, max_msg_size=tunnel.LARGEST_MESSAGE))
        except (aiohttp.ClientError, OSError) as error:
            # aiohttp does not keep the words of a refusal.
            with contextlib.suppress(errors.InvalidInput):
                await call.over(transport)
            raise lost_contact(transport.home) from error
        yield link


def _session(home: Home, stack: contextlib.AsyncExitStack) -> aiohttp.ClientSession:
    if named := home.remote:
        connector = aiohttp.TCPConnector(ssl=remote.tls_context(named))
        return aiohttp.ClientSession(named.url, connector=connector, headers=remote.headers(named))
    local = aiohttp.UnixConnector(stack.enter_context(home.socket_address()))
    return aiohttp.ClientSession("http://stockade", connector=local)
