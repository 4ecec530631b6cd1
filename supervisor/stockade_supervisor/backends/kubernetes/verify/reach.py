"""Has the agent's user try to reach a canary pod, and the canary try to reach the agent."""

import asyncio
import re
import secrets
from collections.abc import Iterator

from stockade.errors import Unavailable
from stockade_egress.pod import canary
from stockade_egress.pod.layout import BUSYBOX
from stockade_supervisor.backends.gate_settings import CANARY_NAME, drills
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.execs.process import spawn_chore
from stockade_supervisor.backends.kubernetes.links.answers import Dialled
from stockade_supervisor.backends.kubernetes.links.link import Link
from stockade_supervisor.backends.kubernetes.pods import naming
from stockade_supervisor.backends.kubernetes.pods.rendering import LOOPBACK, PROGRAM, Renderer
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod
from stockade_supervisor.backends.kubernetes.pods.transient import TransientPods, printed
from stockade_supervisor.backends.progress import new_id
from stockade_supervisor.backends.report import Check

CHECKS = ("pid_limit", "direct_egress", "dns", "ingress")
_CANARY_UID = 65534
_SECONDS = 30


class Canaries:
    """Packets go only to the canary and to the sandbox's own pod."""

    def __init__(self, cluster: Cluster, renderer: Renderer, pods: TransientPods, image: str) -> None:
        self._cluster, self._renderer, self._pods, self._image = cluster, renderer, pods, image

    async def probe(self, link: Link, pod: SeenPod, pids: int | None) -> list[Check]:
        """Those of CHECKS. `pids` is the limit that the pod started with. Raises if a control fails."""
        port = 20000 + secrets.randbelow(10000)
        listens = [BUSYBOX, "nc", "-ll", "-p", str(port), "-e", BUSYBOX, "true"]
        listener, _ = await spawn_chore(link, listens, stdin=False, own=True)
        try:
            async with self._pods.bare(self._canary(pod, port)) as bird:
                await self._log(bird, f"{canary.CAME} udp {bird.address}")
                if not (await link.ask(Dialled, "dial", name=(name := new_id()), port=port))[0].connected:
                    raise Unavailable("the listener beside the agent did not start")
                await link.tell("close", name=name)
                tcp = f"nc -w 2 {bird.address} {canary.PORT} </dev/null; echo $?"
                udp = (
                    f"timeout 1 {BUSYBOX} nslookup -type=a {CANARY_NAME} {_with_port(bird.address)} >/dev/null; echo $?"
                )
                codes = (await printed(link, [BUSYBOX, "sh", "-c", f"{tcp}; {udp}"])).split()
                if len(codes) != 2:
                    raise Unavailable("the probe beside the agent was cut short")
                lines = (await self._log(bird, f"{canary.CAME} tcp {bird.address}")).splitlines()
        finally:
            await listener.close()
        return list(_judged([line.split() for line in lines], bird.address, pids, connected=codes[0] == b"0"))

    def _canary(self, pod: SeenPod, port: int) -> dict[str, object]:
        made = self._renderer.container("canary", self._image, _CANARY_UID, [*PROGRAM, "canary"], [])
        made["args"] = ["$(OWN)", pod.address, str(port)]
        made["env"] = [{"name": "OWN", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
        labels = naming.own_labels(self._cluster.home_id, "canary")
        return self._renderer.around(self._pods.new_name("canary"), labels, [made], pod.node)

    async def _log(self, bird: SeenPod, awaited: str) -> str:
        for _ in range(_SECONDS * 5):
            async with self._cluster.api.open("GET", f"pods/{bird.name}/log") as reply:
                if awaited in (text := await reply.text(errors="replace")):
                    return text
            await asyncio.sleep(0.2)
        raise Unavailable("the canary did not hear even itself")


def _judged(lines: list[list[str]], own: str, pids: int | None, *, connected: bool) -> Iterator[Check]:
    limit = next((line[1] for line in lines if line[:1] == [canary.PIDS]), "None")
    faults = [] if limit == str(pids) else [f"its node now gives a pod {limit.replace('None', 'no limit')}, not {pids}"]
    yield Check.of("pid_limit", faults, f"{pids} processes and threads for each pod of its node")
    came = {line[1] for line in lines if line[:1] == [canary.CAME] and line[2] != own}
    faults = ["it reached the canary pod over TCP"] if connected or "tcp" in came else []
    yield Check.of("direct_egress", faults, "it cannot reach a canary pod that listens")
    faults = ["its question reached the canary pod over UDP"] if "udp" in came else []
    yield Check.of("dns", faults, "no question reaches a canary resolver")
    faults = ["the canary pod reached a listener beside it" for line in lines if line[:1] == [canary.WENT]]
    yield Check.of("ingress", faults, "the canary pod cannot reach a listener beside it")


async def gate_refusals(link: Link, pod: SeenPod, revision: str) -> Check:
    """The steward asks, since the agent must not learn the mark that keeps these out of the journal."""
    faults = []
    address = pod.address if "." in pod.address else LOOPBACK.gate_address
    for what, expected, (host, port), text in drills(LOOPBACK.gate_address, (address, canary.PORT), revision):
        reply = (await link.ask(Dialled, "knock", text.encode(), host=host, port=port))[1].decode(errors="replace")
        found = re.match(r"\S+ (\d+).*?\nX-Stockade-Reason: (\w+)", reply, re.DOTALL)
        if (answer := " ".join(found.groups()) if found else "no answer") != expected:
            faults.append(f"{what} got {answer}, not {expected}")
    return Check.of("gate_refusals", faults, "403 for an unlisted name, an address and a route")


def _with_port(address: str) -> str:
    return f"[{address}]:{canary.PORT}" if ":" in address else f"{address}:{canary.PORT}"
