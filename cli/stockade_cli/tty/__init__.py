"""Connects this process's terminal, streams and signals to a command or a view."""
