"""The cluster's API server: logins, calls, watches and streams."""
