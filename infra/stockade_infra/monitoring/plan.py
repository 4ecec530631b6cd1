"""The containers of Prometheus and Grafana, as plain data."""

from dataclasses import dataclass
from pathlib import Path

from stockade.plan import HOME_LABEL, ROLE_LABEL, Container, Mount, docker_name
from stockade.plan.folders import scratch
from stockade.plan.profile import PUBLISH_ADDRESS
from stockade.spec.units import GIB, MIB
from stockade_infra.monitoring.folder import MonitoringFolder

ROLES = ("prometheus", "grafana")
PIDS = 512
_NOBODY, _GRAFANA = 65534, 472
_PASSWORD = "/run/secrets/admin-password"


@dataclass(frozen=True)
class Service:
    image: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{PUBLISH_ADDRESS}:{self.port}"


def object_name(home_id: str, role: str) -> str:
    """Of the role's container, and of its volume."""
    return docker_name(home_id, "monitoring", role)


def plan_prometheus(home_id: str, folder: MonitoringFolder, own: Service) -> Container:
    command = (
        "--config.file=/etc/prometheus/prometheus.yaml",
        f"--web.listen-address={PUBLISH_ADDRESS}:{own.port}",
        "--storage.tsdb.path=/prometheus",
        "--storage.tsdb.retention.time=30d",
        "--storage.tsdb.retention.size=5GB",
    )
    mounts = {"/etc/prometheus": folder.path / "prometheus", "/etc/stockade/targets": folder.targets}
    return _container(home_id, "prometheus", own, _NOBODY, "/prometheus", mounts, command, {})


def plan_grafana(home_id: str, folder: MonitoringFolder, own: Service, prometheus: Service) -> Container:
    env = {
        "GF_SERVER_HTTP_ADDR": PUBLISH_ADDRESS,
        "GF_SERVER_HTTP_PORT": str(own.port),
        "GF_SECURITY_ADMIN_PASSWORD__FILE": _PASSWORD,
        "GF_SECURITY_DISABLE_GRAVATAR": "true",
        "GF_USERS_ALLOW_SIGN_UP": "false",
        "GF_AUTH_ANONYMOUS_ENABLED": "false",
        "GF_ANALYTICS_REPORTING_ENABLED": "false",
        "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
        "GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES": "false",
        "GF_PLUGINS_PREINSTALL_DISABLED": "true",
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": "/etc/stockade/dashboards/overview.json",
        "STOCKADE_PROMETHEUS_URL": prometheus.url,
    }
    mounts = {
        "/etc/grafana/provisioning": folder.path / "provisioning",
        "/etc/stockade/dashboards": folder.path / "grafana",
        _PASSWORD: folder.password,
    }
    return _container(home_id, "grafana", own, _GRAFANA, "/var/lib/grafana", mounts, (), env)


def _container(
    home_id: str,
    role: str,
    service: Service,
    uid: int,
    data: str,
    mounts: dict[str, Path],
    command: tuple[str, ...],
    env: dict[str, str],
) -> Container:
    name = object_name(home_id, role)
    binds = (Mount(str(source), target) for target, source in mounts.items())
    return Container(
        name=name,
        image=service.image,
        user=f"{uid}:{uid}",
        memory=GIB,
        cpus=1.0,
        pids=PIDS,
        labels={HOME_LABEL: home_id, ROLE_LABEL: f"monitoring-{role}"},
        command=command,
        env=env,
        tmpfs={"/tmp": scratch(64 * MIB, f"{uid}:{uid}", executable=False, mode="1777")},
        mounts=(*binds, Mount(name, data, read_only=False, kind="volume")),
    )
