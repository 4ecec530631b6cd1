"""The gate: the sidecar that holds a sandbox's deadline and is its only way out."""
