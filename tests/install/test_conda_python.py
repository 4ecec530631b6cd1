"""conda's Python is built against old Linux headers, and lacks names that Debian's has."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.needs import need
from tests.support.site import Site
from tests.support.startup import at_startup, without

CHECKOUT = Path(__file__).parents[2]
# What conda-forge's 3.15 lacks of these modules, apart from constants that only these calls take.
LACKING = (
    *("os.pidfd_open", "os.P_PIDFD", "signal.pidfd_send_signal", "os.memfd_create", "os.copy_file_range"),
    *("os.RWF_NOWAIT", "fcntl.F_ADD_SEALS", "select.EPOLLEXCLUSIVE", "socket.TCP_NOTSENT_LOWAT"),
)


def test_no_source_uses_a_name_that_it_lacks():
    pattern = re.compile("|".join(map(re.escape, LACKING)))
    files = list(CHECKOUT.glob("[a-z]*/stockade*/**/*.py"))
    assert files
    assert [(file.name, name) for file in files for name in pattern.findall(file.read_text())] == []


@pytest.mark.slow
def test_both_fallbacks_and_stopping_work_without_them(tmp_path):
    need(shutil.which("bwrap"), "bubblewrap")
    variables = at_startup(tmp_path / "python", without(LACKING))
    with Site(tmp_path / "home", DOCKER_HOST=f"unix://{tmp_path}/none.sock", **variables) as site:
        for fallback in ("bubblewrap", "host"):
            result = site.run("sh", "-c", "echo $A; exit 3", env={"A": "b"}, fallback=fallback)
            assert (result.outcome, result.exit_code, result.stdout) == ("exited", 3, "b\n")
        site.cli("supervisor", "stop", check=True)
        assert site.supervisor() is None
