"""Only a lock whose holder has ended may be broken."""

import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from stockade.errors import Conflict
from stockade_infra.stacks.locks import require_stale


def check(*holders):
    lines = [f"file:///l.json: created by me@{host} (pid {pid}) at 2026-01-01T00:00:00Z" for host, pid in holders]
    require_stale("\n".join(["the stack is currently locked", *lines]), "demo", Path("/stacks/de mo"), patience=0)


def test_a_lock_is_live_until_its_process_ends(tmp_path):
    here = socket.gethostname()
    (tmp_path / "pulumi").symlink_to(shutil.which("sh"))
    with subprocess.Popen([tmp_path / "pulumi"], stdin=subprocess.PIPE) as holder:
        with pytest.raises(Conflict, match=f"process {holder.pid}"):
            check((here, 2**22 + 1), (here, holder.pid))
        holder.communicate()
    check((here, holder.pid))


@pytest.mark.parametrize("holders", [[], [("elsewhere", 2**22 + 1)]])
def test_a_lock_that_cannot_be_judged_stays_and_the_way_out_is_given(holders):
    with pytest.raises(Conflict, match="pulumi cancel --cwd '/stacks/de mo' --stack demo"):
        check(*holders)
