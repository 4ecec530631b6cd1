"""Docker fails a list of its images when one of them is removed meanwhile, so whoever lists them asks again."""

TRIES = 6

PROVIDER_FAILURE = "unable to list Docker images"
"""How Pulumi's Docker plugins report it. They list images before they make a container or look at an image."""
