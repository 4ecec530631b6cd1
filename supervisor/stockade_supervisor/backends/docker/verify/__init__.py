"""Proves a live sandbox's isolation: its settings against the plan, then what the kernel and canaries say."""

from stockade_supervisor.backends.docker.verify.verifier import verify
from stockade_supervisor.backends.report import Check, Report

__all__ = ["Check", "Report", "verify"]
