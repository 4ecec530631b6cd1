"""Kubernetes objects as plain data, and their YAML."""

from collections.abc import Iterable
from typing import Any

import yaml

Object = dict[str, Any]
LABELS = {"app.kubernetes.io/name": "stockade"}


class _Dumper(yaml.SafeDumper):
    """For people to review: no anchors, and a file's text as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def declare(api: str, kind: str, name: str, namespace: str | None, **body: Any) -> Object:
    """Without a namespace, the object is cluster-wide."""
    metadata = present(name=name, namespace=namespace, labels=dict(LABELS))
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


def present(**fields: Any) -> Object:
    """Only the fields that hold something. The API server drops the rest, so `kubectl apply` would see a change."""
    return {key: value for key, value in fields.items() if value}


def as_yaml(documents: Iterable[Object]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=120)
