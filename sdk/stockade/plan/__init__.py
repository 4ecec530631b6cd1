"""Every Docker object of a sandbox or run, as plain data. Pulumi, the supervisor and `verify` share it."""

from stockade.plan.objects import (
    HOME_LABEL,
    ROLE_LABEL,
    SANDBOX_LABEL,
    Claim,
    Container,
    Contents,
    Image,
    Mount,
    Network,
    Plan,
    Volume,
    docker_name,
)
from stockade.plan.sandbox import networks, plan, volume

__all__ = [
    "HOME_LABEL",
    "ROLE_LABEL",
    "SANDBOX_LABEL",
    "Claim",
    "Container",
    "Contents",
    "Image",
    "Mount",
    "Network",
    "Plan",
    "Volume",
    "docker_name",
    "networks",
    "plan",
    "volume",
]
