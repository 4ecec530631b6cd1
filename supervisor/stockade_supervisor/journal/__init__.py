"""The supervisor's SQLite record: events, the counters that they feed, and the state that must survive it."""

from stockade_supervisor.journal.database import JournalUnavailable
from stockade_supervisor.journal.events import Journal

__all__ = ["Journal", "JournalUnavailable"]
