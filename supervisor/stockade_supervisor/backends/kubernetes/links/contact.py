"""Stays in contact with one pod for as long as it lives, and knows what its steward said last."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable

import structlog

from stockade.errors import Refused, StockadeError, Unavailable
from stockade_egress import contract
from stockade_egress.pod import wire
from stockade_supervisor.backends.kubernetes.api.cache import Signal
from stockade_supervisor.backends.kubernetes.api.refusals import Rejected
from stockade_supervisor.backends.kubernetes.cluster import Cluster
from stockade_supervisor.backends.kubernetes.links import answers
from stockade_supervisor.backends.kubernetes.links.link import AgentEnded, Link
from stockade_supervisor.backends.kubernetes.links.mirror import Mirror, is_whole
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, GATE, SeenPod
from stockade_supervisor.tasks import cancel

log = structlog.get_logger()
CONNECT_SECONDS = 15.0
_SILENCE_SECONDS = 60.0
"""A steward answers `news` three times in this."""
_ENDING_SECONDS = 10.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 15.0
_MOST_SKEW = 2.0
_LOG_BYTES = 16 << 20


class Contact:
    """A `tethered` pod ends when its first link does. Any other is called again, for ever."""

    def __init__(self, cluster: Cluster, name: str, uid: str, mirror: Mirror | None, *, tethered: bool = False) -> None:
        self.name, self.uid = name, uid
        self.state = answers.PodState()
        self.heard = False
        """Whether `state` is the pod's."""
        self.ended = False
        """Whether the agent is known to have no process left. A pod's absence alone does not show that."""
        self.skew = 0.0
        self.wanted_deadline: float | None = None
        """Sent again after a break, which may have swallowed it."""
        self.on_change: Callable[[], object] = lambda: None
        self.on_link: Callable[[Link], Awaitable[None]] | None = None
        self.changed = Signal()
        self.memory_kills: set[int] = set()
        """Those, by the kernel's count, that a command's death accounts for."""
        self._cluster, self._mirror, self._tethered = cluster, mirror, tethered
        self._link: Link | None = None
        self._problem: StockadeError | None = None
        self._attempts, self._nudged = 0, asyncio.Event()
        self._keeping = asyncio.create_task(self._keep(), name=f"contact with {name}")
        self._keeping.add_done_callback(lambda _: self.changed.fire())

    @property
    def pod(self) -> SeenPod | None:
        return self._cluster.pod(self.name, self.uid)

    @property
    def is_over(self) -> bool:
        """Whether the pod has ended or is gone."""
        return self.ended or self._keeping.done()

    @property
    def link(self) -> Link | None:
        return self._link if self._link and self._link.is_open and not self.ended else None

    async def linked(self, seconds: float = CONNECT_SECONDS) -> Link:
        """Raises AgentEnded for a pod that is over, or why it cannot be reached."""
        if not (self.link or self.is_over):
            before = self._attempts
            self._nudged.set()
            await self.changed.until(lambda: self.link or self.is_over or self._attempts > before + 1, seconds)
        if link := self.link:
            return link
        if self.is_over:
            raise AgentEnded("The agent is not running.")
        raise self._problem or Unavailable(f"The pod {self.name} does not answer. Check its node.")

    def look(self, pod: SeenPod) -> None:
        """Its status has changed."""
        if pod.uid == self.uid:
            self._nudged.set()
            self._set_ended(pod.is_empty)
            if pod.node_is_lost and (link := self._link):
                link.abort()

    async def agent_has_ended(self) -> bool:
        """For a command that was cut off. The news of an end may be just behind."""
        return await self.changed.until(lambda: self.ended or self.state.exit, 0.3)

    async def ran_out_of_memory(self) -> bool:
        """For an agent that has ended. If the kernel took its whole container, only the kubelet can tell."""
        if not (ended := self.state.exit) or ended.out_of_memory or not ended.first_died:
            return bool(ended and ended.out_of_memory)

        def reason() -> object:
            return (pod := self.pod) and pod.first_end(AGENT).get("reason")

        await self._cluster.pods.changed.until(reason, _ENDING_SECONDS / 2)
        return reason() == "OOMKilled"

    def require_same_time(self) -> None:
        if abs(self.skew) > _MOST_SKEW:
            raise Refused(
                f"The clock of the node {self.pod and self.pod.node} differs from the supervisor's by "
                f"{abs(self.skew):.0f} s, so a deadline would not hold. Synchronise both, as with NTP."
            )

    async def set_deadline(self, deadline: float) -> None:
        self.wanted_deadline = deadline
        with contextlib.suppress(AgentEnded):
            await self._send_deadline(await self.linked(), deadline)

    async def live_for(self, seconds: float) -> None:
        await self._send_deadline(await self.linked(), time.time() + seconds)

    async def revoke(self, seconds: float = CONNECT_SECONDS) -> None:
        """Have the gate end the agent, and itself."""
        self.wanted_deadline = 0
        with contextlib.suppress(AgentEnded):
            await (await self.linked(seconds)).tell("delete", place="control", name=contract.DEADLINE_FILE)

    async def end(self) -> bool:
        """Revoke it, and return whether the agent is then known to be gone."""
        with contextlib.suppress(Unavailable, Refused):
            await self.revoke(_ENDING_SECONDS / 2)
            await self.changed.until(lambda: self.is_over, _ENDING_SECONDS)
        # The link can end before the answer, and the pod's status then tells.
        return self.ended

    async def collected(self) -> None:
        """For a pod that is over: wait until its last decisions are in the mirror."""
        self._nudged.set()
        if not (await asyncio.wait([self._keeping], timeout=_ENDING_SECONDS))[0] and self._mirror:
            log.warning("cannot read a gate's last decisions", pod=self.name, error=str(self._problem))

    async def close(self) -> None:
        await cancel(self._keeping)

    def take(self, state: answers.PodState) -> None:
        old, self.state, self.heard = self.state, state, True
        # A program begins and exits once, so a late answer must not undo either.
        self.state.began_at, self.state.exit = state.began_at or old.began_at, state.exit or old.exit
        self.changed.fire()
        self._set_ended(state.ended)
        if state.exit != old.exit:
            self.on_change()

    def _set_ended(self, ended: bool) -> None:
        if ended and not self.ended:
            self.ended = True
            self.changed.fire()
            self.on_change()

    async def _keep(self) -> None:
        pause = 0.0
        while True:
            began = time.monotonic()
            self._nudged.clear()
            try:
                if await self._attempt():
                    return
                # The last lines of its log are about to come.
                pause = 0 if self.ended else pause
            except StockadeError as error:
                self._problem = error
            except Exception:
                log.exception("contact with a pod failed", pod=self.name)
            if self._tethered and self.heard and not self.ended:
                return
            self._attempts += 1
            self.changed.fire()
            pause = 0 if time.monotonic() - began > _SILENCE_SECONDS else pause
            await asyncio.sleep(_FIRST_PAUSE)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._nudged.wait(), pause)
            pause = min(2 * pause + _FIRST_PAUSE, _LONGEST_PAUSE)

    async def _attempt(self) -> bool:
        """Returns whether there is no more to hear of it."""
        # All contacts wait for the one watch, so an outage costs the API server no more with more pods.
        if problem := self._cluster.pods.problem:
            raise problem.with_traceback(None)
        if (pod := self.pod) is None:
            return True
        self._set_ended(pod.is_empty)
        if pod.node_is_lost:
            self._problem = Unavailable(f"The node {pod.node} is lost. Check it with `kubectl get nodes`.")
            return self.ended
        if not self.ended and pod.gate_runs:
            await self._follow(await Link.open(self._cluster.api, self.name))
        return self.ended and await self._collect(pod)

    async def _follow(self, link: Link) -> None:
        try:
            asked = time.time()
            hello, _ = await link.ask(answers.Hello, "hello", tether=self._tethered)
            self._check(hello)
            self.skew = min(hello.time - asked, 0) + max(hello.time - time.time(), 0)
            if self.wanted_deadline is not None and not hello.state.ended:
                await self._send_deadline(link, self.wanted_deadline)
            if self.on_link:
                await self.on_link(link)
            self._link, stamp = link, ""
            self.take(hello.state)
            while not self.ended:
                segment, offset = self._mirror.end() if self._mirror else ("", 0)
                news, data = await link.ask(
                    answers.News, "news", seconds=_SILENCE_SECONDS, known=stamp, segment=segment, offset=offset
                )
                stamp = news.stamp
                self.take(news.state)
                await self._keep_decisions(news, data)
        finally:
            self._link = None
            await link.close()

    async def _keep_decisions(self, news: answers.News, data: bytes) -> None:
        try:
            if self._mirror:
                self._mirror.add(news.segment, news.offset, data)
        except Unavailable as error:
            # Commands go on over the link meanwhile, and the gate refuses what it cannot record.
            log.warning("cannot keep a gate's decisions", pod=self.name, error=str(error))
            await asyncio.sleep(1)

    def _check(self, hello: answers.Hello) -> None:
        if hello.version != wire.VERSION:
            raise Refused(f"The pod {self.name} was made by a newer Stockade. Upgrade this one.")
        if not hello.protected:
            raise Refused(
                "The pod's runtime would let the agent trace its first process, which keeps its timeouts, so it is "
                "not started. Choose another kubernetes.runtime_class in config.yaml."
            )

    async def _send_deadline(self, link: Link, deadline: float) -> None:
        await link.put("control", contract.DEADLINE_FILE, f"{deadline:.3f}\n")
        self.state.deadline = round(deadline, 3)

    async def _collect(self, pod: SeenPod) -> bool:
        """Returns whether the gate's log was whole."""
        if self._mirror is None:
            return True
        query = {"container": GATE, "limitBytes": str(_LOG_BYTES)}
        try:
            async with self._cluster.api.open("GET", f"pods/{self.name}/log", query) as reply:
                printed = await reply.read()
        except Rejected as error:
            # The kubelet may come back, but a log that it does not have will not.
            if error.status >= 500:
                raise
            return True
        if not (is_whole(printed) or pod.has_ended):
            return False
        if state := self._mirror.add_log(printed):
            self.take(state)
        return True
