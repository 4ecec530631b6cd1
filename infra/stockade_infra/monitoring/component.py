"""The Pulumi component that runs Prometheus and Grafana for a home."""

from dataclasses import replace

import pulumi
import pulumi_docker as docker
from pulumi import ResourceOptions

from stockade import plan
from stockade.host.home import Home
from stockade_infra.monitoring.folder import MonitoringFolder
from stockade_infra.monitoring.plan import Service, plan_grafana, plan_prometheus
from stockade_infra.sandbox import rendering
from stockade_infra.sandbox.docker_provider import docker_provider

_OWN_NETWORK_ONLY = ("sysctls", "dns", "dns_searches", "hostname", "networks_advanced", "ports")
_LEFT_TO_THE_IMAGE = ("entrypoints", "working_dir")


class Monitoring(pulumi.ComponentResource):
    """Both containers share the host's network, the only place from which a loopback /metrics can be reached.

    They listen on loopback themselves. That is also tighter than a published port, which neighbours on the LAN can
    reach on engines before 28.
    """

    def __init__(
        self, name: str, prometheus: Service, grafana: Service | None, opts: ResourceOptions | None = None
    ) -> None:
        super().__init__("stockade:index:Monitoring", name, None, opts)
        home = Home()
        folder = MonitoringFolder(home)
        if not pulumi.runtime.is_dry_run():
            folder.write()
        self._declare(f"{name}-prometheus", plan_prometheus(home.id, folder, prometheus), folder.digest)
        if grafana:
            self._declare(f"{name}-grafana", plan_grafana(home.id, folder, grafana, prometheus), folder.digest)
        self.prometheus_url, self.grafana_url = prometheus.url, grafana and grafana.url
        self.register_outputs({"prometheus_url": self.prometheus_url, "grafana_url": self.grafana_url})

    def _declare(self, name: str, planned: plan.Container, digest: str) -> None:
        common = ResourceOptions(parent=self, provider=docker_provider())
        image = docker.RemoteImage(name, name=planned.image, keep_locally=True, opts=common)
        volume = docker.Volume(
            name,
            **rendering.volume_arguments(plan.Volume(planned.name, {}, planned.labels)),
            opts=common.merge(ResourceOptions(retain_on_delete=True)),
        )
        # Both programs read most of their files only when they start, so new files make a new container.
        planned = replace(planned, labels={**planned.labels, "stockade.files": digest})
        arguments = rendering.hardening() | rendering.container_arguments(planned)
        arguments |= {"image": image.image_id, "network_mode": "host", "restart": "unless-stopped", "start": True}
        arguments |= {"command": arguments["command"] or None, "destroy_grace_seconds": 10}
        uncompared = list(rendering.CONTAINER_UNCOMPARED)
        docker.Container(
            name,
            **{key: value for key, value in arguments.items() if key not in (*_OWN_NETWORK_ONLY, *_LEFT_TO_THE_IMAGE)},
            opts=common.merge(
                ResourceOptions(depends_on=[volume], delete_before_replace=True, ignore_changes=uncompared)
            ),
        )
