"""A copy of a home can be read, and changes nothing that the original serves."""

import contextlib
import json
import shutil
import sqlite3
import subprocess
import time

import pytest

from stockade.errors import Refused
from tests.support.boxes import GATED, declared, on_demand
from tests.support.site import Site

pytestmark = pytest.mark.docker


class Copy(Site):
    def __exit__(self, *_):
        """The objects under its id are the original's."""
        self.stop()
        self._patch.stop()
        assert "Traceback" not in self.home.log.read_text()


@pytest.fixture(scope="module")
def boxes(shared):
    made = on_demand(shared, **GATED), declared(shared)
    for box in made:
        box.sh("echo kept > /data/note")
    return made


def copied(site, folder, kind):
    if kind == "folder":
        subprocess.run(["cp", "-a", site.home.path, folder], check=True)
    folder.mkdir(exist_ok=True)
    shutil.copy(site.home.path / "id", folder)
    if kind in ("journal", "journal of 0.1.0"):
        with contextlib.closing(sqlite3.connect(site.save_journal(folder / "journal.db"))) as database, database:
            database.execute(
                f"UPDATE documents SET body = json_set(body, '$.deadline', {time.time()}) WHERE kind = 'sandbox'"
            )
            if kind != "journal":
                database.execute("DELETE FROM documents WHERE kind = 'home' AND name = 'path'")
    return folder


@pytest.mark.parametrize("kind", ["journal", "journal of 0.1.0", "folder", "id"])
def test_a_copy_is_read_only_also_while_the_original_has_no_supervisor(shared, boxes, tmp_path, kind):
    lives, events = [box.life for box in boxes], shared.events()
    shared.stop()
    with Copy(copied(shared, tmp_path / "copy", kind)) as copy:
        listed = copy.cli("events", "--json", check=True).stdout.splitlines()
        assert list(map(json.loads, listed)) == ([] if kind == "id" else events)
        assert f"is a copy of the home {shared.home.path}" in copy.cli("ls", check=True).stderr
        for command in (("down", boxes[1].name, "--purge"), ("monitoring", "down", "--purge")):
            done = copy.cli(*command)
            assert (done.returncode, "can only be read" in done.stderr) == (1, True), done.stderr
        for request in (
            lambda: copy.run("true"),
            copy.create,
            lambda: copy.call("POST", f"sandboxes/{boxes[0].name}/stop"),
        ):
            with pytest.raises(Refused, match="can only be read"):
                request()
        # The original starts beside it, and is not taken for the copy.
        assert shared.call("GET", "status")["read_only"] is False
    assert [box.life for box in boxes] == lives
    assert shared.events() == events
    assert [box.sh("cat note") for box in boxes] == ["kept", "kept"]


def test_a_bare_id_does_not_take_over_from_a_supervisor_without_sandboxes(site, tmp_path):
    site.call("GET", "status")
    with Copy(copied(site, tmp_path / "copy", "id")) as copy, pytest.raises(Refused, match="Another supervisor"):
        copy.run("true")
