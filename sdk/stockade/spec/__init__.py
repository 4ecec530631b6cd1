"""The validated descriptions of sandboxes and commands, and the values that they are made of.

The names here are loaded on first use, since light clients import `units` and must not wait for pydantic.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stockade.spec.sandbox import Credential, Egress, Limits, Mount, Port, Private, SandboxSpec, Tmp, check_name

__all__ = ["Credential", "Egress", "Limits", "Mount", "Port", "Private", "SandboxSpec", "Tmp", "check_name"]

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import stockade.spec.sandbox

        return getattr(stockade.spec.sandbox, name)
