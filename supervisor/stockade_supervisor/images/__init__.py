"""Stockade's own images, and the look-up of everybody else's."""

from stockade_supervisor.images.library import Library

__all__ = ["Library"]
