"""Compose files of one service, as descriptions of a sandbox."""
