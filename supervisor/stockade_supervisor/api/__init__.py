"""The HTTP API on the home's unix socket."""
