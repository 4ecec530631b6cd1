"""What the gate and the rest of Stockade agree on. It needs only the standard library."""

from stockade_egress.contract.config import GateConfig, PrivateRule, Relay, Route
from stockade_egress.contract.decisions import Decision, Reason
from stockade_egress.contract.hosts import Target, normalise_host, parse_target
from stockade_egress.contract.ranges import check_private_range
from stockade_egress.layout import (
    ACTIVITY_FILE,
    CONFIG_FILE,
    CONTROL_DIR,
    CREDENTIAL_PORT,
    DEADLINE_FILE,
    GATE_UID,
    PLACEHOLDER,
    PROXY_PORT,
    RELAY_BASE_PORT,
    SECRETS_DIR,
    SECRETS_FILE,
    SPOOL_DIR,
    STATUS_FILE,
    VERIFY_HEADER,
)

__all__ = [
    "ACTIVITY_FILE",
    "CONFIG_FILE",
    "CONTROL_DIR",
    "CREDENTIAL_PORT",
    "DEADLINE_FILE",
    "GATE_UID",
    "PLACEHOLDER",
    "PROXY_PORT",
    "RELAY_BASE_PORT",
    "SECRETS_DIR",
    "SECRETS_FILE",
    "SPOOL_DIR",
    "STATUS_FILE",
    "VERIFY_HEADER",
    "Decision",
    "GateConfig",
    "PrivateRule",
    "Reason",
    "Relay",
    "Route",
    "Target",
    "check_private_range",
    "normalise_host",
    "parse_target",
]
