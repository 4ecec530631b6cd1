"""What Stockade finds on this host: a home, the engine's address, and its own installation."""
