"""Seeded chaos: several users go about their work while sandboxes, the supervisor and its journal are tampered with.

The seed fixes what each user does. How their steps interleave is left to the machine.
"""

import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.chaos import promises
from tests.support.chaos.host import Host
from tests.support.chaos.user import FAULTS, User, retried

USERS = 3


def run(site, faults, seed, release=None):
    """Return counts of what happened, or raise AssertionError for the first promise that is broken.

    With a `release`, its supervisor serves first, and today's takes over while the users are at work.
    """
    site.configure(pool={"size": 0})
    with tempfile.TemporaryDirectory() as scratch:
        host = Host(site, Path(scratch), release)
        users = [User(host, f"{seed}-{number}") for number in range(USERS)]
        with ThreadPoolExecutor(USERS) as pool:
            list(pool.map(lambda user: user.work(-(-faults // USERS)), users))
        retried(lambda: site.call("GET", "status"))
        checked = promises.check(host, users)
    counts = sum((user.counts for user in users), Counter())
    return {"faults": sum(counts[kind] for kind in FAULTS), **counts, **checked}
