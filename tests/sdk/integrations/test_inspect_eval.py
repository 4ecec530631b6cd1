"""Real Inspect AI evaluations, with its mock model."""

import asyncio

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python
from inspect_ai.util import SandboxUnavailableError

from stockade import Sandbox, aio
from stockade.integrations.inspect_ai import StockadeEnvironment
from tests.support.site import eventually

pytestmark = pytest.mark.docker


def evaluate(tmp_path, samples, sandbox, **options):
    """A sample's input is `TOOL ARGUMENT`, and its answer is what the tool said."""

    def model(messages, *_):
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm", messages[-1].text)
        else:
            tool, argument = messages[-1].text.split(" ", 1)
            output = ModelOutput.for_tool_call("mockllm", tool, {"command" if tool == "bash" else "code": argument})
        # Otherwise Inspect downloads a tokenizer.
        output.usage = ModelUsage()
        return output

    task = Task(samples, solver=[use_tools(bash(), python()), generate()], scorer=includes(), sandbox=sandbox)
    mock = get_model("mockllm/model", custom_outputs=model, memoize=False)
    [log] = eval(task, model=mock, log_dir=str(tmp_path / "logs"), display="none", **options)
    assert log.status == "success", log.error
    assert [s.output.completion for s in log.samples if s.scores["includes"].value != "C"] == []
    return log


def test_30_samples_10_at_a_time_leave_nothing(shared, tmp_path):
    commands = ["bash cat word", "python print(open('word').read())"]
    samples = [Sample(commands[n % 2], target=f"<{n}>", files={"word": f"<{n}>"}) for n in range(30)]
    assert len(evaluate(tmp_path, samples, "stockade", max_samples=10).samples) == 30
    alive = [0]
    for event in shared.events():
        alive.append(alive[-1] + {"sandbox.created": 1, "sandbox.removed": -1}.get(event["type"], 0))
    assert (len(shared.events("sandbox.created")), max(alive), alive[-1]) == (30, 10, 0)
    eventually(lambda: not any(map(shared.objects, ("container", "network", "volume"))))


def test_a_spec_file_a_setup_script_and_a_refusal(shared, tmp_path):
    (tmp_path / "note").write_text("mounted")
    (tmp_path / "stockade.yaml").write_text("mounts: ['note:/opt/note']")
    samples = [
        Sample("bash cat copy", target="mounted", setup="#!/bin/sh\ncp /opt/note copy"),
        Sample("bash git push", target="git-push"),
    ]
    evaluate(tmp_path, samples, ("stockade", str(tmp_path / "stockade.yaml")))


def test_sandboxes_kept_for_a_look(shared, tmp_path):
    evaluate(tmp_path, [Sample("bash whoami", target="agent")], "stockade", sandbox_cleanup=False)
    with Sandbox.create() as unrelated:
        assert len(shared.call("GET", "sandboxes")) == 2
        asyncio.run(StockadeEnvironment.cli_cleanup(None))
        assert [row["name"] for row in shared.call("GET", "sandboxes")] == [unrelated.name]


async def test_a_models_mistake_is_a_result_and_a_lost_sandbox_is_not(shared):
    async with aio.Sandbox.create() as box:
        environment = StockadeEnvironment(box)
        assert not (await environment.exec(["echo", "a\0"])).success
        assert "Cannot enter" in (await environment.exec(["true"], cwd="absent")).stderr
        with pytest.raises(PermissionError):
            await environment.write_file("/usr/new", "text")
        assert box.name in (await environment.connection()).command
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])
    with pytest.raises(SandboxUnavailableError):
        await environment.read_file("a")
