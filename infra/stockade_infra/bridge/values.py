"""Converts property values between Pulumi and Terraform, and compares them."""

from collections.abc import Mapping
from typing import Any

import msgpack

from stockade_infra.bridge.schema import Field, Fields

# How each side writes a value that is not known until the update runs.
PULUMI_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
UNKNOWN = msgpack.ExtType(0, b"\0")

State = dict[str, Any]


def pack(state: State | None) -> dict[str, bytes]:
    return {"msgpack": msgpack.packb(state)}


def unpack(value: Any) -> State | None:
    if not value.msgpack:
        return None
    state: State | None = msgpack.unpackb(value.msgpack, ext_hook=lambda _code, _data: UNKNOWN)
    return state


def to_terraform(fields: Fields, properties: Mapping[str, Any]) -> State:
    return {field.name: _field_to_terraform(field, properties.get(field.pulumi_name)) for field in fields}


def _field_to_terraform(field: Field, value: Any) -> Any:
    if value is None:
        return [] if field.block and field.many else None
    if field.fields is None or value == PULUMI_UNKNOWN:
        return _plain(value)
    if not field.many:
        return to_terraform(field.fields, value)
    items = [value] if field.lone else value
    return [UNKNOWN if item == PULUMI_UNKNOWN else to_terraform(field.fields, item) for item in items]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return UNKNOWN if value == PULUMI_UNKNOWN else value


def to_pulumi(fields: Fields, state: State) -> dict[str, Any]:
    properties = {}
    for field in fields:
        value = state[field.name]
        if value is not None and field.fields is not None:
            items = [to_pulumi(field.fields, item) for item in (value if field.many else [value])]
            value = items if field.many and not field.lone else next(iter(items), None)
        if value is not None:
            properties[field.pulumi_name] = value
    return properties


def strays(fields: Fields, properties: Mapping[str, Any]) -> list[str]:
    """The properties that the schema lacks. Dropping one silently could drop a piece of hardening."""
    known = {field.pulumi_name: field for field in fields}
    found = [name for name in properties if name not in known and not name.startswith("__")]
    for name, field in known.items():
        value = properties.get(name)
        for item in value if isinstance(value, list) else [value]:
            if field.fields is not None and isinstance(item, dict):
                found += [f"{name}.{stray}" for stray in strays(field.fields, item)]
    return found


def propose(fields: Fields, prior: State | None, config: State) -> State:
    """What the program asks for, with the provider's earlier answers where the program is silent."""
    if prior is None:
        return config
    proposed = dict(config)
    for field in fields:
        old, new = prior[field.name], config[field.name]
        if new is None and field.computed:
            proposed[field.name] = old
        elif field.block and field.fields and old and isinstance(new, list) and not field.unordered:
            proposed[field.name] = [
                item if item is UNKNOWN or index >= len(old) else propose(field.fields, old[index], item)
                for index, item in enumerate(new)
            ]
    return proposed


def same(field: Field, one: Any, other: Any) -> bool:
    return bool(_canonical(field, one) == _canonical(field, other))


def _canonical(field: Field, value: Any) -> Any:
    """A form in which sets have no order and, as for the provider, null equals zero or empty."""
    if not value or value is UNKNOWN:
        return value or None
    items = value if field.many else [value]
    if field.fields is not None:
        items = [
            item if item is UNKNOWN else [_canonical(member, item[member.name]) for member in field.fields]
            for item in items
        ]
    return sorted(items, key=repr) if field.unordered else items
