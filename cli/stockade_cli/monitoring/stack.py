"""Deploys and removes a home's monitoring stack."""

import json
import shutil
from collections.abc import Mapping
from typing import Any

from stockade.client import answers, routes
from stockade.errors import Refused, Unavailable
from stockade.host.home import Home
from stockade_cli.monitoring import checks
from stockade_infra.monitoring.folder import MonitoringFolder
from stockade_infra.monitoring.plan import PIDS, ROLES, Service, object_name
from stockade_infra.stacks.driver import Driver
from stockade_infra.stacks.progress import Listener
from stockade_supervisor.daemon import wiring

PROMETHEUS_IMAGE = "prom/prometheus:v3.5.0"
GRAFANA_IMAGE = "grafana/grafana:12.2.1"
_READY_SECONDS = 120
_SCRAPE_SECONDS = 40


def up(images: Mapping[str, str | None], ports: Mapping[str, int | None], listener: Listener) -> dict[str, Any]:
    """`images` and `ports` hold what the user named, by role."""
    home = Home()
    driver, folder = _driver(home, listener), MonitoringFolder(home)
    with driver.exclusive():
        status = _status()
        listener.wait("Checking the images")
        containers, defaults = _containers(home), {"prometheus": PROMETHEUS_IMAGE, "grafana": GRAFANA_IMAGE}
        found = {role: containers.image(images[role], defaults[role], listener.notice) for role in ROLES}
        found["prometheus"] = found["prometheus"] or containers.prometheus_from_mirrors(listener.notice)
        last, running = _last_ports(folder), containers.running()
        services: dict[str, Service] = {}
        for role, image in found.items():
            taken = [
                *(each.port for each in services.values()),
                *(port or 0 for key, port in ports.items() if key != role),
            ]
            if image:
                port = checks.choose_port(role, ports[role], last.get(role), holds_last=role in running, taken=taken)
                services[role] = Service(image, port)
        # The state holds nothing that is not declared again, so after any mishap it is simplest to begin anew.
        if not driver.exists or driver.unfinished or running != last.keys():
            _clear(home, driver)
        _deploy(driver, services)
        (folder.path / "ports.json").write_text(json.dumps({role: each.port for role, each in services.items()}))
        for role, service in services.items():
            listener.wait(f"Waiting for {role}")
            _await_ready(home, role, service, driver)
    grafana = services.get("grafana")
    if not grafana:
        listener.notice(
            f"Grafana was left out: {GRAFANA_IMAGE} cannot be pulled, and the package mirrors have no "
            "Grafana. Load that image with `docker load`, or name another with --grafana-image."
        )
    listener.wait("Waiting for the first scrape")
    if status["metrics_url"] is None:
        listener.notice(f"Prometheus has nothing to scrape yet. {' '.join(status['problems'])}")
    elif not checks.within(_SCRAPE_SECONDS, lambda: checks.scrapes_supervisor(services["prometheus"].port)):
        listener.notice(f"Prometheus has not reached the supervisor. {services['prometheus'].url}/targets says why.")
    return {
        "prometheus_url": services["prometheus"].url,
        "grafana_url": grafana and grafana.url,
        "grafana_user": grafana and "admin",
        "grafana_password_file": grafana and str(folder.password),
    }


def down(listener: Listener, *, purge: bool) -> dict[str, bool]:
    home = Home()
    driver = _driver(home, listener)
    with driver.exclusive():
        _status()
        listener.wait("Removing the containers")
        removed = _clear(home, driver)
        purged = purge and _containers(home).remove_volumes()
        if purge:
            shutil.rmtree(MonitoringFolder(home).path, ignore_errors=True)
    return {"removed": removed, "purged": purged}


def _status() -> answers.Status:
    """A copy of a home has the same labels, and would change the original's containers."""
    status = routes.status().send()
    if status.get("read_only"):
        raise Refused(status["problems"][-1])
    return status


def _containers(home: Home) -> wiring.MonitoringContainers:
    return wiring.MonitoringContainers({role: object_name(home.id, role) for role in ROLES})


def _driver(home: Home, listener: Listener) -> Driver:
    return Driver(f"stockade-monitoring-{home.id}", "monitoring", listener, home)


def _deploy(driver: Driver, services: Mapping[str, Service]) -> None:
    from stockade_infra.monitoring.component import Monitoring

    def program() -> None:
        Monitoring("monitoring", services["prometheus"], services.get("grafana"))

    driver.up(program)


def _await_ready(home: Home, role: str, service: Service, driver: Driver) -> None:
    def settled() -> bool:
        return checks.is_ready(role, service.port) or role not in _containers(home).running()

    checks.within(_READY_SECONDS, settled)
    if not checks.is_ready(role, service.port):
        said = _containers(home).last_words(role)
        # Left alone, Docker would restart it for ever.
        _clear(home, driver)
        raise Unavailable(
            f"{role.title()} did not answer at {service.url}, so monitoring was removed again. Check that "
            f"{service.image} is a {role.title()} image, and that Docker's host network is this host's. "
            + (f"The log ended with:\n{said}" if said else "It logged nothing.")
        )
    _containers(home).limit_pids(role, PIDS)


def _last_ports(folder: MonitoringFolder) -> dict[str, int]:
    try:
        return {role: int(port) for role, port in json.loads((folder.path / "ports.json").read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _clear(home: Home, driver: Driver) -> bool:
    removed = _containers(home).remove()
    if driver.exists:
        driver.forget()
    return removed
