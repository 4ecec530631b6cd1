"""Builds Stockade's images with the local Docker engine, and pushes them to a cluster's registry."""

from collections.abc import Iterable

from stockade.errors import Unavailable
from stockade.host.engine_address import engine_url
from stockade.plan.cluster import own_image
from stockade.spec.cluster import Kubernetes
from stockade_supervisor.backends.base import Notify
from stockade_supervisor.backends.docker.engine import Engine, EngineRefused
from stockade_supervisor.backends.docker.images.store import ImageStore, own_reference


def cluster_reference(settings: Kubernetes, name: str) -> str:
    """What the cluster calls this installation's image of that name. It needs no engine."""
    return own_image(settings, own_reference(name))


async def publish(settings: Kubernetes, names: Iterable[str], notify: Notify) -> dict[str, str]:
    """Build each image, and push it if the settings have a registry. Return the cluster's reference for each name."""
    published = {}
    async with Engine(engine_url()) as engine:
        for name in names:
            local = (await ImageStore(engine).own(name, notify)).reference
            published[name] = own_image(settings, local)
            if settings.registry is None:
                continue
            notify(f"Pushing {published[name]}.")
            await _push(engine, local, published[name])
            if name == "agent":
                await _push(engine, local, own_image(settings, "stockade/agent:latest"))
    return published


async def _push(engine: Engine, local: str, remote: str) -> None:
    repository, _, tag = remote.rpartition(":")
    was_tagged = remote in (await engine.images.tags(local) or ())
    try:
        await engine.images.tag(local, repository, tag)
        await engine.images.push(repository, tag)
    except EngineRefused as error:
        raise Unavailable(
            f"Cannot push {remote} ({' '.join(error.detail.split())}). Check the registry's name, that the "
            "repository exists there, and your `docker login`."
        ) from error
    finally:
        if not was_tagged:
            await engine.images.remove(remote)
