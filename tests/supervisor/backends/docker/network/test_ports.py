"""Choosing ports."""

import subprocess
import sys

FORKED = """
import os, types
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.backends.docker.network.ports import choose_ports

for _ in range(4):
    if not os.fork():
        records = types.SimpleNamespace(all=list, get=lambda _: None)
        spec = choose_ports(records, "a", SandboxSpec(ports=["0:80", "0:81"]))
        print(*(port.host for port in spec.ports), flush=True)
        os._exit(0)
    os.wait()
"""


def test_ports_differ_within_a_sandbox_and_between_supervisors_that_were_forked_from_one_process():
    output = subprocess.check_output([sys.executable, "-c", FORKED], text=True)
    pairs = [tuple(line.split()) for line in output.splitlines()]
    assert [len(set(pair)) for pair in pairs] == [2] * 4
    assert len(set(pairs)) > 1
