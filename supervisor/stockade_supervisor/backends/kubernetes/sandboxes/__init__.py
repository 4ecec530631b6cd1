"""A sandbox's pod and volume claim, from their making to their removal."""
