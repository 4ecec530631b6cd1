"""Pulumi components that declare Stockade sandboxes."""
