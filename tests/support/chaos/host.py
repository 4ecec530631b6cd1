"""What befalls a home as a whole: its supervisor is killed or upgraded, and its journal is restored or copied."""

import contextlib
import fcntl
import itertools
import shutil
import threading
import time

import psutil
import pytest

from stockade.client import connection
from stockade.errors import Refused, Unavailable
from stockade.host.home import Home
from stockade_supervisor.journal.queries import Filter, read_events
from tests.support.boxes import PATIENCE
from tests.support.site import Site


class Host:
    def __init__(self, site, scratch, release):
        self.site, self._scratch = site, scratch
        self._turn, self._numbers = threading.Lock(), itertools.count()
        self.replaced = []
        """The journals that a restore has put aside."""
        self.is_old = bool(release)
        if release:
            release.python("-m", "stockade_cli", "ls")
        site.call("GET", "status")
        self._backups = [site.save_journal(self._new_path())]

    def kill(self):
        """Return whether there was a supervisor."""
        with contextlib.suppress(psutil.NoSuchProcess):
            if process := self.site.supervisor():
                process.kill()
                return True
        return False

    def upgrade(self, signal):
        """The next request starts today's supervisor. Return whether this call ended the release's."""
        with self._turn:
            if not self.is_old:
                return False
            self.site.stop(signal)
            self.is_old = False
            return True

    def back_up(self):
        with self._turn:
            self._backups.append(self.site.save_journal(self._new_path()))

    def restore(self, random):
        """Put back any earlier backup of the journal, or leave none at all."""
        with self._turn:
            with self._without_supervisor():
                (aside := self._new_path()).mkdir()
                for file in self.site.home.path.glob("journal.db*"):
                    shutil.move(file, aside)
                self.replaced.append(aside / "journal.db")
                self.site.put_journal(random.choice([*self._backups, None]))
            # So that there is a journal again for the next backup.
            while not self._answers():
                time.sleep(0.1)

    def copy(self, random, name):
        """Open a backup in another folder, and try to remove a sandbox from there."""
        with self._turn:
            copy = Home(self._new_path())
            copy.create()
            shutil.copy(self.site.home.path / "id", copy.path)
            # The release's first journal has no sandbox yet, and does not say where it is from.
            shutil.copy(random.choice(self._backups[1:] or [self.site.save_journal(self._new_path())]), copy.database)
        try:
            connection.call("GET", "/v1/events", home=copy)
            for path, body in ((f"claims/{name}", {"owner": "sdk"}), (f"volumes/{name}", {})):
                with pytest.raises(Refused, match="can only be read"):
                    connection.call("DELETE", f"/v1/{path}", body, home=copy)
        finally:
            Site(copy.path).stop()

    def journals(self):
        """The events of each journal that the home has had. The last is the present one."""
        return [_events(path) for path in (*self.replaced, self.site.home.database)]

    @contextlib.contextmanager
    def _without_supervisor(self):
        """Any user's request starts a new one, which may be the first to get the lock."""
        give_up = time.monotonic() + PATIENCE
        with open(self.site.home.lock, "a") as lock:
            while True:
                self.kill()
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    assert time.monotonic() < give_up, "the home's lock never came free"
                    time.sleep(0.005)
            yield

    def _answers(self):
        with contextlib.suppress(Unavailable):
            return self.site.call("GET", "status")

    def _new_path(self):
        return self._scratch / str(next(self._numbers))


def _events(path):
    events = []
    while page := read_events(path, Filter(after=events[-1]["id"] if events else 0, limit=10_000)):
        events += page
    return events
