"""Moves files into and out of sandboxes, with fixed commands that the policy need not judge."""
