"""Proves a live sandbox's isolation: its settings against the plan, then what the kernel and canaries say."""

from stockade_supervisor.verify.examination import verify
from stockade_supervisor.verify.report import Check, Report

__all__ = ["Check", "Report", "verify"]
