"""The HTTP API, which the home's socket and the TLS listener both serve."""
