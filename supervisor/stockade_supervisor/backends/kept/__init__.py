"""The output of a background process, in a folder of the home."""
