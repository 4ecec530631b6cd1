"""Forks supervisors, the CLI's heavier commands and Pulumi's plugins from processes that have imported them.

Importing is most of what they cost, and a run starts hundreds. What another program launches, what runs in the
background, and what has a PYTHONPATH starts in the usual way.
"""

import contextlib
import ctypes
import gc
import importlib
import io
import marshal
import os
import runpy
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from pathlib import Path
from unittest import mock

from stockade.client import launch

_COMMANDS = ("up", "down", "monitoring", "backup", "restore", "doctor")
# The first has `main`.
_MODULES = {
    "supervisor": ("stockade_supervisor.__main__", "stockade_supervisor.daemon.main"),
    "cli": (
        "stockade_cli.main",
        *(f"stockade_cli.commands.{name}" for name in _COMMANDS),
        *(f"stockade_infra.{name}" for name in ("stacks.lifecycle", "program", "monitoring.component")),
    ),
    "plugin": (__name__, "pulumi.dynamic", "stockade_infra.providers", "stockade_infra.bridge.provider"),
}
# Takes Python's place for Pulumi, which starts each plugin as `python FLAG -m MODULE ARGUMENTS...`.
_PYTHON = '#!/bin/sh\n[ "$2" = -m ] && shift 2 && exec {client} "$@"\nexec {python} "$@"\n'
# pytest's workers inherit it.
_FOLDER = "FORK_SERVERS"


@contextlib.contextmanager
def offered():
    """Meanwhile the servers run."""
    with contextlib.ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="forks-", dir="/tmp"))
        cleanup.enter_context(mock.patch.dict(os.environ, {_FOLDER: folder}))
        env = {name: os.environ[name] for name in ("PATH", "PYTHONDONTWRITEBYTECODE", _FOLDER) if name in os.environ}
        script = _PYTHON.format(client=shlex.join(map(str, _client("plugin"))), python=shlex.quote(sys.executable))
        Path(folder, "python").write_text(script)
        Path(folder, "python").chmod(0o700)
        for kind in _MODULES:
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
                listener.bind(f"{folder}/{kind}")
                listener.listen()
                server = subprocess.Popen([sys.executable, "-P", __file__, kind], stdin=listener, env=env, cwd="/")
            cleanup.enter_context(server)
            cleanup.callback(server.kill)
        yield


def used():
    """Meanwhile the supervisors that this process launches are forked."""
    usual, client = launch.start_process, _client("supervisor")

    def start_process(env, log):
        if "PYTHONPATH" in env:
            return usual(env, log)
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
        return subprocess.run(client, env=env, cwd="/", **pipes).stdout

    return mock.patch.object(launch, "start_process", start_process)


def cli(arguments, env):
    """What takes the place of `stockade` before these arguments. None if it should really start."""
    if _FOLDER in os.environ and "PYTHONPATH" not in env and set(arguments[:1]) & set(_COMMANDS):
        return _client("cli")
    return None


def for_pulumi():
    """Variables with which Pulumi's plugins are forked."""
    return {"PULUMI_PYTHON_CMD": f"{os.environ[_FOLDER]}/python"}


def _client(kind):
    return [sys.executable, "-IS", Path(__file__).with_name("fork_client.py"), Path(os.environ[_FOLDER], kind)]


def _serve(kind):
    gc.disable()
    program, *_ = [importlib.import_module(name) for name in _MODULES[kind]]
    if kind == "supervisor":
        importlib.import_module("stockade_supervisor.daemon.preload").preload()
    gc.freeze()
    gc.enable()
    listener = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with used(), _forked_plugins() if kind == "cli" else contextlib.nullcontext():
        while True:
            with listener.accept()[0] as link:
                if not os.fork():
                    listener.detach()
                    _answer(link, program.main)


def _forked_plugins():
    from stockade_infra.stacks import state

    usual = state.environment
    return mock.patch.object(state, "environment", lambda *arguments: usual(*arguments) | for_pulumi())


def main():
    """Runs a plugin's module."""
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)


def _answer(link, program):
    try:
        request, handed, *_ = socket.recv_fds(link, 1 << 20, 4)
        _take_over(*marshal.loads(request), *handed)
        mine = os.getpid()
        if program is main:
            # Pulumi ends a plugin by killing it, and the stand-in's death closes the link.
            threading.Thread(target=lambda: os._exit(len(link.recv(1))), daemon=True).start()
        # The supervisor forks once more, and must not keep its launcher's stand-in waiting.
        os.register_at_fork(after_in_child=link.close)
        try:
            code = program() or 0
        except SystemExit as end:
            code = end.code or 0
        sys.stdout.flush()
        if os.getpid() == mine:
            link.send(b"%d" % code)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def _take_over(arguments, env, cwd, umask, *handed):
    *streams, network = handed
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
    if not os.path.samestat(os.fstat(network), os.stat("/proc/self/ns/net")):
        assert ctypes.CDLL(None).setns(network, 0) == 0
    for descriptor in handed:
        os.close(descriptor)
    sys.stdout, sys.stderr = (io.TextIOWrapper(io.FileIO(number, "w", False), write_through=True) for number in (1, 2))
    sys.argv = ["stockade", *arguments]
    os.chdir(cwd)
    os.umask(umask)
    os.environ.clear()
    os.environb.update(env)


if __name__ == "__main__":
    _serve(sys.argv[1])
