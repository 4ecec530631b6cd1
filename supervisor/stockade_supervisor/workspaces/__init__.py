"""What a run sees of the host, and how git's files and secrets in it are protected."""
