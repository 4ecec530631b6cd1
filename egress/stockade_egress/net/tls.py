"""Verified TLS towards an upstream, on top of any stream."""

import asyncio
import ssl

from stockade_egress.contract import Reason
from stockade_egress.net.link import CHUNK, Stream
from stockade_egress.refusals import Refusal


class Trust:
    """The system's authorities, and the sandbox's extra one."""

    def __init__(self, extra_ca: str | None) -> None:
        # Authorities in the hashed folder are read as needed. Loading the whole bundle costs megabytes.
        self._context = ssl.create_default_context(capath=ssl.get_default_verify_paths().capath)
        self._context.set_alpn_protocols(["http/1.1"])
        if extra_ca:
            # Bundles often carry comments in other scripts, which the loader would refuse.
            self._context.load_verify_locations(cadata=extra_ca.encode("ascii", "ignore").decode())

    async def secure(self, plain: Stream, host: str) -> Stream:
        """Shake hands, or raise Refusal. The caller still has to close `plain`."""
        stream = _TlsStream(plain, self._context, host)
        try:
            await stream.shake_hands()
        except ssl.SSLCertVerificationError as error:
            message = (
                f"The certificate of {host} was refused ({error.verify_message}). "
                "If your own authority signed it, set egress.extra_ca."
            )
            raise Refusal(Reason.UPSTREAM_TLS, message, error.verify_message) from None
        except OSError:
            raise Refusal(Reason.UPSTREAM_TLS, f"{host} did not complete a TLS handshake.") from None
        return stream


class _TlsStream:
    """A Stream that is usable once `shake_hands` has returned."""

    def __init__(self, plain: Stream, context: ssl.SSLContext, host: str) -> None:
        self._plain = plain
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._flushing = asyncio.Lock()

    async def shake_hands(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._fill()
            else:
                return await self._flush()

    async def receive(self, size: int = CHUNK) -> bytes:
        while True:
            try:
                return self._tls.read(size)
            except ssl.SSLWantReadError:
                await self._fill()
            except (ssl.SSLZeroReturnError, ssl.SSLEOFError):
                # Many servers close without notice. HTTP's framing tells whether the reply was whole.
                return b""

    async def send(self, data: bytes) -> None:
        if data:
            self._tls.write(data)
            await self._flush()

    def end_sending(self) -> None:
        self._plain.end_sending()

    def is_quiet(self) -> bool:
        return not self._incoming.pending and not self._tls.pending() and self._plain.is_quiet()

    def close(self) -> None:
        self._plain.close()

    async def _fill(self) -> None:
        # Waiting behind a blocked sender could deadlock, and that sender flushes everything anyway.
        if not self._flushing.locked():
            await self._flush()
        if data := await self._plain.receive():
            self._incoming.write(data)
        else:
            self._incoming.write_eof()

    async def _flush(self) -> None:
        async with self._flushing:
            while data := self._outgoing.read():
                await self._plain.send(data)
