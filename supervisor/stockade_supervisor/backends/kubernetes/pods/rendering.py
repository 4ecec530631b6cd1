"""Renders the agent of a plan as a pod. Pure.

fence     closes the network, and lays out the folder that the others share
prepare   makes the agent's folders, with the image's files
agent     a sidecar, so that the kubelet ends it with the gate. Its first process waits for the gate's orders
gate      the timer, the proxy and the steward
"""

import json
import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from stockade.config import Config
from stockade.plan import Container, Mount, Network, profile
from stockade.plan.cluster import EGRESS_LABEL, FENCE, FENCE_COMMAND, own_pull_policy
from stockade.plan.sandbox import GATE_CPUS, GATE_MEMORY
from stockade.spec.cluster import Kubernetes
from stockade.spec.units import MIB
from stockade_egress.layout import GATE_UID, SPOOL_DIR
from stockade_egress.pod import layout
from stockade_supervisor.backends.kubernetes.api.client import Json
from stockade_supervisor.backends.kubernetes.pods import naming, scripts
from stockade_supervisor.backends.kubernetes.pods.seen import AGENT, GATE, PREPARE

LOOPBACK = Network("pod", "127.0.0.0/29", True, {}, {})
"""Stands for a sandbox's inner network in its plan, which so finds the gate at 127.0.0.2."""
PROGRAM = FENCE_COMMAND[:-1]
"""Takes the name of a module in `stockade_egress.pod`."""
SPOOL_BYTES = 8 * MIB
"""Below the 10 MiB at which a kubelet rotates a log, since what is left of the spool is printed at the end."""
_SHARED_BYTES = 32 * MIB
_GRACE_SECONDS = 2
_CLAIM, _SHARED = "claim", "shared"
_WITHOUT_IMAGE_FILES = (profile.DATA, profile.WORKSPACE)


@dataclass(frozen=True)
class Shape:
    """All that a pod is made from."""

    name: str
    agent: Container
    """A mount of the kind `volume` is a folder on the `claim`, and any other a file of `etc`."""
    etc: Mapping[str, str] = field(default_factory=dict)
    claim: str | None = None
    networked: bool = False
    resolvers: Sequence[str] = ()
    node: str | None = None
    """The only one on which it may run."""
    prepares: bool = True
    """False for a helper, which must leave the claim's folders as they are."""
    scratch: str | None = None
    """A folder on the node's disk."""


class Renderer:
    """`own` are the references of Stockade's images, with the gate's first."""

    def __init__(self, config: Config, settings: Kubernetes, own: Sequence[str]) -> None:
        self._config, self._settings, self._own = config, settings, own

    def pod(self, shape: Shape, gate_image: str | None = None) -> Json:
        agent, image = shape.agent, gate_image or self._own[0]
        shared: Json = {"name": _SHARED, "mountPath": layout.POD_DIR}
        volumes, mounts, places = _folders(shape)
        volumes += [_memory(_SHARED, _SHARED_BYTES), _memory("private", 8 * MIB), _memory("spool", SPOOL_BYTES)]

        fence = self.container(FENCE, image, 0, FENCE_COMMAND, [shared], args=[_literal(json.dumps(dict(shape.etc)))])
        fence["securityContext"]["capabilities"]["add"] = ["NET_ADMIN"]
        tools = shared | {"readOnly": True}
        first = [layout.SHIELD, layout.BUSYBOX, "sh", layout.INIT_SCRIPT]
        sidecar = self.container(AGENT, agent.image, profile.AGENT_UID, first, [tools, *mounts], restartPolicy="Always")
        sidecar["resources"] = self.resources(agent.memory, agent.cpus)
        sidecar |= {"terminationMessagePath": layout.TERMINATION_LOG, "terminationMessagePolicy": "File"}

        own = [shared, {"name": "private", "mountPath": layout.PRIVATE_DIR}, {"name": "spool", "mountPath": SPOOL_DIR}]
        own += [each | {"readOnly": True} for each in mounts if each["mountPath"] == layout.DATA and shape.claim]
        gate = self.container(GATE, image, GATE_UID, [*PROGRAM, "gate", *(f"{a}:53" for a in shape.resolvers)], own)

        labels = dict(agent.labels) | ({} if shape.networked else {EGRESS_LABEL: "none"})
        before = [fence, *([self._prepare(agent, places, tools)] if places else []), sidecar]
        return self.around(shape.name, labels, [gate], shape.node, initContainers=before, volumes=volumes)

    def around(
        self, name: str, labels: Mapping[str, str], containers: list[Json], node: str | None, **more: object
    ) -> Json:
        """A pod with these containers, placed as the settings say."""
        settings = self._settings
        spec: Json = {
            "containers": containers,
            **more,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": _GRACE_SECONDS,
            "hostname": "sandbox",
            **dict.fromkeys(("automountServiceAccountToken", "enableServiceLinks", "shareProcessNamespace"), False),
            **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC"), False),
            "securityContext": {
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
                "supplementalGroups": [],
                "fsGroup": profile.AGENT_UID,
                "fsGroupChangePolicy": "OnRootMismatch",
            },
            "runtimeClassName": settings.runtime_class,
            "nodeSelector": settings.node_selector,
            "tolerations": [each.model_dump(exclude_none=True) for each in settings.tolerations],
            "imagePullSecrets": [{"name": secret} for secret in settings.pull_secrets],
        }
        if node:
            only = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
            required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [only]}}
            spec["affinity"] = {"nodeAffinity": required}
        spec = {key: value for key, value in spec.items() if value or value is False}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": naming.metadata(name, labels), "spec": spec}

    def container(
        self, name: str, image: str, uid: int, command: Sequence[str], mounts: list[Json], **more: object
    ) -> Json:
        """One that Pod Security calls `restricted`, unless its user is root."""
        is_own = _repository(image) in map(_repository, self._own)
        return {
            "name": name,
            "image": image,
            "imagePullPolicy": own_pull_policy(self._settings) if is_own else "IfNotPresent",
            "command": [_literal(word) for word in command],
            "volumeMounts": mounts,
            "resources": self.resources(GATE_MEMORY, GATE_CPUS),
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsUser": uid,
                "runAsGroup": uid,
                "runAsNonRoot": uid != 0,
                "seccompProfile": {"type": "RuntimeDefault"},
                "privileged": False,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"], "add": []},
            },
            **more,
        }

    def resources(self, memory: int, cpus: float) -> Json:
        """The scheduler goes by the requests, and the kernel by the limits."""
        wanted = math.ceil(memory / max(self._config.memory_overcommit, 1) / MIB)
        share = math.ceil(cpus * 1000 / self._settings.cpu_overcommit)
        return {"limits": limits(memory, cpus), "requests": {"memory": f"{wanted}Mi", "cpu": f"{share}m"}}

    def _prepare(self, agent: Container, places: Mapping[str, tuple[str, str]], tools: Json) -> Json:
        kept = " ".join(folder for volume, folder in places.values() if volume == _CLAIM)
        pairs = [
            word
            for path, (volume, folder) in places.items()
            for word in (
                "" if volume == _CLAIM and path in _WITHOUT_IMAGE_FILES and folder.endswith(path[1:]) else path,
                f"{scripts.VOLUMES}/{volume}/{folder}",
            )
        ]
        names = dict.fromkeys(volume for volume, _ in places.values())
        mounts = [tools, *({"name": name, "mountPath": f"{scripts.VOLUMES}/{name}"} for name in names)]
        command = [layout.BUSYBOX, "sh", "-c", scripts.PREPARE, PREPARE, kept, *pairs]
        made = self.container(PREPARE, agent.image, profile.AGENT_UID, command, mounts)
        return made | {"resources": self.resources(agent.memory, agent.cpus)}


