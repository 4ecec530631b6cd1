"""One home's view of its namespace: the API, and its pods and volume claims as last heard of."""

import asyncio

from stockade.host.home import Home
from stockade.plan import HOME_LABEL
from stockade.spec.cluster import Kubernetes
from stockade_supervisor.backends.kubernetes.api.cache import Cache
from stockade_supervisor.backends.kubernetes.api.client import Api
from stockade_supervisor.backends.kubernetes.api.credentials import Credentials
from stockade_supervisor.backends.kubernetes.pods.seen import SeenPod

CLAIMS = "persistentvolumeclaims"


def address_of(api: Api) -> str:
    return f"{api.server}/namespaces/{api.namespace}"


class Cluster:
    """Making it changes nothing there. Its caches are empty until `follow` runs."""

    def __init__(self, home: Home, settings: Kubernetes) -> None:
        self.settings, self.home_id = settings, home.id
        self.api = Api(Credentials(home, settings), settings.namespace)
        self.address = address_of(self.api)
        self.pods, self.claims = (Cache(self.api, kind, f"{HOME_LABEL}={home.id}") for kind in ("pods", CLAIMS))

    @property
    def problem(self) -> str | None:
        if found := self.pods.problem or self.claims.problem:
            return str(found)
        return None if self.api.answers else "The cluster's API server does not answer."

    async def follow(self) -> None:
        """For ever."""
        await asyncio.gather(self.pods.follow(), self.claims.follow())

    async def require_current(self) -> None:
        await self.pods.require_current()
        await self.claims.require_current()

    def pod(self, name: str, uid: str | None = None) -> SeenPod | None:
        """With a `uid`, only that very pod."""
        found = self.pods.objects.get(name)
        return SeenPod(found) if found and uid in (None, found["metadata"]["uid"]) else None
