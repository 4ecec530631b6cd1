"""Moves files and folders into and out of a sandbox, in flat memory."""

from stockade.files.client import READ_LIMIT, Copied, Entry, Files

__all__ = ["READ_LIMIT", "Copied", "Entry", "Files"]
