"""Starts a Terraform provider as a child process and calls it."""

import ctypes
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import grpc

from stockade.host import image_list
from stockade_infra.bridge import wire

# Public and fixed: it only tells a provider that it was not started by hand.
HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "6",
}
PR_SET_PDEATHSIG = 1


class ProviderError(Exception):
    """The provider did not start, or reported an error."""


def end_with_parent() -> None:
    """Have the kernel kill this process when its parent ends, since Pulumi ends plugins with SIGKILL."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def errors(reply: Any) -> list[str]:
    failures = (entry for entry in reply.diagnostics if entry.severity == wire.SEVERITY_ERROR)
    return [": ".join(filter(None, (entry.summary, entry.detail))) for entry in failures]


class Terraform:
    """Make this on the main thread: the kernel ties the child's life to the thread that started it."""

    def __init__(self, executable: Path) -> None:
        self.process = subprocess.Popen(
            [executable],
            # The provider would let DOCKER_CONTEXT beat the host that the program gives it.
            env=os.environ | HANDSHAKE | {"DOCKER_CONTEXT": ""},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            # Its debug log holds whole container descriptions, secrets included.
            stderr=subprocess.DEVNULL,
            preexec_fn=end_with_parent,
            text=True,
        )
        assert self.process.stdout
        match self.process.stdout.readline().split("|"):
            case ["1", "6", "unix", socket, "grpc", *_]:
                self._socket = Path(socket)
            case _:
                raise ProviderError(f"{executable} does not speak Terraform's plugin protocol 6.")
        options = [("grpc.client_idle_timeout_ms", 2**31 - 1), ("grpc.enable_http_proxy", 0)]
        self._channel = grpc.insecure_channel(f"unix:{self._socket}", options)
        self.schemas = self.call("GetProviderSchema")
        # Nobody else needs to connect, and a killed provider would leave the file behind.
        self._socket.unlink()

    def attempt(self, method: str, **fields: Any) -> Any:
        for _ in range(image_list.TRIES):
            reply = self._send(method, fields)
            if not any(image_list.PROVIDER_FAILURE in failure for failure in errors(reply)):
                break
        return reply

    def _send(self, method: str, fields: dict[str, Any]) -> Any:
        request, reply = (wire.CLASSES[name] for name in wire.METHODS[method])
        send = self._channel.unary_unary(f"/tfplugin6.Provider/{method}", request.SerializeToString, reply.FromString)
        try:
            return send(request(**fields))
        except grpc.RpcError as error:
            raise ProviderError(f"terraform-provider-docker stopped answering: {error.details()}") from error

    def call(self, method: str, **fields: Any) -> Any:
        reply = self.attempt(method, **fields)
        if failures := errors(reply):
            raise ProviderError("; ".join(failures))
        return reply

    def close(self) -> None:
        self._channel.close()
        self.process.kill()
        self.process.communicate()
