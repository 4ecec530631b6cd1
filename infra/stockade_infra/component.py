"""The Sandbox component: Pulumi creates the Docker objects, and the supervisor admits and starts them.

On a cluster it declares only the claim and the lease, and the supervisor makes the pod.
"""

import dataclasses
import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import pulumi
import pulumi.dynamic
import pulumi_docker as docker
from pulumi import Output, ResourceOptions
from pulumi.output import UNKNOWN

from stockade import plan
from stockade.client import routes
from stockade.host.home import Home
from stockade.plan import profile
from stockade.plan.cluster import object_name
from stockade.plan.sandbox import gate as plan_gate
from stockade.plan.sandbox import has_timer
from stockade.plan.sandbox import timer as plan_timer
from stockade.spec.sandbox import SandboxSpec
from stockade_infra.providers import VERSION, ClaimProvider, LeaseProvider
from stockade_infra.sandbox import images, rendering
from stockade_infra.sandbox.docker_provider import docker_provider
from stockade_infra.sandbox.preparation import Prepared, failure, standing
from stockade_infra.sandbox.stack_context import one_line, prepare_for_stack

# In the order of a plan's networks.
_NETWORKS = ("inner", "outer")
_ANY_CONTAINER = plan.Container(name="", image="", user="", memory=0, cpus=0, pids=0, labels={})


class Claim(pulumi.dynamic.Resource, module="stockade", name="Claim"):
    """Reserves the name and the subnets. Its deletion sweeps up the containers and networks."""

    claim: Output[dict[str, Any]]


class Lease(pulumi.dynamic.Resource, module="stockade", name="Lease"):
    """The supervisor's admission of one gate and one agent."""

    expires_at: Output[str]
    notices: Output[list[str]]
    admitted_at: Output[float]


