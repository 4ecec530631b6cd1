"""Proves a pod's isolation."""
