"""Reads the files that users write: text, YAML and .env."""
