"""What the cluster's images hold, read from their registry and from a pod."""
