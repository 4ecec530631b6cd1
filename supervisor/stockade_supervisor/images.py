"""Builds Stockade's images ahead of their first use, without a supervisor."""

import asyncio
import sys

from stockade.errors import EngineUnavailable, StockadeError
from stockade_supervisor.daemon.wiring import prepare_images

if __name__ == "__main__":
    try:
        asyncio.run(prepare_images(print))
    except EngineUnavailable as error:
        print(f"{error} No images were built; without Docker only `stockade run` works, in bubblewrap.")
    except StockadeError as error:
        sys.exit(str(error))
