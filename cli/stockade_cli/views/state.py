"""Says in one line how a sandbox stands after a change to its life."""

import json

import click

from stockade.client.answers import Row


def report(row: Row, as_json: bool) -> None:
    ends = f" It expires at {row['expires_at']}." if row["state"] in ("running", "paused", "stopped") else ""
    click.echo(json.dumps(row) if as_json else f"{row['name']} is {row['state']}.{ends}")
