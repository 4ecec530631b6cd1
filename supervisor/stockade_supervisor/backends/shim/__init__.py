"""A shell that waits for one command, and a pool of them. Any backend can use it."""
