"""A record's row keeps its released shape, whatever its placement."""

import contextlib
import json
import shutil

import pytest

from stockade_supervisor.backends.docker.sandboxes.placement import Placed, placement_of, read_record
from stockade_supervisor.journal import Journal
from stockade_supervisor.records.record import Record
from tests.compatibility.release import RELEASES


@pytest.fixture
def released(tmp_path):
    shutil.copy(RELEASES / "0.1.0/home/journal.db", tmp_path)
    with contextlib.closing(Journal(tmp_path / "journal.db")) as journal:
        (row,) = journal.documents("sandbox").values()
    return row


def test_a_released_row_is_a_docker_placement_and_is_written_back_alike(released):
    record = read_record(released)
    assert (record.backend, Placed.of(record).agent_id) == ("docker", released["agent_id"])
    written = json.loads(json.dumps(record.to_json()))
    assert {key: written[key] for key in released if key != "admitted"} | {"admitted": released["admitted"]} == released


def test_a_new_row_has_every_released_key(released):
    claim = Placed.of(read_record(released)).claim
    row = Record(claim.name, claim.owner, "docker", placement_of(claim)).to_json()
    assert row.keys() - released.keys() == {"timer_id", "changed_at"}
    assert (released.keys() - row.keys(), row["claim"]) == (set(), released["claim"])


def test_another_backend_is_named_in_its_row():
    record = Record("box", "me", "other", {"claim": {}, "pod": "box-0"})
    assert Record.from_json(record.to_json()) == record


@pytest.mark.parametrize("damage", [{"claim": {"name": "box", "owner": "me"}}, {"unheard_of": 1}])
def test_a_damaged_placement_is_noticed_as_it_is_read(released, damage):
    with pytest.raises(TypeError):
        read_record(released | damage)
