"""Sandboxes and runs as pods on a Kubernetes cluster."""
