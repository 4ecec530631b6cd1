"""No event is too long for the supervisor to live through."""

import pytest

from stockade_supervisor.backends.docker.engine.lines import LONGEST, whole_lines


@pytest.mark.parametrize("size", [4099, 1 << 16, 1 << 24])
async def test_a_line_that_is_too_long_is_passed_over_and_its_neighbours_come(size):
    lines = [b"first", b"x" * (LONGEST + 1), b"y" * LONGEST, b"z" * 3 * LONGEST, b"last"]
    data = b"\n".join([*lines, b"cut off"])

    async def pieces():
        for start in range(0, len(data), size):
            yield data[start : start + size]

    assert [line async for line in whole_lines(pieces())] == lines[::2]
