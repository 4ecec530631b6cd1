"""Dating a memory kill by Docker's events, which come later than the death that they explain."""

import pytest

from stockade_supervisor.backends.docker.execs.memory_kills import MemoryKills


class LateEngine:
    """It knows of the kill only after so many questions."""

    def __init__(self, killed_at, questions):
        self._killed_at, self._questions = killed_at, questions

    async def changes(self, since, *_):
        self._questions -= 1
        if self._questions < 0 and since <= self._killed_at:
            yield "oom"


@pytest.mark.parametrize("questions", [0, 1, 2])
async def test_a_kill_at_the_end_is_never_long_past_whenever_docker_hears_of_it(questions):
    assert not await MemoryKills(LateEngine(100, questions)).long_before("agent", began=90, ended=100)


async def test_an_early_kill_is():
    assert await MemoryKills(LateEngine(91, 0)).long_before("agent", began=90, ended=100)
