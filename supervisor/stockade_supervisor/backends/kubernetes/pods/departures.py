"""Finds where a pod departs from what was asked for, as when a webhook has changed it. Pure."""

from collections.abc import Iterator
from typing import Any

from stockade_supervisor.backends.kubernetes.api.client import Json

_QUANTITIES = ("memory", "cpu", "sizeLimit")
# A cluster may add to these, or change them, and weakens no promise by that.
_FREE = ("tolerations", "imagePullSecrets", "imagePullPolicy", "requests", "affinity", "annotations")


def amount(quantity: object) -> float:
    """The server writes 1073741824 as 1Gi, and 1000m as 1."""
    from lightkube.utils.quantity import parse_quantity

    return float(parse_quantity(str(quantity)) or 0) if quantity else 0.0


def departures(asked: Json, found: Json) -> list[str]:
    """The paths of the fields that differ. What the server has only filled in is none of them."""
    intruders = ["spec.ephemeralContainers"] if found["spec"].get("ephemeralContainers") else []
    return [*(path for part in ("metadata", "spec") for path in _compare(part, asked[part], found[part])), *intruders]


def _compare(path: str, asked: Any, found: Any) -> Iterator[str]:
    if isinstance(asked, dict):
        for key, value in asked.items():
            if key in _QUANTITIES and isinstance(value, str) and not path.endswith(("labels", "nodeSelector")):
                yield from [f"{path}.{key}"] if amount(value) != amount((found or {}).get(key)) else []
            elif key not in _FREE:
                yield from _compare(f"{path}.{key}", value, (found or {}).get(key))
    elif isinstance(asked, list) and len(asked) == len(found or ()):
        for number, (one, other) in enumerate(zip(asked, found or (), strict=True)):
            yield from _compare(f"{path}[{one.get('name', number) if isinstance(one, dict) else number}]", one, other)
    elif asked != found and (asked or found):
        yield path
