"""A mock model for Inspect AI, which makes the tool calls that a sample lists, and answers with the last output."""

import json

from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, bash_session, python, text_editor


def calls(*steps):
    """A sample's input. A step is a command for `bash`, or a tool's name and its arguments."""
    return json.dumps([("bash", {"command": step}) if isinstance(step, str) else step for step in steps])


def task_keys():
    tools = use_tools(bash(), python(), text_editor(), bash_session(wait_for_output=10))
    return {"solver": [tools, generate()], "scorer": includes()}


def options(folder):
    model = get_model("mockllm/model", custom_outputs=_reply, memoize=False)
    return {"model": model, "log_dir": str(folder / "logs"), "display": "none"}


def assert_all_correct(log):
    assert log.status == "success", log.error.traceback
    assert [
        message.error for sample in log.samples for message in sample.messages if getattr(message, "error", 0)
    ] == []
    assert [s.output.completion for s in log.samples if s.scores["includes"].value != "C"] == []


def _reply(messages, *_):
    left = json.loads(messages[0].text)[sum(message.role == "tool" for message in messages) :]
    if left:
        output = ModelOutput.for_tool_call("mockllm", *left[0])
    else:
        output = ModelOutput.from_content("mockllm", messages[-1].text)
    # Otherwise Inspect downloads a tokenizer.
    output.usage = ModelUsage()
    return output
