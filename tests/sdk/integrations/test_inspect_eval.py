"""Real Inspect AI evaluations, with its mock model."""

import asyncio

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError
from inspect_ai.util._sandbox import self_check

from stockade import Sandbox, SandboxSpec, aio
from stockade.integrations.inspect_ai import StockadeEnvironment
from tests.support.deployments import remove_built_images
from tests.support.evaluations import assert_all_correct, calls, options, task_keys
from tests.support.site import eventually

pytestmark = pytest.mark.docker


def evaluate(tmp_path, samples, sandbox, **more):
    [log] = eval(Task(samples, sandbox=sandbox, **task_keys()), **options(tmp_path), **more)
    assert_all_correct(log)
    return log


def test_6_samples_3_at_a_time_leave_nothing(shared, tmp_path):
    commands = [calls("cat word"), calls(("python", {"code": "print(open('word').read())"}))]
    samples = [Sample(commands[n % 2], target=f"<{n}>", files={"word": f"<{n}>"}) for n in range(6)]
    assert len(evaluate(tmp_path, samples, "stockade", max_samples=3).samples) == 6
    alive = [0]
    for event in shared.events():
        alive.append(alive[-1] + {"sandbox.created": 1, "sandbox.removed": -1}.get(event["type"], 0))
    assert (len(shared.events("sandbox.created")), max(alive), alive[-1]) == (6, 3, 0)
    eventually(lambda: not any(map(shared.objects, ("container", "network", "volume"))))


@pytest.mark.socket_only
def test_a_spec_file_a_setup_script_and_a_refusal(shared, tmp_path):
    (tmp_path / "note").write_text("mounted")
    (tmp_path / "stockade.yaml").write_text("mounts: ['note:/opt/note']")
    samples = [
        Sample(calls("cat copy"), target="mounted", setup="#!/bin/sh\ncp /opt/note copy"),
        Sample(calls("git push"), target="git-push"),
    ]
    evaluate(tmp_path, samples, ("stockade", str(tmp_path / "stockade.yaml")))


def test_sandboxes_kept_for_a_look(shared, tmp_path):
    evaluate(tmp_path, [Sample(calls("whoami"), target="agent")], "stockade", sandbox_cleanup=False)
    with Sandbox.create() as unrelated:
        assert len(shared.call("GET", "sandboxes")) == 2
        asyncio.run(StockadeEnvironment.cli_cleanup(None))
        assert [row["name"] for row in shared.call("GET", "sandboxes")] == [unrelated.name]


async def test_a_models_mistake_is_a_result_and_a_lost_sandbox_is_not(shared):
    async with aio.Sandbox.create() as box:
        environment = StockadeEnvironment(box)
        assert not (await environment.exec(["echo", "a\0"])).success
        assert "Cannot enter" in (await environment.exec(["true"], cwd="absent")).stderr
        with pytest.raises(PermissionError, match=r"Read-only.*`profile: root`"):
            await environment.write_file("/usr/new", "text")
        assert box.name in (await environment.connection()).command
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])
    with pytest.raises(SandboxUnavailableError):
        await environment.read_file("a")


@pytest.mark.parametrize(("profile", "user"), [("strict", "agent"), ("root", "root")])
def test_the_four_standard_tools(shared, tmp_path, profile, user):
    def session(line):
        return "bash_session", {"action": "type_submit", "input": line}

    steps = calls(
        ("text_editor", {"command": "create", "path": "/data/job.py", "file_text": "print('wrong')"}),
        ("text_editor", {"command": "str_replace", "path": "/data/job.py", "old_str": "'wrong'", "new_str": "6 * 7"}),
        "python3 job.py >answer",
        ("python", {"code": "open('answer', 'a').write('!')"}),
        session("kept=$(tr -d '\\n' </data/answer)"),
        session('echo "<$kept $(whoami)>"'),
    )
    evaluate(tmp_path, [Sample(steps, target=f"<42! {user}>")], ("stockade", SandboxSpec(profile=profile)))


async def test_a_root_sandbox_whose_image_has_a_user(shared, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        "FROM stockade/agent\nRUN useradd -m tester\nUSER tester\nWORKDIR /home/tester"
    )
    try:
        async with aio.Sandbox.create(profile="root", build=tmp_path) as box:
            for check in (
                self_check.test_exec_as_user,
                self_check.test_read_file_not_allowed,
                self_check.test_write_text_file_without_permissions,
                self_check.test_cwd_unspecified,
            ):
                await check(StockadeEnvironment(box))
    finally:
        remove_built_images(shared)


async def test_users(shared):
    async with aio.Sandbox.create() as strict, aio.Sandbox.create(profile="root") as root:
        assert "--user nobody" in (await StockadeEnvironment(root).connection(user="nobody")).command
        assert (await StockadeEnvironment(strict).exec(["whoami"], user="agent")).stdout == "agent\n"
        with pytest.raises(PermissionError) as denied:
            await StockadeEnvironment(root).write_file("/etc/new", "text", user="nobody")
        assert "profile" not in str(denied.value)
        for box, user, message in ((strict, "root", "`profile: root`"), (root, "absent", "no user absent")):
            environment = StockadeEnvironment(box)
            for call in (
                environment.exec(["true"], user=user),
                environment.read_file("/etc/hosts", user=user),
                environment.write_file("/tmp/a", "", user=user),
                environment.connection(user=user),
            ):
                with pytest.raises(SandboxUserUnsupportedError, match=message):
                    await call
