"""A sandbox as tools for a model, over the Model Context Protocol."""
