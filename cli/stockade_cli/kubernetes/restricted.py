"""Pod Security's `restricted` level, with the rules of `baseline`, as CEL.

The source is https://kubernetes.io/docs/concepts/security/pod-security-standards/. The rules use the variables of
`admission.py`: `containers` of every kind, `unexempt` for all of them but the fence, and `contexts` for each
securityContext, the pod's too.
"""

import json
from typing import NamedTuple


class Rule(NamedTuple):
    """What a pod must satisfy, and what its author is told to change if it does not."""

    expression: str
    message: str


_VOLUMES = ("configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "persistentVolumeClaim", "projected", "secret")
_SELINUX_TYPES = ("", "container_t", "container_init_t", "container_kvm_t", "container_engine_t")
_SYSCTLS = (
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_syncookies",
)
_CONFINED = "['RuntimeDefault', 'Localhost']"


def only_volumes(*kinds: str) -> str:
    return f"variables.volumes.all(v, {' || '.join(f'has(v.{kind})' for kind in kinds)})"


RULES = (
    Rule(
        "![object.spec.?hostNetwork, object.spec.?hostPID, object.spec.?hostIPC].exists(on, on.orValue(false))",
        "Remove hostNetwork, hostPID and hostIPC.",
    ),
    Rule(only_volumes(*_VOLUMES), f"Use only these kinds of volume: {', '.join(_VOLUMES)}."),
    Rule(
        "variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))",
        "Remove every hostPort.",
    ),
    Rule(
        """variables.containers.all(c,
  [c.?livenessProbe, c.?readinessProbe, c.?startupProbe, c.?lifecycle.?postStart, c.?lifecycle.?preStop].all(h,
    h.?httpGet.?host.orValue('') == '' && h.?tcpSocket.?host.orValue('') == ''))""",
        "Remove `host` from every probe and lifecycle hook.",
    ),
    Rule(
        "variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))",
        "Remove securityContext.privileged.",
    ),
    Rule(
        "variables.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))",
        "Set securityContext.allowPrivilegeEscalation to false in every container.",
    ),
    Rule(
        "variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))",
        "Set securityContext.capabilities.drop to [ALL] in every container.",
    ),
    Rule(
        "variables.unexempt.all(c, c.?securityContext.?capabilities.?add.orValue([]).all(a, a == 'NET_BIND_SERVICE'))",
        "Add no capability but NET_BIND_SERVICE.",
    ),
    Rule(
        """object.spec.?securityContext.?runAsNonRoot.orValue(true) && variables.unexempt.all(c,
  c.?securityContext.?runAsNonRoot.orValue(object.spec.?securityContext.?runAsNonRoot.orValue(false)))""",
        "Set securityContext.runAsNonRoot to true in the pod, and to false in no container.",
    ),
    Rule(
        "([dyn(object.spec)] + variables.unexempt).all(c, c.?securityContext.?runAsUser.orValue(1) != 0)",
        "Set securityContext.runAsUser to another UID than 0.",
    ),
    Rule(
        f"""object.spec.?securityContext.?seccompProfile.?type.orValue('RuntimeDefault') in {_CONFINED} &&
variables.containers.all(c, c.?securityContext.?seccompProfile.?type.orValue(
  object.spec.?securityContext.?seccompProfile.?type.orValue('')) in {_CONFINED})""",
        "Set securityContext.seccompProfile.type to RuntimeDefault in the pod, and to Unconfined in no container.",
    ),
    Rule(
        f"variables.contexts.all(s, s.?appArmorProfile.?type.orValue('RuntimeDefault') in {_CONFINED})",
        "Set securityContext.appArmorProfile.type to RuntimeDefault or Localhost, or remove it.",
    ),
    Rule(
        """object.metadata.?annotations.orValue({}).all(key,
  !key.startsWith('container.apparmor.security.beta.kubernetes.io/') ||
  object.metadata.annotations[key].matches('^(runtime/default|localhost/.*)?$'))""",
        "Set each AppArmor annotation to runtime/default or localhost/PROFILE, or remove it.",
    ),
    Rule(
        f"""variables.contexts.all(s,
  s.?seLinuxOptions.?user.orValue('') == '' && s.?seLinuxOptions.?role.orValue('') == '' &&
  s.?seLinuxOptions.?type.orValue('') in {json.dumps(_SELINUX_TYPES)})""",
        f"Give securityContext.seLinuxOptions no user or role, and no type but {', '.join(_SELINUX_TYPES[1:])}.",
    ),
    Rule(
        "variables.containers.all(c, c.?securityContext.?procMount.orValue('Default') == 'Default')",
        "Remove securityContext.procMount.",
    ),
    Rule(
        "variables.contexts.all(s, !s.?windowsOptions.?hostProcess.orValue(false))",
        "Remove securityContext.windowsOptions.hostProcess.",
    ),
    Rule(
        f"object.spec.?securityContext.?sysctls.orValue([]).all(s, s.name in {json.dumps(_SYSCTLS)})",
        f"Set no sysctl but {', '.join(_SYSCTLS)}.",
    ),
)
