"""Builds Stockade's images ahead of their first use, without a supervisor."""

import asyncio
import sys

from stockade.errors import EngineUnavailable, StockadeError
from stockade.host.engine_address import engine_url
from stockade_supervisor.backends.docker.engine import Engine
from stockade_supervisor.backends.docker.images import Library


async def _prepare() -> None:
    engine = Engine(engine_url())
    try:
        await Library(engine).prepare(print)
    finally:
        await engine.close()


if __name__ == "__main__":
    try:
        asyncio.run(_prepare())
    except EngineUnavailable as error:
        print(f"{error} No images were built; without Docker only `stockade run` works, in bubblewrap.")
    except StockadeError as error:
        sys.exit(str(error))
