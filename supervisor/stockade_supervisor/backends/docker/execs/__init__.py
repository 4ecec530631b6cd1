"""Commands in a sandbox, or on its volumes."""
