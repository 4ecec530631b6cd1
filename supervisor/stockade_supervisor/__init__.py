"""The daemon that admits, judges, times, mends and records."""
