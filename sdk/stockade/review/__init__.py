"""A sandbox's workspace: the copy that goes in, and the changes that come back once they have been looked at."""
