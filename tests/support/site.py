"""A throwaway Stockade home with its own supervisor, and the ways in which tests talk to it."""

import contextlib
import functools
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlencode

import psutil
import yaml

from stockade.client import connection
from stockade.client.exchange import Exchange
from stockade.client.wire import Frame
from stockade.errors import Unavailable
from stockade.host import image_list
from stockade.host.home import Home
from tests.support import cluster, engine_api, fork_server
from tests.support.engine_api import inspect as inspect

STOCKADE = str(Path(sys.executable).with_name("stockade"))


def eventually(check, seconds=30, what=None):
    """Return the first true value of `check()`."""
    began = time.monotonic()
    while not (value := check()):
        waited = time.monotonic() - began
        assert waited < seconds, f"not within {seconds} s: {what or check.__code__}"
        time.sleep(min(0.1 + waited / 10, 0.4))
    return value


def docker(*args, check=True, **options):
    done = subprocess.run(["docker", *map(str, args)], capture_output=True, text=True, **options)
    assert not (check and done.returncode), done.stderr
    return done.stdout.strip()


def image_tags(*pattern):
    """Docker fails the list while another test removes an image."""
    command = ["docker", "image", "ls", "--format={{.Repository}}:{{.Tag}}", *pattern]
    for _ in range(image_list.TRIES):
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 0:
            return done.stdout.split()
    raise AssertionError(done.stderr)


def unique(prefix="t"):
    """A sandbox's name belongs to one home on an engine, and tests run side by side."""
    return f"{prefix}-{os.urandom(4).hex()}"


class Site:
    """Within `with`, this process and its children use the home. Afterwards nothing of it is left.

    Under scripts/with-cluster, its sandboxes are on that cluster.

    It starts no spare sandboxes or gates unless `config` sets pool.sandboxes. A `pool` of None leaves that key out.
    """

    def __init__(self, path, config=None, **env):
        self.home = Home(path)
        self.home.create()
        self.variables = {"STOCKADE_HOME": str(self.home.path), "STOCKADE_METRICS": "127.0.0.1:0", **env}
        self._patch = mock.patch.dict(os.environ, self.variables)
        if config or cluster.home_config() or not self.home.config.exists():
            self._write_config(config or {})

    def __enter__(self):
        self._patch.start()
        os.environ.pop("STOCKADE_URL", None)
        return self

    def __exit__(self, *_):
        try:
            self.stop()
            self._remove_objects()
            shutil.rmtree(f"/dev/shm/stockade-{self.home.id}", ignore_errors=True)
        finally:
            self._patch.stop()
        log = self.home.log.read_text() if self.home.log.exists() else ""
        assert "Traceback" not in log, log[-4000:]

    def configure(self, **config):
        """The supervisor reads its settings when it starts."""
        self.stop()
        self._write_config(config)

    def _write_config(self, config):
        config = cluster.home_config() | config
        if (pool := config.pop("pool", {})) is not None:
            config["pool"] = pool if pool.get("size") == 0 else {"sandboxes": 0} | pool
        if config:
            self.home.config.write_text(yaml.safe_dump(config))

    def cli(self, *args, check=False, **options):
        options = {"text": True, "timeout": 240, **options}
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        program = fork_server.cli(args, options.get("env") or os.environ) or [STOCKADE]
        done = subprocess.run([*program, *map(str, args)], capture_output=True, **options)
        assert not (check and done.returncode), done.stderr
        return done

    def call(self, method, path, body=None):
        return connection.call(method, f"/v1/{path}", body, home=self.home)

    def events(self, type=None, **filters):
        query = {key: value for key, value in {"type": type, "limit": 10_000, **filters}.items() if value}
        return self.call("GET", f"events?{urlencode(query)}")

    def create(self, *, passed=None, secrets=None, **spec):
        """An on-demand sandbox, as a row of `ls`."""
        return self.call("POST", "sandboxes", {"spec": spec, "passed": passed, "secrets": secrets})

    def row(self, name):
        return self.call("GET", f"sandboxes/{name}")

    def run(self, *argv, stdin=None, **spec):
        return self._command("/v1/runs", argv, stdin, spec)

    def exec(self, name, *argv, stdin=None, **spec):
        return self._command(f"/v1/sandboxes/{name}/exec", argv, stdin, spec)

    def supervisor(self):
        """The running supervisor's process, or None."""
        with contextlib.suppress(Unavailable, psutil.NoSuchProcess):
            return psutil.Process(connection.call("GET", "/v1/status", home=self.home, start=False)["pid"])

    def stop(self, signal=15):
        if process := self.supervisor():
            process.send_signal(signal)
            eventually(lambda: _has_ended(process), 60)

    def kill(self):
        self.stop(9)

    def save_journal(self, file):
        """As `sqlite3 journal.db .backup` does, while the supervisor runs."""
        with (
            contextlib.closing(sqlite3.connect(f"{self.home.database.as_uri()}?mode=ro", uri=True)) as source,
            contextlib.closing(sqlite3.connect(file)) as copy,
        ):
            source.backup(copy)
        return file

    def put_journal(self, file):
        """By hand, with no supervisor. None leaves the home without a journal."""
        for path in self.home.path.glob("journal.db*"):
            path.unlink()
        if file:
            shutil.copyfile(file, self.home.database)

    def objects(self, kind="container", **labels):
        """Names of this home's Docker objects. `role="run"` filters by the label stockade.role."""
        labels = {"home": self.home.id, **labels}
        return engine_api.names(kind, {f"stockade.{key}": value for key, value in labels.items()})

    def _command(self, path, argv, stdin, spec):
        request = {"argv": argv, "stdin": stdin is not None, **json.loads(json.dumps(spec, default=str))}
        exchange = Exchange(path, request, None if stdin is None else [stdin], home=self.home)
        pieces = list(exchange)
        text = {
            kind.name.lower(): b"".join(data for source, data in pieces if source is kind).decode(errors="replace")
            for kind in (Frame.STDOUT, Frame.STDERR, Frame.NOTICE)
        }
        return SimpleNamespace(**exchange.result, **text)

    def _remove_objects(self):
        if cluster.API_ADDRESS:
            cluster.remove_objects(self.home.id)
            return
        with ThreadPoolExecutor(8) as threads:
            for kind in ("container", "network", "volume"):
                list(threads.map(functools.partial(engine_api.remove, kind), self.objects(kind)))
        for tag in self.snapshot_images():
            docker("rmi", tag, check=False)

    def snapshot_images(self):
        return engine_api.tags(f"stockade/snapshot:{self.home.id}-")


def _has_ended(process):
    try:
        # Other threads hold the socket for a moment after the first has become a zombie.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True
