"""Prometheus metrics and health checks."""

from stockade_supervisor.metrics.server import serve_metrics

__all__ = ["serve_metrics"]
