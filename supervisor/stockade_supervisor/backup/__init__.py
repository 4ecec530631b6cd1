"""A home in one file, and the way back."""
