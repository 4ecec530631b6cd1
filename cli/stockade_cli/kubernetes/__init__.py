"""The YAML that installs Stockade on a Kubernetes cluster."""
