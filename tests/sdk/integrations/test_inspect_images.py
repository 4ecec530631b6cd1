"""Inspect AI tasks with a Dockerfile or a Compose file, loaded from a folder that is not the current one."""

import pytest
from inspect_ai import eval
from inspect_ai.log import read_eval_log
from inspect_ai.util import ComposeConfig

from stockade import SandboxSpec
from stockade.errors import Unavailable
from stockade.integrations.inspect_ai import StockadeEnvironment
from tests.support.deployments import remove_built_images
from tests.support.evaluations import assert_all_correct, options
from tests.support.site import inspect

pytestmark = pytest.mark.docker

TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from stockade import SandboxSpec
from tests.support.evaluations import calls, task_keys

@task
def example():
    return Task([{samples}], sandbox={sandbox}, **task_keys())
"""
DOCKERFILE = 'FROM stockade/agent\nWORKDIR /app\nCOPY . .\nCMD ["false"]\n'
COMPOSE = """
services:
  box:
    x-default: true
    build: {context: image, dockerfile: box.Dockerfile, target: wanted, args: [BUILT]}
    entrypoint: [env, FROM_ENTRYPOINT=1]
    command: sh -c 'sleep 3; echo $$FROM_ENTRYPOINT >/tmp/ready; exec sleep infinity'
    healthcheck: {test: test -e /tmp/ready, retries: 60, interval: 2s}
    working_dir: /srv/my $$work
    user: nobody
    env_file: box.env
    environment: {WORD: "${SAMPLE_METADATA_WORD}"}
    shm_size: 32m
    x-stockade: {profile: root}
"""
STAGES = "FROM stockade/agent AS wanted\nARG BUILT\nENV BUILT=$BUILT\nFROM wanted\nENV BUILT=wrong\n"


@pytest.fixture(scope="module", autouse=True)
def _images_go(shared):
    yield
    remove_built_images(shared)


def run(folder, files, samples, written='"stockade"', **more):
    for name, text in {**files, "task.py": TASK.format(samples=samples, sandbox=written)}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    [log] = eval(f"{folder}/task.py@example", **options(folder), **more)
    return log


def builds(site):
    return site.home.log.read_text().count("building") if site.home.log.exists() else 0


def test_a_dockerfile_is_built_once_and_without_the_logs(shared, tmp_path):
    before, files = builds(shared), {"Dockerfile": DOCKERFILE, "word": "baked"}
    sample = 'Sample(calls("echo $(cat word) $(whoami) $PWD logs: $(ls logs)."), target="baked agent /app logs: .")'
    assert_all_correct(run(tmp_path, files, sample, epochs=2, max_samples=1))
    assert builds(shared) == before + 1


@pytest.mark.parametrize("in_file", [True, False])
def test_root_and_unattended_in_one_line(tmp_path, in_file):
    files = {"Dockerfile": "FROM stockade/agent\nENV IMAGE=right\n"}
    files |= {"stockade.yaml": "{profile: root, policy: unattended}"} if in_file else {}
    sandbox = '"stockade"' if in_file else '("stockade", SandboxSpec(profile="root", policy="unattended"))'
    sample = """Sample(calls('eval "$(cat /etc/job)"'), files={"/etc/job": "echo $IMAGE $UID"}, target="right 0")"""
    log = run(tmp_path, files, sample, sandbox)
    assert_all_correct(log)
    if not in_file:
        logged = read_eval_log(log.location, header_only=True).eval.sandbox.config
        assert logged == SandboxSpec(profile="root", policy="unattended")
        assert logged.model_fields_set == {"profile", "policy"}


def test_a_compose_file_of_a_docker_task(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("BUILT", "arg")
    files = {"envs/compose.yaml": COMPOSE, "envs/image/box.Dockerfile": STAGES, "envs/box.env": "FILED=file"}
    command = "echo $BUILT $FILED $WORD $(cat /tmp/ready; whoami; pwd; df -m --output=size /dev/shm | tail -1)"
    samples = (
        f"Sample(calls({command!r}), metadata={{'word': '{word}'}}, target='arg file {word} 1 nobody /srv/my $work 32')"
        for word in ("one", "two")
    )
    config = '("docker", "envs/compose.yaml")'
    assert_all_correct(run(tmp_path, files, ", ".join(samples), config, sandbox="stockade"))
    assert caplog.text.count("Docker would give") == 1


def test_a_samples_own_file_takes_the_tasks_profile(tmp_path):
    files = {"stockade.yaml": "profile: root", "a/Dockerfile": "FROM stockade/agent\nENV IMAGE=right\n"}
    sample = 'Sample(calls("echo $IMAGE $UID"), target="right 0", sandbox=("docker", "a/Dockerfile"))'
    assert_all_correct(run(tmp_path, files, sample))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"compose.yaml": "services: {default: {image: stockade/agent, privileged: true}}"}, "default.privileged"),
        ({"Dockerfile": "FROM stockade/agent\nCOPY absent /"}, "absent"),
        ({}, "profile: root"),
    ],
)
def test_what_cannot_work_is_never_scored(shared, tmp_path, files, message):
    log = run(tmp_path, files, 'Sample(calls("true"), files={"/etc/job": "text"})')
    assert (log.status, log.results.scores if log.results else []) == ("error", [])
    assert message in log.error.message
    assert shared.call("GET", "sandboxes") == []


async def test_a_compose_config_sets_the_limits():
    limits = {"deploy": {"resources": {"limits": {"memory": "300m", "cpus": 0.5}}}, "pids_limit": 77}
    config = ComposeConfig(services={"default": {"image": "stockade/agent", **limits}})
    environments = await StockadeEnvironment.sample_init("task", config, {})
    try:
        host = inspect((await environments["default"].connection()).container)["HostConfig"]
        cpus = host["NanoCpus"] / 1e9 or host["CpuQuota"] / host["CpuPeriod"]
        assert (host["Memory"], cpus, host["PidsLimit"]) == (300 << 20, 0.5, 77)
    finally:
        await StockadeEnvironment.sample_cleanup("task", config, environments, False)


async def test_a_service_that_stays_unhealthy_is_removed(shared):
    check = {"test": "echo not yet; false", "interval": "100ms", "retries": 2}
    config = ComposeConfig(services={"default": {"image": "stockade/agent", "healthcheck": check}})
    with pytest.raises(Unavailable, match=r"healthcheck fails.*not yet"):
        await StockadeEnvironment.sample_init("task", config, {})
    assert shared.call("GET", "sandboxes") == []
