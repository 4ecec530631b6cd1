"""Lets one thread call off the blocking work of another. `stockade.aio` passes a task's cancellation on with it."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar


class Cancellation:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._actions: list[Callable[[], object]] = []
        self._cancelled = False

    def cancel(self) -> None:
        with self._lock:
            self._cancelled, actions = True, list(self._actions)
        for action in actions:
            action()

    @contextlib.contextmanager
    def calling(self, action: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._actions.append(action)
            late = self._cancelled
        try:
            if late:
                action()
            yield
        finally:
            with self._lock:
                self._actions.remove(action)


CURRENT: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def on_cancel(action: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
    """Within this, `action` is called from another thread if this thread's work is called off."""
    current = CURRENT.get()
    return current.calling(action) if current else contextlib.nullcontext()
