"""Brings a deadline near once a test is ready for it. A short TTL from the start would race the test's set-up."""

import math
import time

from stockade.spec.sandbox import SandboxSpec
from tests.support.boxes import seconds


def expire_in(box, left):
    """For a declared sandbox that was never extended. Returns its new TTL, in whole seconds, and its deadline."""
    started = box.deadline - SandboxSpec.parse(box.request["spec"]).ttl
    ttl = math.ceil(time.time() - started + left)
    return ttl, seconds(box.lease(ttl=ttl)["expires_at"])
