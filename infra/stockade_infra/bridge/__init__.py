"""A `pulumi-resource-docker` for hosts that cannot download the official one.

It translates Pulumi's provider protocol to Terraform's and leaves the Docker logic, but for `networks.py`, to
terraform-provider-docker, which the official plugin wraps too.
"""
