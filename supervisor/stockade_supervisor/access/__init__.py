"""Who a remote caller is, and what it may name: tokens, the classes of keys, templates and the owners of events."""
