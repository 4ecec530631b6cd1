"""The journal's counters, with a zero for every label set that is known and has not been counted."""

import itertools
from collections.abc import Iterable, Iterator

from stockade.outcomes import Isolation, Outcome
from stockade.plan.profile import PROFILES
from stockade_egress.contract import Reason
from stockade_supervisor.backends.status import Kind
from stockade_supervisor.journal.tallies import DRIFT_ACTIONS, REFUSAL_CAUSES, Tally
from stockade_supervisor.metrics.catalogue import METRICS

Series = tuple[str, frozenset[tuple[str, str]]]
Values = dict[Series, float]
_RECENT_SECONDS = 120


def series(key: str, /, **labels: str) -> Series:
    return key, frozenset((name, str(value)) for name, value in labels.items())


def counted(stored: Iterable[Tally], rule_ids: Iterable[str], sandboxes: Iterable[str]) -> Values:
    names = set(sandboxes)
    values = dict.fromkeys(_known(rule_ids, names), 0.0)
    for key, labels, amount in stored:
        if "sandbox" not in labels or labels["sandbox"] in names:
            values[series(key, **labels)] = amount
    return values


def _known(rule_ids: Iterable[str], sandboxes: Iterable[str]) -> Iterator[Series]:
    yield from _product("runs", outcome=Outcome, isolation=Isolation)
    yield from _product("profile_runs", profile=PROFILES)
    yield from _product("fallbacks", isolation=(Isolation.NATIVE, Isolation.BUBBLEWRAP, Isolation.NONE))
    yield from _product("blocks", source=["policy"], reason=rule_ids)
    yield from _product("blocks", source=["egress"], reason=Reason)
    yield from _product("pool", kind=("run", "exec"), result=("hit", "miss"))
    yield from _product("drift", kind=Kind, action=DRIFT_ACTIONS)
    yield from _product("remote_refusals", reason=REFUSAL_CAUSES)
    yield from _product("egress_bytes", sandbox=sandboxes, direction=("up", "down"))
    yield from (series("timeouts"), series("ttl_expirations"))
    for metric in METRICS:
        if metric.buckets:
            yield from _product(f"{metric.key}_bucket", le=[str(float(bound)) for bound in metric.buckets])
            yield series(f"{metric.key}_sum")


def _product(key: str, /, **labels: Iterable[str]) -> Iterator[Series]:
    for chosen in itertools.product(*labels.values()):
        yield series(key, **dict(zip(labels, chosen, strict=True)))


class Debuts:
    """Shows Prometheus a new series at its starting value, and its increments from the next scrape on.

    `increase()` counts nothing of a series' first sample. It would miss the run that started this supervisor,
    and all that a new sandbox or rule did before its first scrape.
    """

    def __init__(self, at_start: Values, now: float) -> None:
        self._starting = at_start
        self._shown: set[Series] = set()
        self._last = now

    def show(self, values: Values, now: float) -> Values:
        # After a long silence, what has piled up is no news, and must not look like a surge.
        recent = now - self._last < _RECENT_SECONDS
        new = {each: self._starting.get(each, 0.0) for each in values.keys() - self._shown} if recent else {}
        self._starting, self._shown, self._last = {}, set(values), now
        return values | new
