"""Images as users build them."""

import contextlib

from tests.support import cluster
from tests.support.site import docker, unique


@contextlib.contextmanager
def image_with(site, *lines):
    """Stockade's own image, and these lines of a Dockerfile."""
    base = site.call("POST", "images", {"prepare": True})["agent_reference"].removeprefix(f"{cluster.REGISTRY}/")
    tag = f"stockade-test/{unique()}"
    # The label keeps apart the images of tests that run side by side.
    dockerfile = "\n".join((f"FROM {base}", f"LABEL test={tag}", *lines))
    docker("build", "--network=none", "--force-rm", f"--tag={tag}", "-", input=dockerfile)
    try:
        with cluster.reachable(tag) as reference:
            yield reference
    finally:
        docker("rmi", "-f", tag, check=False)
