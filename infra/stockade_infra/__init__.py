"""Stockade for Pulumi programs: `Sandbox("reviewer", stockade.SandboxSpec(ttl="2h"))`."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stockade_infra.component import Sandbox

__all__ = ["Sandbox"]


def __getattr__(name: str) -> Any:
    # Pulumi's plugin processes import this package too, and should not wait for pulumi_docker.
    if name == "Sandbox":
        from stockade_infra.component import Sandbox

        return Sandbox
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
