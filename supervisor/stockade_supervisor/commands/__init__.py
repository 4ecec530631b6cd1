"""The one way that every command takes: policy, approval, backend, journal."""
