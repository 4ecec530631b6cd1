"""What sandboxes use of the host, sampled in the background."""
