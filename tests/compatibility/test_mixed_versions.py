"""Commands pass between the client of one release and the supervisor of another. No engine is needed for that."""

import json

import pytest

import stockade
from tests.support.release import Release

pytestmark = pytest.mark.slow
RUN = "import json, stockade; print(json.dumps(stockade.run(['cat'], stdin='in', fallback='host').to_json()))"


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"), "unused")


def test_an_older_client(release, engineless):
    engineless.call("GET", "status")
    result = json.loads(release.python("-c", RUN))
    assert (result["outcome"], result["stdout"], result["sandboxed"]) == ("exited", "in", False)


def test_an_older_supervisor(release, engineless, capsys):
    release.python("-c", RUN)
    assert str(release.folder) in engineless.supervisor().environ()["PYTHONPATH"]
    assert engineless.cli("run", "-i", "--fallback", "host", "cat", input="in").stdout == "in"
    result = stockade.run(["sh", "-c", "echo began; sleep 3"], fallback="host", on_stdout=lambda _: engineless.kill())
    assert (result.outcome, result.sandboxed) == ("error", False)
    assert "UNSANDBOXED" in capsys.readouterr().err
