"""What `extend`, `stop` and `start` share: one request, and one line on how the sandbox then stands."""

import json
from typing import Any

import click

from stockade.client.connection import call
from stockade.spec.sandbox import check_name


def change(name: str, action: str, body: dict[str, Any], as_json: bool) -> None:
    row = call("POST", f"/v1/sandboxes/{check_name(name)}/{action}", body)
    ends = f" It expires at {row['expires_at']}." if row["state"] in ("running", "stopped") else ""
    click.echo(json.dumps(row) if as_json else f"{name} is {row['state']}.{ends}")
