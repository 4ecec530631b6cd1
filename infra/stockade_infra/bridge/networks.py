"""Creates a plain network as the Terraform provider would, which then sleeps for two seconds whatever Docker says."""

import contextlib
import http.client
import json
import socket
from typing import Any

from stockade.errors import EngineUnavailable
from stockade.host.engine_address import socket_path
from stockade_infra.bridge.values import UNKNOWN, State

PRIVATE = b'{"schema_version":"1"}'
"""What the provider keeps beside a network's state."""
_SECONDS = 120
_UNDERSTOOD = {"id", "scope", "name", "driver", "internal", "ipv6", "options", "labels", "ipam_driver", "ipam_config"}


def create(host: str, planned: State) -> State | None:
    """Return the state that the provider would. None leaves the network, and the words for any failure, to it."""
    if not _is_plain(planned):
        return None
    pools = [{"Subnet": pool["subnet"], "Gateway": pool["gateway"]} for pool in planned["ipam_config"]]
    body = {
        "Name": planned["name"],
        "CheckDuplicate": True,
        "Driver": planned["driver"],
        "Internal": planned["internal"],
        "Options": planned["options"],
        "Labels": {each["label"]: each["value"] for each in planned["labels"]},
        "IPAM": {"Driver": planned["ipam_driver"], "Config": pools},
    }
    try:
        made = _post(socket_path(host), "/networks/create", body)
    except (OSError, http.client.HTTPException, EngineUnavailable):
        return None
    return planned | {"id": made["Id"], "scope": "local", "attachable": False, "ingress": False} if made else None


def _is_plain(planned: State) -> bool:
    """Dropping a setting silently could drop a piece of hardening, and nothing may be left for Docker to choose."""
    pools = planned["ipam_config"]
    return (
        planned["driver"] == "bridge"
        and not planned["ipv6"]
        and not any(value for key, value in planned.items() if key not in _UNDERSTOOD)
        and {key for key, value in planned.items() if value is UNKNOWN} == {"id", "scope"}
        and bool(pools)
        and all({key for key, value in pool.items() if value} == {"subnet", "gateway"} for pool in pools)
    )


def _post(engine: str, path: str, body: dict[str, Any]) -> Any:
    with contextlib.closing(http.client.HTTPConnection("docker")) as link:
        link.sock = socket.socket(socket.AF_UNIX)
        link.sock.settimeout(_SECONDS)
        link.sock.connect(engine)
        link.request("POST", path, json.dumps(body), {"Content-Type": "application/json"})
        answer = link.getresponse()
        return json.load(answer) if answer.status == http.client.CREATED else None
