"""What `doctor` asks a cluster, and what it makes of the answers. It makes nothing there."""

import contextlib
import re
from collections.abc import AsyncIterator

from stockade.config import Config
from stockade.errors import StockadeError
from stockade.host.home import Home
from stockade.plan import Container, profile
from stockade.plan.cluster import rights
from stockade.spec.cluster import Kubernetes
from stockade.spec.sandbox import DEFAULT_CPUS, DEFAULT_MEMORY, DEFAULT_PIDS
from stockade_supervisor.backends.findings import Diagnosis, Finding, from_error
from stockade_supervisor.backends.kubernetes.api.client import Api, Json
from stockade_supervisor.backends.kubernetes.api.credentials import Credentials
from stockade_supervisor.backends.kubernetes.api.refusals import APPLY, Rejected
from stockade_supervisor.backends.kubernetes.cluster import CLAIMS, address_of
from stockade_supervisor.backends.kubernetes.images.registry import Unreadable, read_image
from stockade_supervisor.backends.kubernetes.pods import naming
from stockade_supervisor.backends.kubernetes.pods.departures import departures
from stockade_supervisor.backends.kubernetes.pods.rendering import Renderer, Shape

OLDEST = (1, 33)
"""From this release on, sidecars are stable and a pod can be resized."""
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_TRIAL = {"dryRun": "All"}
_NAME = "stockade-doctor"


async def diagnose(home: Home, config: Config, settings: Kubernetes, own: tuple[str, str]) -> Diagnosis:
    """`own` are the references of the gate's image and the agent's."""
    findings: list[Finding] = []
    address = ""
    try:
        async with contextlib.aclosing(Api(Credentials(home, settings), settings.namespace)) as api:
            address = address_of(api)
            async for finding in _findings(api, Renderer(config, settings, own), settings, own):
                findings.append(finding)
    except StockadeError as error:
        findings = [*(each for each in findings if each.name != "cluster"), from_error("cluster", error)]
    return Diagnosis(address, of_engine=findings)


async def _findings(api: Api, renderer: Renderer, settings: Kubernetes, own: tuple[str, str]) -> AsyncIterator[Finding]:
    version = str((await api.call("GET", "/version"))["gitVersion"])
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST:
        yield Finding("cluster", "fail", f"Kubernetes {version} is too old.", f"Use {OLDEST[0]}.{OLDEST[1]} or later.")
        return
    yield Finding("cluster", "ok", f"Kubernetes {version} at {api.server}, namespace {api.namespace}")
    if missing := [right async for right in _missing_rights(api, settings)]:
        yield Finding("rights", "fail", f"RBAC does not allow: {', '.join(missing)}.", f"Apply {APPLY}.")
        return
    yield Finding("rights", "ok", "RBAC allows all that the supervisor does")
    labels = naming.own_labels("doctor", "helper")
    agent = Container("", own[1], str(profile.AGENT_UID), DEFAULT_MEMORY, DEFAULT_CPUS, DEFAULT_PIDS, labels)
    asked = renderer.pod(Shape(_NAME, agent))
    yield await _admission(api, asked)
    yield await _policy(api, asked)
    yield await _storage(api, settings)
    yield await _images(api, settings, own)


async def _missing_rights(api: Api, settings: Kubernetes) -> AsyncIterator[str]:
    for right in rights(settings):
        resource, _, subresource = right.resource.partition("/")
        for verb, name in ((verb, name) for verb in right.verbs for name in right.names or [""]):
            asked = {"namespace": api.namespace, "resource": resource, "subresource": subresource}
            review = {"spec": {"resourceAttributes": asked | {"verb": verb, "name": name}}}
            if not (await api.call("POST", _REVIEWS, json=review))["status"]["allowed"]:
                yield f"{verb} {right.resource} {name}".strip()


async def _admission(api: Api, asked: Json) -> Finding:
    try:
        changed = departures(asked, await api.call("POST", "pods", _TRIAL, json=asked))
    except StockadeError as error:
        return from_error("fence", error)
    if changed:
        fix = "Exempt the namespace from the webhook or policy that does this."
        return Finding("fence", "fail", f"The cluster changes {', '.join(changed[:5])} of Stockade's pods.", fix)
    return Finding("fence", "ok", "the namespace admits a pod with the fence")


async def _policy(api: Api, asked: Json) -> Finding:
    try:
        await api.call("POST", "pods", _TRIAL, json=asked | {"spec": asked["spec"] | {"hostPID": True}})
    except StockadeError:
        return Finding("admission", "ok", "the namespace refuses a pod that shares its node's processes")
    detail = "Whoever has the supervisor's login can make a pod that takes over its node."
    return Finding("admission", "warn", detail, f"Apply the admission policy of {APPLY}.")


async def _storage(api: Api, settings: Kubernetes) -> Finding:
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": str(settings.volume_size)}}}
    asked = {"metadata": {"name": _NAME}, "spec": spec | {"storageClassName": settings.storage_class}}
    try:
        chosen = (await api.call("POST", CLAIMS, _TRIAL, json=asked))["spec"].get("storageClassName")
    except StockadeError as error:
        return from_error("storage", error)
    if not chosen:
        fix = "Set kubernetes.storage_class in config.yaml. `kubectl get storageclass` lists them."
        return Finding("storage", "fail", "The cluster has no default storage class.", fix)
    return Finding("storage", "ok", f"claims get the class {chosen}")


async def _images(api: Api, settings: Kubernetes, own: tuple[str, str]) -> Finding:
    if settings.registry is None:
        detail = f"No registry is set, so each node must have {' and '.join(own)} already."
        return Finding("images", "warn", detail, "Set kubernetes.registry, and run `stockade kubernetes push`.")
    try:
        for reference in own:
            await read_image(api, settings, reference)
    except (Unreadable, Rejected) as why:
        fix = "Run `stockade kubernetes push`, unless only the nodes can read that registry."
        return Finding("images", "warn", f"{reference} cannot be read in its registry ({why}).", fix)
    return Finding("images", "ok", f"{settings.registry} has this release's")
