"""Sockets, DNS and TLS, with no rule of their own."""
