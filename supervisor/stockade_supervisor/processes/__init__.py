"""Work in a sandbox that lasts longer than a call: background processes, and sessions."""
