"""Runs without an engine: under bubblewrap, or on the bare host."""
