"""The published JSON Schemas and the reference page, held to the models."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from stockade.config import Config
from stockade.errors import InvalidInput
from stockade.loading.documents import load_document
from stockade.schema import FILES, json_schema, render
from stockade.spec.sandbox import SandboxSpec

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "files.md").read_text()
EXAMPLES = re.findall(r"```yaml\n(# yaml-language-server: \S+/(\S+)\n.*?)```", PAGE, re.DOTALL)


def editor_accepts(model, text):
    return Draft202012Validator(json_schema(model)).is_valid(yaml.safe_load(text))


@pytest.mark.parametrize("name", FILES)
def test_published_schemas_are_current(name):
    published = json.loads((DOCS / "schema" / name).read_text())
    Draft202012Validator.check_schema(published)
    assert published == json.loads(render(FILES[name])), "Run: python -m stockade.schema"


@pytest.mark.parametrize(
    ("model", "text"),
    [
        *[(FILES[name], text) for text, name in EXAMPLES],
        (SandboxSpec, ""),
        (
            SandboxSpec,
            "{ttl: 5 Min, max_ttl: 1h30m, grace: 5, limits: {memory: 512Mi, pids: '64'}, env: null}",
        ),
        (SandboxSpec, "{command: [sleep, 5], env: {A: no, B: 1.10}, tmp: {exec: 'no'}, pass_env: A}"),
        (SandboxSpec, "{mounts: ['a:/opt/a'], ports: [{host: 1, agent: 2}], egress: {allow: a.test}}"),
        (Config, "{socket_group: 999, approvers: [1001], fallbacks: host}"),
    ],
)
def test_editor_and_product_both_accept(tmp_path, model, text):
    (tmp_path / "file").write_text(text)
    load_document(tmp_path / "file", model)
    assert editor_accepts(model, text)


@pytest.mark.parametrize(
    "text",
    [
        "tll: 1h",
        "ttl: soon",
        "limits: {memory: '1,5g'}",
        "command: ls -l",
        "restart: always",
        "env: {A-B: c}",
        "ports: [8080]",
        "mounts: [{source: a}]",
        "credentials: [a]",
    ],
)
def test_editor_and_product_both_refuse(text):
    assert not editor_accepts(SandboxSpec, text)
    with pytest.raises(InvalidInput):
        SandboxSpec.parse(yaml.safe_load(text))


@pytest.mark.parametrize("name", FILES)
def test_the_reference_has_an_example_and_every_key(name):
    assert name in [schema for _, schema in EXAMPLES]
    schema = json_schema(FILES[name])
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", PAGE))
    assert keys <= set(re.findall(r"\w+", first_cells))
