"""`stockade monitoring`: Prometheus and Grafana for this home."""

import json

import click

from stockade.host.access import require_local, require_owner
from stockade.host.home import Home
from stockade_cli.views.progress import Progress

_PORT = click.IntRange(0, 65535)


@click.group("monitoring")
def command() -> None:
    """Deploy or remove Prometheus and Grafana, on loopback.

    \b
    Example:
      stockade monitoring up
    """


@command.command("up")
@click.option("--prometheus-image", metavar="IMAGE", help="Instead of the official one.")
@click.option("--grafana-image", metavar="IMAGE", help="Instead of the official one.")
@click.option("--prometheus-port", type=_PORT, metavar="PORT", help="Default: the last one, 9090, or any that is free.")
@click.option("--grafana-port", type=_PORT, metavar="PORT", help="Default: the last one, 3000, or any that is free.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def up(
    prometheus_image: str | None,
    grafana_image: str | None,
    prometheus_port: int | None,
    grafana_port: int | None,
    as_json: bool,
) -> None:
    """Deploy or update both, with alerts and dashboards, and print the URLs.

    With package mirrors only, Prometheus is built from Debian's package and Grafana is left out.

    \b
    Examples:
      stockade monitoring up
      stockade monitoring up --grafana-image registry.example.com/grafana:12.2.1
    """
    require_local()
    require_owner(Home().path)

    from stockade_cli.monitoring import stack

    images = {"prometheus": prometheus_image, "grafana": grafana_image}
    with Progress() as progress:
        facts = stack.up(images, {"prometheus": prometheus_port, "grafana": grafana_port}, progress)
    if as_json:
        click.echo(json.dumps(facts | {"notices": progress.notices}))
        return
    click.echo(f"Prometheus  {facts['prometheus_url']}")
    click.echo(f"Grafana     {facts['grafana_url'] or 'left out'}")
    if facts["grafana_url"]:
        click.echo(f"Log in as {facts['grafana_user']}, with the password in {facts['grafana_password_file']}")


@command.command("down")
@click.option("--purge", is_flag=True, help="Delete the stored metrics, Grafana's database and its password too.")
@click.option("--json", "as_json", is_flag=True, help="Print `removed` and `purged`.")
def down(purge: bool, as_json: bool) -> None:
    """Remove both. Their data is kept for the next `up`.

    \b
    Example:
      stockade monitoring down --purge
    """
    require_local()
    require_owner(Home().path)

    from stockade_cli.monitoring import stack

    with Progress() as progress:
        done = stack.down(progress, purge=purge)
    if as_json:
        click.echo(json.dumps(done))
    elif done["purged"]:
        click.echo("Removed monitoring and its data." if done["removed"] else "Deleted the data of monitoring.")
    elif done["removed"]:
        click.echo("Removed monitoring. Its data is kept; `stockade monitoring down --purge` deletes it.")
    else:
        click.echo("Monitoring was not deployed.")
