"""Generates the Grafana dashboards and the table of metrics in the docs."""
