"""The one road that every command takes: policy, approval, backend, journal."""
