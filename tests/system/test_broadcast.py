"""UDP that needs no route must not reach the host. Here the host is the second engine's own network namespace."""

import json
import subprocess
import sys

import pytest

from tests.support.second_engine import second_engine
from tests.support.site import STOCKADE, Site

pytestmark = pytest.mark.docker

LISTEN = """
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 9999))
server.settimeout(120)
print("ready", flush=True)
while (word := server.recv(99).decode()) != "end":
    print(word, flush=True)
"""
SEND = """
import contextlib, socket, sys, time
word, host = sys.argv[1:]
link = socket.socket(type=socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
link.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"eth0")
for _ in range(15):
    link.sendto(f"{word}-broadcast".encode(), ("255.255.255.255", 9999))
    with contextlib.suppress(OSError):
        link.sendto(f"{word}-unicast".encode(), socket.MSG_DONTROUTE, (host, 9999))
    time.sleep(0.1)
# Until the kernel has the host's link address or has given up on it, it keeps datagrams for later.
for _ in range(60):
    neighbours = open("/proc/net/arp").read()
    if any(line.split()[:3] == [host, "0x1", "0x2"] for line in neighbours.splitlines()):
        break
    time.sleep(0.1)
"""
END = "import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'end', ('127.0.0.1', 9999))"


def test_rp_filter_shuts_it_out_and_verify_warns_without(tmp_path):
    with second_engine() as engine, Site(tmp_path / "home", DOCKER_HOST=engine.url) as site:

        def on_host(*argv):
            subprocess.run([*engine.nsenter, *argv], check=True, capture_output=True)

        def warnings():
            report = json.loads(site.cli("verify", row["name"], "--json", check=True).stdout)
            return [warning for warning in report["warnings"] if "rp_filter" in warning]

        on_host("sh", "-c", "cd /proc/sys/net/ipv4/conf; echo 0 | tee all/rp_filter default/rp_filter")
        # The supervisor stays in the namespace of the command that starts it.
        on_host(STOCKADE, "ls")
        row = site.create(egress={"allow": ["origin.test"]})
        bridge = f"br-{engine.docker('network', 'inspect', '--format={{.Id}}', row['network'])[:12]}"
        host = engine.docker("network", "inspect", "--format={{(index .IPAM.Config 0).Gateway}}", row["outer_network"])
        with subprocess.Popen([*engine.nsenter, sys.executable, "-c", LISTEN], stdout=subprocess.PIPE) as listener:
            try:
                assert listener.stdout.readline() == b"ready\n"
                assert site.exec(row["name"], "python3", "-c", SEND, "filtered", host).exit_code == 0
                assert warnings() == []
                on_host("sh", "-c", f"echo 0 > /proc/sys/net/ipv4/conf/{bridge}/rp_filter")
                assert site.exec(row["name"], "python3", "-c", SEND, "unfiltered", host).exit_code == 0
                assert f"net.ipv4.conf.{bridge}.rp_filter=1" in warnings()[0]
            finally:
                on_host(sys.executable, "-c", END)
            heard = set(listener.stdout.read().decode().split())
        assert heard == {"unfiltered-broadcast", "unfiltered-unicast"}
