"""The example that forks five attempts at a real project, run as its README says, with a mock of PyPI."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mirrors import DOWNLOADS, PYPI

pytestmark = pytest.mark.docker

EXAMPLE = Path(__file__).parents[2] / "examples/best-of-five/attempts.py"


def test_the_winner_is_shown_and_applied(site, lab, index, authority, tmp_path):
    def git(*words):
        return subprocess.check_output(["git", "-c", "safe.directory=*", "-C", project, *words], text=True)

    subprocess.run(["tar", "-xzf", DOWNLOADS / "tinycss2-1.4.0.tar.gz", "-C", tmp_path], check=True)
    project = tmp_path / "tinycss2-1.4.0"
    git("init", "-q"), git("add", "-A")
    (tmp_path / "mirror.pem").write_text(authority.pem)
    pip = {"PIP_INDEX_URL": "https://pypi.test/simple", "PIP_CERT": "/opt/mirror.pem"}
    spec = {"egress": lab.egress(PYPI), "env": pip, "mounts": [f"{tmp_path}/mirror.pem:/opt/mirror.pem"]}
    (tmp_path / "spec.yaml").write_text(json.dumps(spec))

    done = subprocess.run([sys.executable, EXAMPLE, project, tmp_path / "spec.yaml"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    verdicts = [line.rpartition(": ")[2] for line in done.stdout.splitlines()[:5]]
    assert verdicts == ["fails", "fails", "fails", "passes", "fails"]
    winner = "+    return serialize(parse_component_value_list(css, skip_comments=True))\n"
    assert winner in done.stdout and winner in git("diff")
    assert git("ls-files", "--modified", "--others").split() == ["tests/test_minify.py", "tinycss2/__init__.py"]

    assert [request.target for request in index.requests].count("/files/pytest-8.3.5-py3-none-any.whl") == 1
    tested = {event["sandbox"] for event in site.events("run.finished") if event["argv"][0] == "pytest"}
    assert len(tested) == 5 and site.objects("volume") == []
