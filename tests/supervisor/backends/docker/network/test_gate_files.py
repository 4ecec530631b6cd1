"""The deadline that a gate has, as a supervisor reads it back."""

from types import SimpleNamespace

import pytest

from stockade_supervisor.backends.docker.network.gate import FolderGate

NOON = 1_800_000_000


@pytest.mark.parametrize(
    ("written", "known", "latest"),
    [(0.0686, 0.0686, 0.0686), (0.0684, 0.0684, 0.0684), (60, 0.0686, 60), (0.5, 60, 60), (None, 60, 60)],
)
async def test_only_a_later_deadline_replaces_the_known_one(tmp_path, written, known, latest):
    gate = FolderGate(SimpleNamespace(folder=tmp_path), vault=None, log=None, own_subnets="")
    (tmp_path / "control").mkdir()
    if written:
        await gate.set_deadline(NOON + written)
    assert gate.latest_deadline(NOON + known) == NOON + latest
