"""The gate in a Kubernetes pod, where no folder of the supervisor's host can be mounted."""
