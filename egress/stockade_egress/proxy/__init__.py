"""The proxy's process: judges the agent's requests, and serves those that it allows."""
