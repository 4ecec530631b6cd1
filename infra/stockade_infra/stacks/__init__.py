"""Drives Pulumi for the commands that hide it: state, locks, progress and cleaning up."""
