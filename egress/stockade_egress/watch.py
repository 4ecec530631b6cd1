"""Asks the kernel to signal changes in a folder, so that an idle gate need not look often."""

import fcntl
import os


def signal_changes(folder: str, *, writes: bool = False) -> bool:
    """Have SIGIO sent whenever a file in `folder` is replaced, or with `writes` changed. False if that cannot be."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return False
    try:
        events = fcntl.DN_CREATE | fcntl.DN_RENAME | fcntl.DN_DELETE | fcntl.DN_MULTISHOT
        events |= fcntl.DN_MODIFY | fcntl.DN_ATTRIB if writes else 0
        fcntl.fcntl(descriptor, fcntl.F_NOTIFY, events)
    except OSError:
        os.close(descriptor)
        return False
    return True
