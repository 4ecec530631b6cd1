"""Lays out what the commands report."""
