"""One command through Stockade and through its peers, in turns, with policy and journal on."""

import itertools
import subprocess
import tempfile
import time
from contextlib import ExitStack

import stockade
from bench.peers import DOCKER_RUN, docker_run
from bench.report import CALLS, compared, ok, paced, timed
from stockade.plan import profile
from stockade_supervisor.backends.docker.images.store import own_reference
from tests.support.site import STOCKADE, Site, docker


def measure():
    with ExitStack() as stack:
        home, workspace = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))
        site = stack.enter_context(Site(home))
        subprocess.run(["git", "init", "-q", workspace], check=True)
        ok(stockade.run(["true"]))
        plain, mounted = docker_run(), docker_run(f"--volume={workspace}:{profile.WORKSPACE}")
        cli = [STOCKADE, "run", "--", "true"]
        rows = [
            paced("`stockade.run`", DOCKER_RUN, 30, _run, plain),
            paced("`stockade.run` with a workspace", DOCKER_RUN, 30, lambda: _run(workspace=workspace), mounted),
            paced("`stockade run`", DOCKER_RUN, 3, lambda: subprocess.run(cli, check=True), plain),
            _back_to_back(plain),
            _exec(),
            _python_line(),
        ]
        # A kind of run that the pool has not seen: the real miss, with the refill that follows it.
        pids = itertools.count(300)
        rows.append(paced("A pool miss", DOCKER_RUN, 1, lambda: _run(pids=next(pids)), plain, pause=1))
        assert {event["pool"] for event in site.events("run.finished")[-CALLS:]} == {"miss"}
        return rows


def _run(**options):
    result = stockade.run(["true"], fallback="none", **options)
    ok(result)


def _back_to_back(peer):
    def hundred(side):
        time.sleep(3)
        return sum(timed(side) for _ in range(100)) / 1000

    ours, theirs = zip(*((hundred(_run), hundred(peer)) for _ in range(2)), strict=True)
    return compared("100 runs back to back", DOCKER_RUN, 1.5, ours, theirs, "s")


def _exec():
    with stockade.Sandbox.create() as box:
        (agent,) = docker("ps", "-q", f"--filter=name={box.name}-agent").split()
        return paced(
            "`box.exec`", "docker exec", 8, lambda: ok(box.exec(["true"])), lambda: docker("exec", agent, "true")
        )


def _python_line():
    from llm_sandbox import SandboxSession
    from llm_sandbox.pool import PoolConfig, create_pool_manager

    code = "print(6 * 7)"
    # Its own set-up makes this venv and upgrades pip from the internet, once for each container.
    recipe = f"FROM {own_reference('agent')}\nRUN python3 -m venv --without-pip /sandbox/.sandbox-venv\n"
    image = "stockade/bench-peer"
    docker("build", "--network=none", "--tag", image, "-", input=recipe)
    pool = create_pool_manager(
        config=PoolConfig(min_pool_size=4, max_pool_size=4),
        image=image,
        lang="python",
        skip_environment_setup=True,
        keep_template=True,
        runtime_configs={"network_mode": "none"},
    )

    def theirs():
        with SandboxSession(pool=pool, lang="python") as session:
            ok(session.run(code), "42\n")

    try:
        return paced(
            "Python printing one line",
            "llm-sandbox, pooled",
            5,
            lambda: ok(stockade.run(["python3", "-c", code]), "42\n"),
            theirs,
        )
    finally:
        pool.close()
        docker("rmi", image)
