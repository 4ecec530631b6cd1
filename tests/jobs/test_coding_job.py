"""A coding agent's whole job on a real project, tinycss2, with the default image, profile and policy."""

import re

import pytest

from stockade import Sandbox
from tests.jobs.harness import PATIENCE
from tests.support.mirrors import PYPI

pytestmark = pytest.mark.docker

PIP_SETTINGS = {"PIP_INDEX_URL": "https://pypi.test/simple", "PIP_CERT": "/data/mirror.pem"}
NEW_TEST = """\
import tinycss2


def test_minify():
    assert tinycss2.minify('a:/* why */b') == 'a:b'
"""
EDIT = """\
cat >>tinycss2/__init__.py <<'EOF'


def minify(css):
    return serialize(parse_component_value_list(css, skip_comments=True))
EOF
"""


def test_install_test_edit_commit_and_resume(shared, lab, index, authority):
    def sh(script, code=0, flags="-c"):
        result = box.exec(["bash", flags, script], cwd=folder, timeout=PATIENCE)
        assert result.exit_code == code, (result.reason, result.stdout[-2000:], result.stderr[-2000:])
        return result.stdout.strip()

    def counts(report):
        return {word: int(number) for number, word in re.findall(r"(\d+) (passed|failed)", report.splitlines()[-1])}

    with Sandbox.create(egress=lab.egress(PYPI), env=PIP_SETTINGS) as box:
        box.write_file("mirror.pem", authority.pem)
        folder = "/data"
        sh("curl -fsS --cacert mirror.pem https://pypi.test/files/tinycss2-1.4.0.tar.gz | tar -xz")
        folder = "/data/tinycss2-1.4.0"
        sh("echo __pycache__ >.gitignore && git init -q && git add -A && git commit -qm 'Import the release'")

        sh("pytest", code=127)
        sh("pip install -e . pytest")
        assert sh("python -c 'import webencodings; print(webencodings.__file__)'").startswith("/home/agent/")
        assert counts(sh("pytest -q"))["passed"] > 1000

        box.write_file(f"{folder}/tests/test_minify.py", NEW_TEST)
        assert counts(sh("pytest -q tests/test_minify.py", code=1, flags="-lc")) == {"failed": 1}
        sh(EDIT)
        sh("git add -A && git commit -m 'Add minify'")

        box.stop()
        index.requests.clear()
        box.start()
        assert counts(sh("pytest tests/test_minify.py", flags="-lc")) == {"passed": 1}
        assert sh("git status --porcelain") == ""
        assert sh("git show --name-only --format=%s").splitlines() == [
            "Add minify",
            "",
            "tests/test_minify.py",
            "tinycss2/__init__.py",
        ]
        assert not index.requests
        assert {event["host"] for event in shared.events("egress.allowed", sandbox=box.name)} == {"pypi.test"}
