"""Stockade inside other tools. Each module needs the extra of its own name."""
