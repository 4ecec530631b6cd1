"""Holds the listeners and the open connections, and keeps both in line with the present rules."""

import asyncio
import os
import socket
import sys
import traceback
from collections import Counter
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address

from stockade_egress.audit.ledger import Ledger
from stockade_egress.audit.spool import Spool
from stockade_egress.contract import CREDENTIAL_PORT, PROXY_PORT, GateConfig, Reason
from stockade_egress.limits import Limits
from stockade_egress.net.link import Link, Poller, dial, tune
from stockade_egress.net.tunnel import Pipes
from stockade_egress.proxy.connector import Connector, Dial, Lookup
from stockade_egress.proxy.conversation import Conversation, Services
from stockade_egress.proxy.relay import RelayServer
from stockade_egress.proxy.rules import Rules
from stockade_egress.proxy.session import Door, Session
from stockade_egress.refusals import Refusal

# So many connections over the limit still get an explanation. Further ones are just closed.
_COURTESY = 64
_ACCEPTS_PER_TURN = 64


def doors(config: GateConfig) -> set[Door]:
    """The host can reach the outer address, so nothing that holds a key or leads out listens there."""
    inner, outer, agent, host = (
        str(IPv4Address(address))
        for address in (config.inner_address, config.outer_address, config.agent_address, config.host_address)
    )
    return {
        Door("connect", inner, PROXY_PORT, agent),
        Door("route", inner, CREDENTIAL_PORT, agent),
        *(Door("relay", outer, relay.listen_port, host, (agent, relay.agent_port)) for relay in config.relays),
    }


class Gate:
    """Serves nothing until it is given rules. Make it inside a running event loop."""

    def __init__(self, spool: str, limits: Limits, lookup: Lookup, dialler: Dial | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._limits = limits
        self._poller = Poller()
        self._spool = Spool(spool, limits)
        self._ledger = Ledger(self._spool, limits)
        self._pipes = Pipes()
        connector = Connector(lookup, dialler or partial(dial, self._poller), limits)
        self._services = Services(self._present_rules, limits, self._ledger, connector, self._pipes)
        self._relay_server = RelayServer(self._poller, self._pipes, self._ledger, limits)
        self._rules: Rules | None = None
        self._listeners: dict[Door, socket.socket] = {}
        self._sessions: set[Session] = set()
        # Counted by the gate's address, so that visitors and the agent cannot crowd each other out.
        self._load: Counter[str] = Counter()
        self._next_sweep: asyncio.TimerHandle | None = None

    def apply(self, rules: Rules | None, reason: Reason | None = Reason.REVOKED) -> None:
        """Put the rules in force; None closes everything. Raises OSError when a listener cannot be bound."""
        wanted = doors(rules.config) if rules else set()
        self._rules = rules
        for session in self._sessions:
            if not rules or session.door not in wanted or (session.grant and not rules.upholds(session.grant)):
                session.cut(reason)
        for door in self._listeners.keys() - wanted:
            with self._listeners.pop(door) as listener:
                self._loop.remove_reader(listener)
        for door in sorted(wanted - self._listeners.keys()):
            listener = self._listeners[door] = socket.create_server((door.address, door.port), backlog=1024)
            listener.setblocking(False)
            tune(listener)
            self._loop.add_reader(listener, self._accept, door)

    async def close(self) -> None:
        self.apply(None, reason=None)
        # The process may be killed any moment now, so the counts come before the tidying.
        for session in self._sessions:
            session.settle()
        self._ledger.close()
        await asyncio.gather(*(session.task for session in self._sessions), return_exceptions=True)
        if self._next_sweep:
            self._next_sweep.cancel()
        self._pipes.release()
        self._poller.close()

    def _present_rules(self) -> Rules:
        if self._rules is None:
            raise Refusal(Reason.NOT_ALLOWED, "The gate has no valid settings.")
        return self._rules

    def _accept(self, door: Door) -> None:
        for _ in range(_ACCEPTS_PER_TURN):
            try:
                sock, (peer, _) = self._listeners[door].accept()
            except OSError:
                return
            self._next_sweep = self._next_sweep or self._loop.call_later(self._limits.sweep, self._sweep)
            refusal = self._screen(door, peer)
            load = self._load[door.address]
            if refusal and (door.leads_to or peer != door.peer or load >= self._limits.connections + _COURTESY):
                sock.close()
                decision = self._ledger.draft(door.via)
                decision.reason, decision.detail = refusal.reason, refusal.detail
                self._ledger.refuse(decision)
                continue
            sock.setblocking(False)
            session = Session(door, Link(self._poller, sock), self._ledger, self._loop.time())
            session.task = self._loop.create_task(self._serve(session, refusal))
            session.task.add_done_callback(partial(self._forget, session))
            self._sessions.add(session)
            self._load[door.address] += 1

    def _screen(self, door: Door, peer: str) -> Refusal | None:
        # Older engines let the host's neighbours reach ports that are published on loopback.
        if peer != door.peer:
            return Refusal(Reason.FOREIGN_PEER, "This port is not yours.", peer)
        if self._load[door.address] >= self._limits.connections:
            message = f"This sandbox has {self._limits.connections} connections open. Close some."
            return Refusal(Reason.TOO_MANY_CONNECTIONS, message)
        return None

    async def _serve(self, session: Session, refusal: Refusal | None) -> None:
        with suppress(OSError):
            if session.door.leads_to is None:
                await Conversation(self._services, session).serve(refusal)
            else:
                await self._relay_server.serve(session, *session.door.leads_to)

    def _forget(self, session: Session, task: "asyncio.Task[None]") -> None:
        session.settle()
        self._note_activity(session)
        session.client.close()
        self._sessions.remove(session)
        self._load[session.door.address] -= 1
        if not task.cancelled() and (error := task.exception()):
            # The error's own text might quote a header, so only its kind and place are logged.
            frame, line = list(traceback.walk_tb(error.__traceback__))[-1]
            place = f"{os.path.basename(frame.f_code.co_filename)}:{line}"
            print(f"gate: a connection failed with {type(error).__name__} at {place}", file=sys.stderr)

    def _note_activity(self, session: Session) -> None:
        if session.has_moved(self._loop.time()) and (session.grant or session.is_relayed):
            self._spool.mark_activity()

    def _sweep(self) -> None:
        """Runs only while there is something to look after, so that an idle gate sleeps."""
        for session in self._sessions:
            self._note_activity(session)
            now = self._loop.time()
            session.report_progress(now, self._limits.progress)
            if now - session.active_at > self._limits.idle:
                session.cut(Reason.IDLE)
        self._ledger.flush()
        self._pipes.release()
        busy = self._sessions or not self._ledger.settled
        self._next_sweep = self._loop.call_later(self._limits.sweep, self._sweep) if busy else None
