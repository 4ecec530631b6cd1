"""Looks the host over for `stockade doctor`. It starts no supervisor, and installs and changes nothing."""

import asyncio

from stockade.home import Home
from stockade_cli.doctor import engine, host, state, tools
from stockade_cli.doctor.finding import Finding


def examine(home: Home) -> list[Finding]:
    config, config_finding = state.config(home)
    status = state.supervisor_status(home)
    docker = asyncio.run(engine.look())
    return [
        *engine.findings(docker),
        tools.images(docker),
        tools.pulumi(),
        tools.bubblewrap(),
        tools.quota(),
        host.subnets(config, docker),
        host.broadcasts(),
        host.memory(),
        host.disk(home, docker),
        state.folder(home),
        state.keys(home),
        config_finding,
        state.policy(home),
        state.journal(home),
        state.supervisor(status, docker),
        host.metrics(status),
    ]
