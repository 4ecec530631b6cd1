"""Reads a Terraform schema, and gives each field the name and shape that pulumi_docker uses."""

import json
from dataclasses import dataclass
from typing import Any

from stockade_infra.bridge import wire

RESOURCES = {
    "docker:index/container:Container": "docker_container",
    "docker:index/network:Network": "docker_network",
    "docker:index/remoteImage:RemoteImage": "docker_image",
    "docker:index/volume:Volume": "docker_volume",
}

# Lists whose Pulumi name is not the regular plural.
IRREGULAR = {"command": "command", "networks_advanced": "networks_advanced"}


@dataclass(frozen=True)
class Field:
    name: str
    many: bool = False
    """Terraform holds a list or a set."""
    unordered: bool = False
    computed: bool = False
    block: bool = False
    lone: bool = False
    """A list of at most one block, which Pulumi shows as an object."""
    fields: tuple["Field", ...] | None = None
    """The members, if the value or each of its items is an object."""

    @property
    def pulumi_name(self) -> str:
        name = self.name
        if self.many and not self.lone:
            name = IRREGULAR.get(name) or _plural(name)
        first, *rest = name.split("_")
        return first + "".join(word.capitalize() for word in rest)


Fields = tuple[Field, ...]


def _plural(name: str) -> str:
    if name.endswith("s"):
        return name
    return name + ("es" if name.endswith("ch") else "s")


def _attribute(name: str, kind: Any, computed: bool) -> Field:
    container = kind[0] if isinstance(kind, list) else None
    many = container in ("list", "set")
    item = kind[1] if many else kind
    fields = None
    if isinstance(item, list) and item[0] == "object":
        fields = tuple(_attribute(key, member, computed) for key, member in item[1].items())
    return Field(name, many=many, unordered=container == "set", computed=computed, fields=fields)


def read_block(block: Any) -> Fields:
    attributes = (_attribute(entry.name, json.loads(entry.type), entry.computed) for entry in block.attributes)
    blocks = (
        Field(
            entry.name,
            many=entry.nesting != wire.NESTING_SINGLE,
            unordered=entry.nesting == wire.NESTING_SET,
            block=True,
            lone=entry.most == 1,
            fields=read_block(entry.block),
        )
        for entry in block.blocks
    )
    return (*attributes, *blocks)
