"""Gets the Pulumi CLI and a Docker plugin for it, from their makers or from package mirrors."""

from stockade_infra.tools.selection import Tools, ensure_tools

__all__ = ["Tools", "ensure_tools"]
