"""Names and labels that a cluster accepts. It is stricter about both than Docker is."""

import json
import re
from collections.abc import Mapping

from stockade.plan import HOME_LABEL, ROLE_LABEL, SANDBOX_LABEL
from stockade_supervisor.backends.kubernetes.api.client import Json

_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_PART = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_KEY, _VALUE = re.compile(rf"({_PART}(\.{_PART}){{0,2}}/)?{_WORD}"), re.compile(f"({_WORD})?")
_OTHER_LABELS = "stockade.labels"
_MOST_ANNOTATED = 64 << 10


def metadata(name: str, labels: Mapping[str, str]) -> Json:
    """A label that is not valid there goes into an annotation. The sandbox's name is always among those too."""
    valid = {key: value for key, value in labels.items() if _KEY.fullmatch(key) and _VALUE.fullmatch(value)}
    notes = {SANDBOX_LABEL: labels[SANDBOX_LABEL]} if SANDBOX_LABEL in labels else {}
    if SANDBOX_LABEL in notes:
        valid[SANDBOX_LABEL] = notes[SANDBOX_LABEL].rstrip("-_")
    others = json.dumps({key: value for key, value in labels.items() if key not in valid})
    notes |= {_OTHER_LABELS: others} if 2 < len(others) < _MOST_ANNOTATED else {}
    return {"name": name, "labels": valid, "annotations": notes}


def own_labels(home_id: str, role: str) -> dict[str, str]:
    return {HOME_LABEL: home_id, ROLE_LABEL: role}


def sandbox_of(found: Json) -> str | None:
    name = found["metadata"].get("annotations", {}).get(SANDBOX_LABEL)
    return str(name) if name else None


def role_of(found: Json) -> str:
    return str(found["metadata"].get("labels", {}).get(ROLE_LABEL, ""))
