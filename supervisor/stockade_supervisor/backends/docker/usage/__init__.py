"""What sandboxes use of the host, sampled in the background."""

from stockade_supervisor.backends.docker.usage.sampler import Sampler, Usage

__all__ = ["Sampler", "Usage"]
