"""Programs that fill and compare a sandbox's folders. A backend runs them in a helper that has only those."""
