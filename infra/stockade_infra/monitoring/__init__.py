"""Prometheus and Grafana for a home, as a Pulumi component."""
