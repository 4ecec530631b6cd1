"""A sandbox's subnets and networks, and the folders through which its gate is steered and heard."""
