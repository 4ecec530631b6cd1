"""A sandbox's containers: what exists of them, and how that is brought into line with the plan."""
