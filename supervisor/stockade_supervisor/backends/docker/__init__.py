"""Sandboxes and runs on one Docker engine."""
