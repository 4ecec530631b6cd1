"""The few messages of Terraform's plugin protocol 6 that the bridge exchanges.

They are declared here because the published stubs hold protobuf back by a major version.
Protobuf skips the fields that are left out.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# message -> field -> (number, type); a leading * marks a repeated field.
MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Empty": {},
    "Value": {"msgpack": (1, "bytes")},
    "Step": {"name": (1, "string")},
    "Path": {"steps": (1, "*Step")},
    "Diagnostic": {"severity": (1, "int64"), "summary": (2, "string"), "detail": (3, "string")},
    "Attribute": {"name": (1, "string"), "type": (2, "bytes"), "computed": (6, "bool")},
    "Nested": {"name": (1, "string"), "block": (2, "Block"), "nesting": (3, "int64"), "most": (5, "int64")},
    "Block": {"attributes": (2, "*Attribute"), "blocks": (3, "*Nested")},
    "Schema": {"block": (2, "Block")},
    "NamedSchema": {"name": (1, "string"), "schema": (2, "Schema")},
    "Schemas": {
        "provider": (1, "Schema"),
        "resources": (2, "*NamedSchema"),
        "diagnostics": (4, "*Diagnostic"),
    },
    "Outcome": {"diagnostics": (1, "*Diagnostic")},
    "Configure": {"config": (2, "Value")},
    "Read": {"kind": (1, "string"), "state": (2, "Value"), "private": (3, "bytes")},
    "Found": {"state": (1, "Value"), "diagnostics": (2, "*Diagnostic"), "private": (3, "bytes")},
    "Change": {
        "kind": (1, "string"),
        "prior": (2, "Value"),
        "wanted": (3, "Value"),
        "config": (4, "Value"),
        "private": (5, "bytes"),
    },
    "Planned": {
        "state": (1, "Value"),
        "replace": (2, "*Path"),
        "private": (3, "bytes"),
        "diagnostics": (4, "*Diagnostic"),
    },
    "Applied": {"state": (1, "Value"), "private": (2, "bytes"), "diagnostics": (3, "*Diagnostic")},
}

# method -> (request, reply)
METHODS = {
    "GetProviderSchema": ("Empty", "Schemas"),
    "ConfigureProvider": ("Configure", "Outcome"),
    "ReadResource": ("Read", "Found"),
    "PlanResourceChange": ("Change", "Planned"),
    "ApplyResourceChange": ("Change", "Applied"),
}

SEVERITY_ERROR = 1
NESTING_SINGLE = 1
NESTING_SET = 3


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="terraform.proto", syntax="proto3")
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, written) in fields.items():
            field = message.field.add(name=field_name, number=number)
            kind = written.removeprefix("*")
            field.label = field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED
            if kind in MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in MESSAGES}


CLASSES = _classes()
