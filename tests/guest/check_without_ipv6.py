"""A boot with `ipv6.disable=1`, of a host whose sandboxes were made with IPv6. Then all is taken down."""

import pytest

from tests.guest.boxes import ASK_API


@pytest.fixture(scope="module", autouse=True)
def booted(machine, root, strict, rooted):
    for box in (strict, rooted):
        box.sh("echo data >/data/kept")
    machine.reboot("ipv6.disable=1")


def test_the_kernel_has_no_ipv6(root):
    assert root.attempt("test -e /proc/sys/net/ipv6").returncode == 1


def test_an_older_sandbox_starts_again_and_passes_verify(root, rooted):
    root.until("docker ps --quiet --filter name=rooted-agent | grep .")
    assert rooted.sh("cat /data/kept") == "data"
    rooted.verified()


def test_a_run_works(root):
    assert root.sh("stockade run --timeout 5m -- echo ran") == "ran"


def test_down_keeps_the_data_and_up_finds_it(root, strict):
    root.sh("stockade down strict")
    assert strict.up().sh(f"cat /data/kept; {ASK_API}").split() == ["data", "first"]


def test_down_with_purge_leaves_nothing(root):
    root.sh("stockade down strict rooted --purge; systemctl stop stockade")
    listings = (f"docker {kind} --quiet --filter label=stockade.home" for kind in ("ps -a", "network ls", "volume ls"))
    assert root.sh("; ".join((*listings, "ls /dev/shm"))) == ""
