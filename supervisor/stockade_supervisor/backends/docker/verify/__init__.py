"""Proves a live sandbox's isolation: its settings against the plan, then what the kernel and canaries say."""
