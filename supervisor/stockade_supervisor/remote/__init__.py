"""The TLS listener, and all that stands between the network and the API."""
