"""Writes the JSON Schemas, the OpenAPI file and the page of commands from the code."""

from pathlib import Path

import click

from stockade import schema
from stockade_cli.main import cli
from stockade_supervisor.policy.rules.policy_file import Policy
from tests.compatibility.surface import commands
from tests.support.routes import openapi_text

DOCS = Path(__file__).parents[1] / "docs"


def commands_page():
    parts = ["# Commands\n\nThis is each command's `--help`. `make generate` writes it.\n"]
    for path, command in commands():
        widths = {"terminal_width": 100, "max_content_width": 100}
        shown = command.get_help(click.Context(command, info_name=path, **widths, **cli.context_settings))
        parts.append(f"## {path}\n\n```text\n{shown}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    for name, model in (schema.FILES | {"policy.json": Policy}).items():
        (DOCS / "schema" / name).write_text(schema.render(model))
    (DOCS / "schema/openapi.json").write_text(openapi_text())
    (DOCS / "commands.md").write_text(commands_page())
