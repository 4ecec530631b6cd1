"""Tries several candidate solutions at once, each in a sandbox of its own."""

import asyncio

from stockade import aio

CANDIDATES = {"minus": "def add(a, b): return a - b", "plus": "def add(a, b): return a + b"}
TEST = "from solution import add; assert add(2, 3) == 5"


async def passes(source: str) -> bool:
    async with aio.Sandbox.create(ttl="5m", limits={"memory": "256m"}) as box:
        await box.write_file("solution.py", source)
        return (await box.exec(["python3", "-c", TEST], timeout=30)).ok


async def main() -> None:
    verdicts = await asyncio.gather(*map(passes, CANDIDATES.values()))
    for name, passed in zip(CANDIDATES, verdicts, strict=True):
        print(name, "passes" if passed else "fails")


asyncio.run(main())