class Sandbox(pulumi.ComponentResource):
    """Declares a hardened agent container with its gate, networks and data volume, and has the supervisor start it.

    Relative paths in the spec, and `.env`, are looked up in `base`: by default the folder with Pulumi.yaml.
    Raises `pulumi.RunError` for a bad spec, a name or port that is taken, or a spec that the operator or the host
    cannot allow. An agent that fails as it starts fails the update.
    """

    container: Output[str]
    gate: Output[str]
    network: Output[str]
    volume: Output[str]
    urls: Output[list[str]]
    expires_at: Output[str]
    """The deadline as of the last admission or change of the spec. `stockade ls` has the current one."""

    def __init__(
        self,
        name: str,
        spec: SandboxSpec | Mapping[str, Any] | Prepared,
        opts: ResourceOptions | None = None,
        *,
        base: str | os.PathLike[str] | None = None,
    ) -> None:
        self._sandbox = sandbox = spec if isinstance(spec, Prepared) else prepare_for_stack(name, spec, base)
        super().__init__("stockade:index:Sandbox", name, None, opts)
        self._spec = sandbox.resolved.spec
        self._identity = {"version": VERSION, "home_id": Home().id, "name": name, "owner": sandbox.owner}
        for notice in sandbox.notices:
            pulumi.log.warn(notice, self)

        properties = self._identity | {"claim": None}
        self._reservation = Claim(ClaimProvider(), name, properties, ResourceOptions(parent=self))
        # A claim never changes, so one that exists stays known while an update of its resource is previewed.
        claim = Output.from_input(sandbox.held["claim"]) if sandbox.held else self._reservation.claim
        self._claim = claim.apply(plan.Claim.from_dict)
        if sandbox.pod_digest:
            self._declare_pod(sandbox.pod_digest)
        else:
            self._declare()
        self.register_outputs(self.summary())

    def _declare_pod(self, digest: str) -> None:
        """The lease is replaced, and with it the pod, when the digest or an image changes."""
        sandbox, identity = self._sandbox, self._identity
        facts = [Output.from_input(source.facts or UNKNOWN) for source in (sandbox.gate, sandbox.agent)]
        pod = _when(
            lambda *images: hashlib.sha256(repr((digest, *(i.id for i in images))).encode()).hexdigest(), *facts
        )
        lease = self._lease({"gate": pod, "agent": pod}, *facts, after=[self._reservation])
        names = (object_name(str(identity["home_id"]), sandbox.name, role) for role in ("agent", "data"))
        self.container, self.volume = map(Output.from_input, names)
        self.gate, self.network, self.urls = self.container, Output.from_input(""), Output.from_input([])
        self.expires_at = lease.expires_at

    def _declare(self) -> None:
        sandbox, spec, name = self._sandbox, self._spec, self._sandbox.name
        gate_image, gate_facts = images.existing(f"{name}-gate", sandbox.gate, self._options())
        if sandbox.context:
            agent_image, agent_facts = images.built(f"{name}-agent", sandbox, sandbox.context, self._options())
        else:
            agent_image, agent_facts = images.existing(f"{name}-agent", sandbox.agent, self._options())
        self._networks = [self._network(index, role) for index, role in enumerate(_NETWORKS)]
        planned = self._claim.apply(self._plan_volume)
        keys = rendering.volume_arguments(plan.Volume("", {}, {}))
        volume = docker.Volume(f"{name}-data", **_spread(planned, keys), opts=self._options(retain_on_delete=True))

        # The gate is planned without the agent's image, so that a new image does not preview a new gate.
        gate = self._container(
            "gate",
            _when(lambda claim, image: plan_gate(claim, image, spec.egress, spec.ports), self._claim, gate_facts),
            after=[gate_image],
        )
        sidecars = {"gate": gate}
        if has_timer(spec):
            sidecars["timer"] = self._container("timer", _when(plan_timer, self._claim, gate_facts), after=[gate_image])
        agent = self._container(
            "agent",
            _when(self._plan_agent, self._claim, gate_facts, agent_facts),
            after=[agent_image, volume],
            pid_mode=Output.concat("container:", sidecars.get("timer", gate).id),
        )
        ids = {role: container.id for role, container in (sidecars | {"agent": agent}).items()}
        lease = self._lease(ids, gate_facts, agent_facts)

        self.container, self.gate, self.volume = agent.name, gate.name, volume.name
        self.network = self._networks[0].name
        self.urls = Output.from_input([f"http://{profile.PUBLISH_ADDRESS}:{port.host}" for port in spec.ports])
        self.expires_at = lease.expires_at

    def summary(self) -> dict[str, Output[Any]]:
        """Return all outputs by name, for `pulumi.export`."""
        return {key: getattr(self, key) for key in ("container", "gate", "network", "volume", "urls", "expires_at")}

    def _prepare_quota(self) -> None:
        """Due before the volume is made, and again before a container that mounts it: a build may lie between."""
        if self._spec.limits.disk and not pulumi.runtime.is_dry_run():
            with one_line(self._sandbox.name):
                routes.prepare_volumes(self._sandbox.name, disk=self._spec.limits.disk).send()

    def _plan_volume(self, claim: plan.Claim) -> rendering.Arguments:
        self._prepare_quota()
        return rendering.volume_arguments(plan.volume(self._spec, claim))

    def _plan_agent(self, claim: plan.Claim, gate_image: plan.Image, agent_image: plan.Image) -> plan.Container:
        self._prepare_quota()
        with one_line(self._sandbox.name):
            planned = plan.plan(self._spec, claim, gate_image, agent_image, self._sandbox.resolved.passed)
            if planned.folders and not pulumi.runtime.is_dry_run():
                spec, image = self._spec.model_dump(mode="json"), dataclasses.asdict(agent_image)
                routes.prepare_volumes(self._sandbox.name, spec=spec, image=image).send()
        return planned.agent

    def _options(self, after: list[pulumi.Resource] | None = None, **more: Any) -> ResourceOptions:
        return ResourceOptions(
            parent=self, provider=docker_provider(), depends_on=[self._reservation, *(after or ())], **more
        )

    def _swept(self, after: list[pulumi.Resource] | None = None, **more: Any) -> ResourceOptions:
        """The claim's sweep also finds what a repair has renamed, and spares the provider's fixed waits."""
        return self._options(after, deleted_with=self._reservation, delete_before_replace=True, **more)

    def _network(self, index: int, role: str) -> docker.Network:
        planned = self._claim.apply(lambda claim: rendering.network_arguments(plan.networks(claim)[index]))
        keys = rendering.network_arguments(plan.Network("", "10.0.0.0/29", True, {}, {}))
        options = self._swept(ignore_changes=list(rendering.NETWORK_UNCOMPARED))
        return docker.Network(f"{self._sandbox.name}-{role}", **_spread(planned, keys), opts=options)

    def _container(
        self, role: str, planned: Output[plan.Container], after: list[pulumi.Resource], **more: Any
    ) -> docker.Container:
        arguments = _spread(planned.apply(rendering.container_arguments), rendering.container_arguments(_ANY_CONTAINER))
        if role == "agent" and (self._sandbox.resolved.passed or self._sandbox.confidential):
            arguments["envs"] = Output.secret(arguments["envs"])
        network_ids = Output.all(*(network.id for network in self._networks))
        return docker.Container(
            f"{self._sandbox.name}-{role}",
            **rendering.hardening(),
            **arguments,
            **more,
            # A network that is made anew needs new containers. This setting is unused without `wait` and
            # never reaches Docker, so it can carry that change.
            wait_timeout=network_ids.apply(lambda ids: zlib.crc32("".join(ids).encode()) >> 1),
            # A change in place would look like drift to the supervisor, which would undo it.
            opts=self._swept(after, replace_on_changes=["*"], ignore_changes=list(rendering.CONTAINER_UNCOMPARED)),
        )

    def _lease(
        self, ids: Mapping[str, Output[str]], *facts: Output[Any], after: list[pulumi.Resource] | None = None
    ) -> Lease:
        sandbox, began = self._sandbox, time.time()
        gate_image, agent_image = (image.apply(lambda i: json.dumps(dataclasses.asdict(i))) for image in facts)
        # As JSON text, since Pulumi would turn every number into a float.
        spec = json.dumps(self._spec.model_dump(mode="json"), sort_keys=True)
        properties = self._identity | {
            "spec": Output.secret(spec) if sandbox.confidential else spec,
            "passed": Output.secret(json.dumps(sandbox.resolved.passed)) if sandbox.resolved.passed else "{}",
            "base": str(sandbox.base),
            "secret_names": list(self._spec.secret_names),
            "secret_digest": sandbox.secret_digest,
            **{f"{role}_id": each for role, each in ids.items()},
            "gate_image": gate_image,
            "agent_image": agent_image,
            **({"copied": sandbox.copied} if sandbox.copied else {}),
        }
        outputs = dict.fromkeys(("expires_at", "notices", "admitted_at"))
        lease = Lease(
            LeaseProvider(), sandbox.name, properties | outputs, ResourceOptions(parent=self, depends_on=after)
        )

        def announce(notices: list[str] | None, admitted_at: float) -> None:
            for notice in (notices or ()) if admitted_at >= began else standing(sandbox.name):
                pulumi.log.warn(notice, self)
            # Pulumi still finishes every resource that is declared, so the other sandboxes are deployed.
            if not pulumi.runtime.is_dry_run() and (account := failure(sandbox.name)):
                raise pulumi.RunError(f"Sandbox {sandbox.name}: {account}")

        _when(announce, lease.notices, lease.admitted_at)
        return lease


def _when(function: Callable[..., Any], *inputs: Any) -> Output[Any]:
    return Output.all(*inputs).apply(lambda values: function(*values))


def _spread(arguments: Output[rendering.Arguments], keys: rendering.Arguments) -> dict[str, Any]:
    """One Output for each keyword, from one Output of all of them."""
    return {key: arguments[key] for key in keys}
