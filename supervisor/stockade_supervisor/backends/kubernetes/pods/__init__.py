"""What a pod is made of, how it is started, and what its status means."""
