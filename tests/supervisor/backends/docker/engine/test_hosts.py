"""What is asked of the engine on hosts unlike this one."""

import dataclasses

import pytest

from stockade.host.engine_address import engine_url
from stockade.plan import Container, profile
from stockade_infra.sandbox import rendering
from stockade_supervisor.backends.docker.engine import Engine, render, seen
from stockade_supervisor.backends.docker.images.store import ImageStore
from tests.support.site import docker, inspect, unique

PLANNED = Container("", "image", "1000:1000", memory=64 << 20, cpus=0.5, pids=16, labels={})
SWAP = "cd /sys/fs/cgroup; cat memory.swap.max || echo $(($(cat memory/memory.memsw.limit_in_bytes) - (64 << 20)))"


@pytest.mark.parametrize(
    ("shown", "turned_off"),
    [(("ipv4", "ipv6"), True), (("ipv4",), False), ((), True)],
    ids=["usual", "ipv6.disable=1", "hidden"],
)
def test_ipv6_is_turned_off_unless_the_kernel_is_seen_to_lack_it(tmp_path, monkeypatch, shown, turned_off):
    for name in shown:
        (tmp_path / name).mkdir()
    monkeypatch.setattr(profile, "_KERNEL_NETWORK", tmp_path)
    for sysctls in (render.container(PLANNED)["HostConfig"]["Sysctls"], rendering.hardening()["sysctls"]):
        assert any("ipv6" in name for name in sysctls) == turned_off
        assert sysctls["net.ipv4.ip_forward"] == "0"


@pytest.mark.docker
async def test_systemd_is_told_of_one_byte_of_swap_which_is_none_and_no_drift(monkeypatch):
    parse = seen.Host.parse
    monkeypatch.setattr(seen.Host, "parse", lambda info: parse(info | {"CgroupDriver": "systemd"}))
    engine, name = Engine(engine_url()), unique()
    try:
        image = await ImageStore(engine).agent(None)
        planned = dataclasses.replace(PLANNED, name=name, image=image.id, command=("sleep", "infinity"))
        await engine.containers.start(await engine.containers.create(planned))
        assert inspect(name)["HostConfig"]["MemorySwap"] == planned.memory + 1
        assert docker("exec", name, "sh", "-c", SWAP) == "0"
        for extra, fields in ((1, []), (0, []), (4096, ["memory_swap"])):
            docker("update", f"--memory-swap={planned.memory + extra}", name)
            assert [each.field for each in (await engine.containers.inspect(name)).differences(planned)] == fields
        await engine.containers.set_limits(name, planned)
        assert inspect(name)["HostConfig"]["MemorySwap"] == planned.memory + 1
    finally:
        await engine.containers.remove(name)
        await engine.close()
