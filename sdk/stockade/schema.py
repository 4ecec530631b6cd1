"""JSON Schemas of the spec and config.yaml, for editors. `python -m stockade.schema [FOLDER]` writes them.

They describe what people write ("1h", "512m"), not the parsed values. Checks between keys are the models'.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from stockade.config import Config
from stockade.spec.model import Model
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import BYTES, NUMBER, SECONDS, format_duration, format_size

Schema = dict[str, Any]

FILES: dict[str, type[Model]] = {"sandbox.json": SandboxSpec, "config.json": Config}


def _any_case(units: Iterable[str]) -> str:
    """JSON Schema's patterns have no flag for this."""
    return "|".join("".join(f"[{letter}{letter.upper()}]" for letter in unit) for unit in units if unit)


_FORMATS = {
    "duration": (rf"^(?:{NUMBER}|(?:{NUMBER} *(?:{_any_case(SECONDS)}) *)+)$", format_duration),
    "size": (rf"^{NUMBER} *(?:{_any_case(BYTES)})?$", format_size),
}
# Models that can also be written as one line.
_TEXT_FORMS = {"Mount": ":/", "Port": "[0-9] ?: ?[0-9]"}
# Quoted numbers and booleans are read too, and YAML 1.2 editors take `yes` and `no` for text.
_QUOTED = {
    "integer": r"^[0-9][0-9_]*$",
    "number": rf"^{NUMBER}$",
    "boolean": f"^(?:{_any_case(['true', 'false', 'yes', 'no', 'on', 'off'])})$",
}


def json_schema(model: type[Model]) -> Schema:
    schema = model.model_json_schema()
    definitions = schema.setdefault("$defs", {})
    _widen_model(schema)
    schema["type"] = ["object", "null"]
    for name, definition in definitions.items():
        _widen_model(definition)
        if name in _TEXT_FORMS:
            definition |= {"type": ["object", "string"], "pattern": _TEXT_FORMS[name]}
    for name, (pattern, _) in _FORMATS.items():
        definitions[name] = {"type": ["string", "number"], "pattern": pattern, "minimum": 0}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


def render(model: type[Model]) -> str:
    return json.dumps(json_schema(model), indent=2) + "\n"


def _widen_model(model: Schema) -> None:
    for key, field in model.get("properties", {}).items():
        field.pop("title", None)
        notes = {note: field.pop(note) for note in ("description", "default") if note in field}
        value = field.get("anyOf", [field])[0]
        if notes.get("default") is None:
            notes.pop("default", None)
        elif value.get("format") in _FORMATS:
            notes["default"] = _FORMATS[value["format"]][1](notes["default"])
        forms = _forms(key, value)
        if key not in model.get("required", ()):
            forms.append({"type": "null"})
        model["properties"][key] = notes | ({"anyOf": forms} if len(forms) > 1 else forms[0])


def _forms(key: str, value: Schema) -> list[Schema]:
    kind = value.get("type")
    if value.get("format") in _FORMATS:
        return [{"$ref": f"#/$defs/{value['format']}"}]
    if kind == "array" and key not in ("command", "entrypoint", "argv") and "items" in value:
        return [value, {"type": "string", "allOf": [value["items"]]}]
    if "patternProperties" in value:
        return [value | {"additionalProperties": False}]
    if isinstance(kind, str) and kind in _QUOTED:
        return [value, {"type": "string", "pattern": _QUOTED[kind]}]
    return [value]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stockade.schema", description="Write the JSON Schemas.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/schema"), help="default: docs/schema")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for name, model in FILES.items():
        (folder / name).write_text(render(model))
        print(folder / name)


if __name__ == "__main__":
    main()
