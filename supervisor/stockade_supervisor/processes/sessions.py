"""Shell and Python sessions. Each of their commands goes through the pipeline by itself."""

import asyncio
import functools
import os
import time
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Base64Bytes, BaseModel, Field, ValidationError

from stockade.errors import Conflict, InvalidInput, NotFound, StockadeError
from stockade.outcomes import Outcome
from stockade.spec.run import ExecSpec
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend
from stockade_supervisor.backends.ending import Ending, cancelled, failure
from stockade_supervisor.backends.process import START_SECONDS, Caller, Cancelled, call_off, supervise, unless_cancelled
from stockade_supervisor.backends.progress import Progress, outer_id
from stockade_supervisor.commands.command import Command
from stockade_supervisor.commands.execs import Execs, check_user, fitted
from stockade_supervisor.commands.pipeline import CommandPipeline
from stockade_supervisor.journal import Journal
from stockade_supervisor.journal.queries import iso
from stockade_supervisor.policy import ShellMemory
from stockade_supervisor.processes.dialects import DIALECTS
from stockade_supervisor.processes.interpreter import Interpreter, Step
from stockade_supervisor.processes.room import Room
from stockade_supervisor.records.record import Record
from stockade_supervisor.records.store import Note, Records
from stockade_supervisor.tasks import Tasks

_KEPT_ENDED = 64
_CLOSE_SECONDS = 1.0
_ENDED = "The session has ended, and its state is lost."
_CLOSED = "It was closed."


class _Error(BaseModel):
    name: str
    message: str
    traceback: str


class _Report(BaseModel):
    """What a cell has made beside its output. The sandbox chooses all of it."""

    text: str | None = None
    error: _Error | None = None
    images: Annotated[list[Base64Bytes], Field(default_factory=list)]


@dataclass
class Session:
    """`opening` holds the `env`, the `cwd` and the `user` that it was opened with."""

    id: str
    kind: str
    sandbox: str
    opening: ExecSpec
    interpreter: Interpreter
    memory: ShellMemory | None
    folder: str | None
    last_code: int = 0
    started_at: float = field(default_factory=time.time)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def ending(self) -> str | None:
        """Why it has ended, if it has."""
        life = self.interpreter.life
        if not life.done():
            return None
        ending = failure("The supervisor was stopped.") if life.cancelled() else life.result()
        return ending.reason or f"Its interpreter exited with code {ending.exit_code}."

    def row(self) -> dict[str, Any]:
        return {"id": self.id, "kind": self.kind, "started_at": iso(self.started_at), "running": not self.ending}


