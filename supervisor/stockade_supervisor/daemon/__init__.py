"""The supervisor as a process: its start, its wiring, its loops and its end."""
