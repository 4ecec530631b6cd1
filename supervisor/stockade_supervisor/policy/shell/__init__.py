"""The shell language: text to syntax tree, and words to the values they may have."""
