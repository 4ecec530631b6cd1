"""Commands, terminals and connections in a pod."""