class Sessions:
    """They end with their sandbox's processes, and with the supervisor. An id that is not known raises NotFound."""

    def __init__(
        self, backend: Backend, pipeline: CommandPipeline, execs: Execs, room: Room, records: Records, journal: Journal
    ) -> None:
        self._backend, self._pipeline, self._execs, self._room = backend, pipeline, execs, room
        self._records, self._journal = records, journal
        self._known: dict[str, dict[str, Session]] = {}
        self._lives = Tasks()
        records.on_change.append(self._changed)

    async def let_go(self) -> None:
        """When the supervisor stops. An interpreter ends with its input."""
        await self._lives.finish(0)

    def of(self, sandbox: str) -> list[Session]:
        return list(self._known.get(self._records.require(sandbox).name, {}).values())

    def get(self, sandbox: str, session_id: str) -> Session:
        if session := self._known.get(self._records.require(sandbox).name, {}).get(session_id):
            return session
        raise NotFound(
            f"{sandbox} has no session {session_id!r:.60}: it was closed, or has ended with the supervisor. "
            "Open a new one."
        )

    async def open(self, sandbox: str, kind: str, name: str | None, opening: ExecSpec, actor: Actor) -> dict[str, Any]:
        """A `name` is the id, and finds the live session that has it. `new` in the answer tells which it was."""
        if name is None:
            return (await self._open(sandbox, kind, os.urandom(8).hex(), opening, actor)).row() | {"new": True}
        async with self._records.lock(f"{sandbox}/{name}"):
            found = self._known.get(sandbox, {}).get(name)
            if found is None or found.ending:
                return (await self._open(sandbox, kind, name, opening, actor)).row() | {"new": True}
        if found.kind != kind:
            raise Conflict(f"{name} is a {found.kind} session of {sandbox}. Choose another name.")
        if _differs(opening, found.opening):
            raise Conflict(f"The session {name} is open already, with another env, cwd or user. Leave those out.")
        return found.row() | {"new": False}

    async def run(self, session: Session, spec: ExecSpec, caller: Caller) -> dict[str, Any]:
        """The last word of `spec.argv` is the text. Raises Conflict for a session that has ended."""
        async with session.turn:
            if ending := session.ending:
                raise Conflict(f"{_ENDED} {ending} Open a new one.")
            argv = (*session.interpreter.dialect.judged_as, spec.argv[-1])
            same = {"env": session.opening.env, "user": session.opening.user, "cwd": session.folder}
            spec = spec.model_copy(update={"argv": argv, **same})
            command = Command(spec, session.sandbox, mode=session.kind, session=session.id, memory=session.memory)
            made: dict[str, Any] = {}
            result = await self._pipeline.take(
                command, caller, functools.partial(self._step, session, spec, caller, made)
            )
            return result | made

    async def close(self, session: Session) -> None:
        """End the interpreter, and any command under way. Jobs that are in the background run on, as after an exec."""
        interpreter = session.interpreter
        if self._known.get(session.sandbox, {}).get(session.id) is session:
            del self._known[session.sandbox][session.id]
        interpreter.send(None)
        if interpreter.step is None:
            await asyncio.wait([interpreter.life], timeout=_CLOSE_SECONDS)
        record = self._records.get(session.sandbox)
        # A frozen one finds the end of its input when it goes on.
        if interpreter.step or not (record and record.paused):
            call_off(interpreter, _CLOSED)
            await asyncio.wait([interpreter.life])

    async def _open(self, sandbox: str, kind: str, session_id: str, opening: ExecSpec, actor: Actor) -> Session:
        record = await self._execs.running(self._records.require(sandbox).name)
        check_user(record, opening.user)
        self._room.take(sandbox)
        try:
            facts = {"session": session_id, "kind": kind, "user": opening.user, "env": sorted(opening.env)}
            self._records.note(sandbox, Note("session.opened", facts, actor.name))
            with self._execs.using(record):
                interpreter = await self._started(record, kind, opening, actor)
        except BaseException:
            self._room.give_back(sandbox)
            raise
        memory = ShellMemory(opening.env) if kind == "shell" else None
        session = Session(session_id, kind, sandbox, opening, interpreter, memory, opening.cwd)
        interpreter.life.add_done_callback(lambda _: self._ended(session))
        self._known.setdefault(sandbox, {})[session_id] = session
        return session

    async def _started(self, record: Record, kind: str, opening: ExecSpec, actor: Actor) -> Interpreter:
        token, complaints = os.urandom(12).hex(), []
        dialect = DIALECTS[kind](token)
        for launch in dialect.launches:
            spec = opening.model_copy(update={"argv": launch.argv, "env": {**opening.env, **launch.env}, "stdin": True})
            interpreter = Interpreter(token, dialect, actor)
            life = interpreter.life = self._lives.spawn(self._live(record, spec, interpreter), f"a {kind} session")
            either: list[asyncio.Future[int] | asyncio.Future[Ending]] = [interpreter.pid, life]
            await asyncio.wait(either, timeout=START_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if interpreter.pid.done():
                return interpreter
            call_off(interpreter, f"The interpreter did not answer within {START_SECONDS:g} s.")
            if (ending := await life).outcome is not Outcome.EXITED:
                raise Conflict(f"The {kind} session could not be opened. {ending.reason}")
            complaints.append(ending.warning or interpreter.complaint.decode(errors="replace").strip())
        raise InvalidInput(
            f"A {kind} session needs {dialect.needs}, which {record.name} lacks ({complaints[0][-200:]!r}). "
            "Install it, or use another image."
        )

    async def _live(self, record: Record, spec: ExecSpec, interpreter: Interpreter) -> Ending:
        try:
            return await self._backend.exec(record, fitted(record, spec), interpreter, Progress(outer_id()))
        except Cancelled as reason:
            return cancelled(str(reason))
        except StockadeError as error:
            return failure(str(error))

    async def _step(
        self, session: Session, spec: ExecSpec, caller: Caller, made: dict[str, Any], progress: Progress
    ) -> Ending:
        interpreter, record = session.interpreter, await self._execs.running(session.sandbox)
        unless_cancelled(caller)
        progress.note_under_way(self._journal)
        reap = functools.partial(self._execs.reap, session.sandbox, progress.id)
        step = interpreter.step = Step(interpreter, progress.id, caller, reap)
        try:
            progress.began = time.monotonic()
            interpreter.send(interpreter.dialect.command(spec.argv[-1], progress.id, session.last_code))
            with self._execs.using(record):
                ending = await supervise(step, caller, spec.timeout, stdin=False)
        finally:
            interpreter.step = None
        session.folder, session.last_code = step.folder or session.folder, step.code
        if session.memory:
            session.memory.ran(to_its_end=ending.outcome is Outcome.EXITED and not ending.exit_code)
        if step.report:
            try:
                made |= _Report.model_validate_json(step.report).model_dump(mode="json")
            except ValidationError:
                ending = ending.warned("The cell garbled the report of its value and its images.")
        return ending.warned(_ENDED if session.ending else None)

    def _ended(self, session: Session) -> None:
        self._room.give_back(session.sandbox)
        if not session.interpreter.life.cancelled():
            self._records.report(
                session.sandbox, Note("session.ended", {"session": session.id, "reason": session.ending})
            )
        known = self._known.get(session.sandbox, {})
        for old in [each for each in known.values() if each.ending][:-_KEPT_ENDED]:
            del known[old.id]

    def _changed(self, name: str) -> None:
        if not self._records.get(name):
            self._known.pop(name, None)


def _differs(asked: ExecSpec, has: ExecSpec) -> bool:
    return any(getattr(asked, key) and getattr(asked, key) != getattr(has, key) for key in ("env", "cwd", "user"))
