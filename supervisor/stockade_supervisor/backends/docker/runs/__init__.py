"""Commands in containers that are never used again."""
