"""Snapshots, forks and workspaces: whatever copies or compares a sandbox's files in a helper container."""
