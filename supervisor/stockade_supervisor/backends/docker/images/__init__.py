"""Stockade's own images, the look-up of everybody else's, and builds."""
