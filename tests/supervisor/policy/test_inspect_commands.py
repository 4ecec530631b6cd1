"""The commands that Inspect AI's own code sends for its standard tools pass the standard policy. None is run."""

import asyncio
import contextlib
from unittest import mock

import pytest
from inspect_ai.tool._sandbox_tools_utils import sandbox as tools
from inspect_ai.util import ExecResult
from inspect_ai.util._sandbox import _framework_directory as directory
from inspect_ai.util._sandbox import _privileged, context, identity, recon

from stockade_supervisor.policy import Gateway


async def set_up(box):
    context.sandbox_default_context_var.set("default")
    await context.setup_sandbox_environment(b"", {"default": box})


FOLDER = tools.SANDBOX_TOOLS_DIR
SENDERS = {
    "bash": lambda box: box.exec(["bash", "--login", "-c", "ls -l | head"]),
    "python": lambda box: box.exec(["bash", "--login", "-c", "python3 -"], input="print(1)"),
    "start the tools": lambda box: box.exec([tools.SANDBOX_CLI, "start-server"]),
    "text_editor and bash_session": lambda box: box.exec([tools.SANDBOX_CLI, "exec"], input="{}"),
    "probe root": tools._probe_root_access,
    "default user": tools._detect_default_user,
    "system": recon.detect_sandbox_os,
    "libc": recon._detect_libc,
    "home": lambda box: identity._passwd_home(box, "nobody", 1),
    "look up": lambda box: _privileged.image_path_lookup(box, "python3", user=None),
    "set-up script": set_up,
    "make the folder": lambda box: directory.ensure_framework_directory(box, FOLDER, user="root", expected_uid=0),
    "find the tools": lambda box: tools._tools_installed_as(box, None),
    "unpack the tools": lambda box: tools._extract_tools_tree(box, "tools", b"", None),
    "write a file": lambda box: directory.write_file_in_framework_directory(
        box, FOLDER, "note", "text", user=None, file_mode=0o600
    ),
}


@pytest.mark.parametrize("name", SENDERS)
def test_it_needs_no_approval(tmp_path, name):
    gateway, box = Gateway(tmp_path / "policy.yaml", pytest.fail), mock.AsyncMock()
    box.exec.return_value = ExecResult(True, 0, "Linux", "")
    # Inspect may reject that answer, but it has sent its command by then.
    with contextlib.suppress(RuntimeError):
        asyncio.run(SENDERS[name](box))
    assert box.exec.call_args_list
    for (argv,), options in box.exec.call_args_list:
        ruling = gateway.judge(argv, {}, env=options.get("env") or {}, stdin="input" in options, cwd="/data")
        assert ruling.verdict == "allow", ruling.reason
