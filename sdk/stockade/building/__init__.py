"""Images from a Dockerfile: what goes into the build, and the request for it."""
