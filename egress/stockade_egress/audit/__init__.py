"""Records the gate's decisions for the supervisor."""
