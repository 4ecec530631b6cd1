"""Loads the listener's certificate, and loads it again when its files change."""

import os
import ssl
from pathlib import Path

import structlog

from stockade.config import Listen
from stockade.errors import InvalidInput
from stockade.host.home import Home
from stockade_supervisor.records.store import Note, Records

log = structlog.get_logger()


class Certificate:
    """Making one raises InvalidInput. Later, files that do not load leave the last good ones in use."""

    def __init__(self, home: Home, listen: Listen, records: Records) -> None:
        self._config, self._records = home.config, records
        self._cert, self._key = (home.path / os.path.expanduser(name) for name in (listen.cert, listen.key))
        self._stamp = self._look()
        self._context = self._load()
        self._problem: str | None = None

    def context(self) -> ssl.SSLContext:
        """For a new connection. Those that are open keep theirs."""
        if (stamp := self._look()) != self._stamp:
            self._stamp = stamp
            try:
                self._context, self._problem = self._load(), None
            except InvalidInput as error:
                self._problem = f"The last good certificate is still served. {error}"
                log.warning("cannot load the certificate", error=str(error))
                self._records.report(None, Note("certificate.invalid", {"reason": self._problem}))
            else:
                self._records.report(None, Note("certificate.reloaded"))
        return self._context

    def problem(self) -> str | None:
        self.context()
        return self._problem

    def _look(self) -> list[object]:
        return [_stamp(file) for file in (self._cert, self._key)]

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.options |= ssl.OP_NO_RENEGOTIATION
        # A resumed session would outlast its certificate.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        for key, file in (("cert", self._cert), ("key", self._key)):
            if not (os.path.isfile(file) and os.access(file, os.R_OK)):
                raise self._mistake(f"listen.{key}: {file} is no file that the supervisor can read. Check the path.")
        try:
            context.load_cert_chain(self._cert, self._key, password=self._no_password)
        except OSError as error:
            reason = getattr(error, "reason", None)
            if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
                raise self._mistake(f"listen.key: {self._key} is not the key of {self._cert}. Name a pair.") from None
            raise self._mistake(
                f"listen: {self._cert} must hold a certificate and {self._key} its key, each as PEM text in ASCII, "
                f"whole, not indented, and with LF or CRLF line ends ({reason or 'one of them does not'})."
            ) from None
        return context

    def _no_password(self) -> bytes:
        """OpenSSL would ask at the terminal."""
        raise self._mistake(f"listen.key: {self._key} has a password. Take it off with `openssl pkey`.")

    def _mistake(self, message: str) -> InvalidInput:
        return InvalidInput(f"{self._config}: {message}")


def _stamp(file: Path) -> object:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
