"""One JSON object a line on stderr, from Stockade and from its libraries alike."""

import contextlib
import logging
import os
import sys
from pathlib import Path

import structlog
from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

LONGEST_LOG = 10 << 20


def configure() -> None:
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared)
    )
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("stockade_supervisor").setLevel(logging.INFO)
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
    # A full disk must not turn a log line into a traceback.
    logging.raiseExceptions = False


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a traceback for a request that is not valid HTTP, though its sender has been told."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | RequestPayloadError))


def rotate(log: Path) -> None:
    """For a supervisor whose stderr is the home's log file. One older file is kept."""
    with contextlib.suppress(OSError):
        if os.path.samestat(os.fstat(2), log.stat()) and log.stat().st_size > LONGEST_LOG:
            log.replace(log.with_suffix(".log.1"))
            with log.open("ab") as fresh:
                os.dup2(fresh.fileno(), 2)
