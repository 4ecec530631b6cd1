"""Containers that live for one job."""
