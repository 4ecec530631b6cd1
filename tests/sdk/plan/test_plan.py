"""What a plan makes of an image and a spec, as tables. That Docker agrees is tested in tests/system."""

import re

import pytest

from stockade import InvalidInput, SandboxSpec
from stockade.plan import Claim, Contents, Image, plan
from stockade.spec.units import MIB, parse_size

CLAIM = Claim("box", "sdk", "home", "/folder", "/secrets", "/quota", "10.213.0.0/29", "10.213.0.8/29")
HOME = "/home/agent"


def planned(spec=(), sizes=(), shell=True, **image):
    contents = Contents("0:0", HOME, dict(sizes), has_shell=shell)
    agent = Image("id", "agent", **{"command": ("server",), **image}, contents=contents)
    return plan(SandboxSpec(**dict(spec)), CLAIM, Image("g", "gate"), agent, {})


def in_memory(made):
    options = [*made.agent.tmpfs.values(), *(volume.options.get("o", "size=0") for volume in made.folders.values())]
    return made.agent.shm + sum(int(re.search(r"size=(\d+)", each)[1]) for each in options)


@pytest.mark.parametrize(
    ("spec", "entrypoint", "command", "runs", "waits"),
    [
        ({}, "", "python3", "/bin/sh", True),
        ({}, "", "/usr/local/bin/python3.12 -i", "/bin/sh", True),
        ({}, "", "/bin/sh -c node", "/bin/sh", True),
        ({}, "", "bash -l", "/bin/sh", True),
        ({}, "", "", "/bin/sh", True),
        ({}, "", "conda run bash", "conda run bash", True),
        ({}, "entry.sh", "node", "entry.sh node", True),
        ({}, "irb", "", "irb", True),
        ({}, "", "python3 app.py", "python3 app.py", False),
        ({}, "", "python3 -m http.server", "python3 -m http.server", False),
        ({}, "", "./start.sh", "./start.sh", False),
        ({"command": ["serve"]}, "entry.sh", "node", "entry.sh serve", False),
        ({"entrypoint": ["other"]}, "entry.sh", "serve", "other", False),
        ({"entrypoint": []}, "entry.sh", "serve", "serve", False),
    ],
)
def test_the_program(spec, entrypoint, command, runs, waits):
    agent = planned(spec, entrypoint=tuple(entrypoint.split()), command=tuple(command.split())).agent
    assert (" ".join((*agent.entrypoint, *agent.command)), agent.open_stdin) == (runs, waits)


def test_without_a_shell_the_repl_itself_waits():
    assert planned(shell=False, command=("python3",)).agent.command == ("python3",)
    with pytest.raises(InvalidInput, match="`command`"):
        planned(shell=False, command=())


@pytest.mark.parametrize(
    ("image", "spec", "folders"),
    [
        ({"workdir": "/"}, {}, []),
        ({"workdir": "/app"}, {}, ["/app"]),
        ({"workdir": "/home/agent/src"}, {}, []),
        ({"workdir": "/data/src", "volumes": ("/data", "/data/db")}, {}, ["/data/db"]),
        ({"workdir": "/tmp", "volumes": ("/var/tmp", "/sys/fs/cgroup", "/dev/shm")}, {}, []),
        ({"workdir": "/tmp", "sizes": {"/tmp": 4096}}, {}, ["/tmp"]),
        ({"workdir": "/app/src", "volumes": ("/app",)}, {"mounts": ["/host:/app"]}, []),
        ({"workdir": "/app"}, {"mounts": ["/host:/app/skills"]}, ["/app"]),
    ],
)
def test_the_folders_on_disk(image, spec, folders):
    made = planned(spec, **image)
    assert sorted(made.folders) == sorted([HOME, *folders])
    targets = [*made.agent.tmpfs, *(mount.target for mount in made.agent.mounts)]
    assert len(targets) == len(set(targets))
    assert set(image.get("volumes", ())) <= {*targets, "/dev/shm"}, "Docker would make a volume without a limit"


@pytest.mark.parametrize("memory", ["64m", "256m", "1g", "16g"])
@pytest.mark.parametrize("disk", [None, "1g"])
@pytest.mark.parametrize("held", [0, MIB, 100 * MIB, 1000 * MIB])
def test_the_folders_in_memory_leave_room_for_a_command(memory, disk, held):
    made = planned({"limits": {"memory": memory, "disk": disk}}, {"/app": held}, workdir="/app", volumes=("/srv",))
    assert in_memory(made) <= parse_size(memory) * 7 // 8
    assert all(bool(volume.options) == bool(disk) for volume in made.folders.values())
    assert bool(made.notices) == ("/app" not in {*made.folders, *made.agent.tmpfs})


def test_variables_that_the_image_or_the_spec_sets_are_kept():
    spec = {"limits": {"cpus": 1.5}, "env": {"GOMAXPROCS": "9", "NO_PROXY": "db.test", "http_proxy": "elsewhere"}}
    env = planned(spec, env=("MKL_NUM_THREADS=7", "JAVA_TOOL_OPTIONS=-Xmx1g", "PATH=/venv/bin")).agent.env
    assert (env["OMP_NUM_THREADS"], env["GOMAXPROCS"], "MKL_NUM_THREADS" in env) == ("2", "9", False)
    assert (env["http_proxy"], env["PATH"]) == ("http://10.213.0.2:3128", f"/venv/bin:{HOME}/.local/bin")
    assert env["no_proxy"].endswith(",db.test") and env["JAVA_TOOL_OPTIONS"].endswith(" -Xmx1g")
