"""Stockade's own images, and the look-up of everybody else's."""

from stockade_supervisor.backends.docker.images.store import Library

__all__ = ["Library"]
