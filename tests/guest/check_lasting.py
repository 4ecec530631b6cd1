"""Work that lasts, where systemd ends a unit's processes and cgroup v2 does the freezing."""

import pytest

from tests.guest.lasting import check_lasting_job


@pytest.mark.parametrize("ending", ["restart", "kill --signal KILL --kill-whom main"])
def test_a_background_process_outlives_the_units_supervisor(root, strict, ending):
    process = root.sh("stockade exec strict -d -- sh -c 'echo before; cat'")
    root.sh(f"systemctl {ending} stockade")
    root.until("stockade supervisor status --json | grep -qw $(systemctl show -P MainPID stockade)")
    root.sh(f"stockade write strict {process} --close", "after")
    assert root.sh(f"stockade logs strict --process {process} -f") == "before\nafter"


@pytest.mark.parametrize("profile", ["strict", "root"])
def test_a_job_with_sessions_forks_and_review(root, profile):
    check_lasting_job(root, profile)
