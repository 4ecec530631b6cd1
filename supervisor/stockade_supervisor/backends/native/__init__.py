"""Runs without an engine: the native runner, and the fallbacks to bubblewrap and to the bare host."""