def _repository(reference: str) -> str:
    return reference.rpartition(":")[0]


def limits(memory: int, cpus: float) -> dict[str, str]:
    return {"memory": str(memory), "cpu": f"{max(round(cpus * 1000), 1)}m"}


def _folders(shape: Shape) -> tuple[list[Json], list[Json], dict[str, tuple[str, str]]]:
    """The volumes, the agent's mounts, and by path the volume and folder of each that `prepare` makes."""
    agent, places = shape.agent, dict[str, tuple[str, str]]()
    volumes: list[Json] = [{"name": _CLAIM, "persistentVolumeClaim": {"claimName": shape.claim}}] if shape.claim else []
    mounts: list[Json] = []
    in_memory = {"/dev/shm": f"size={agent.shm or MIB},mode=1777", **agent.tmpfs}
    in_memory |= {each.target: each.made_with.options["o"] for each in agent.mounts if each.made_with}
    for number, (path, options) in enumerate(in_memory.items()):
        volumes.append(_memory(name := f"memory-{number}", int(re.findall(r"size=(\d+)", options)[0])))
        mounts.append({"name": name, "mountPath": path})
        # The root of a volume is root's, and git and ssh want a folder that is the agent's own.
        if "mode=1777" not in options or path not in ("/dev/shm", *agent.tmpfs):
            places[path], mounts[-1]["subPath"] = (name, "files"), "files"
    for each in (each for each in agent.mounts if not each.made_with):
        mounts.append(_mount(each))
        if each.kind == "volume":
            places[each.target] = _CLAIM, mounts[-1]["subPath"]
    if shape.scratch:
        volumes.append({"name": "scratch", "emptyDir": {}})
        mounts.append({"name": "scratch", "mountPath": shape.scratch})
    return volumes, mounts, places if shape.prepares else {}


def _mount(mount: Mount) -> Json:
    if mount.kind == "volume":
        # A plan names its volumes stockade-HOME-SANDBOX-ROLE.
        name, folder = _CLAIM, mount.source.rpartition("-")[2]
    else:
        name, folder = _SHARED, f"{layout.ETC}/{posixpath.basename(mount.source)}"
    return {"name": name, "mountPath": mount.target, "subPath": folder, "readOnly": mount.read_only}


def _memory(name: str, size: int) -> Json:
    return {"name": name, "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}


def _literal(word: str) -> str:
    """The kubelet reads $(NAME) and $$ in a command."""
    return word.replace("$", "$$")
