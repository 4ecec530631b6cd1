"""Each sandbox's volume claim. It holds /data and the agent's other folders, and outlives the pod."""

from stockade.errors import Conflict, Refused
from stockade.plan import ROLE_LABEL
from stockade.plan.cluster import object_name
from stockade.spec.units import format_size
from stockade_supervisor.backends.base import Lost
from stockade_supervisor.backends.kubernetes.api.client import Json
from stockade_supervisor.backends.kubernetes.cluster import CLAIMS, Cluster
from stockade_supervisor.backends.kubernetes.links.answers import Room
from stockade_supervisor.backends.kubernetes.links.link import Link
from stockade_supervisor.backends.kubernetes.pods import naming
from stockade_supervisor.backends.kubernetes.pods.departures import amount
from stockade_supervisor.backends.kubernetes.pods.seen import seconds
from stockade_supervisor.backends.kubernetes.sandboxes.placement import Placed
from stockade_supervisor.backends.status import KeptImage, KeptVolume

_LEAVING_SECONDS = 30


class Volumes:
    """Also the `Stock` of a cluster. A claim that is being deleted counts as gone."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._claims = cluster, cluster.claims

    def name_of(self, sandbox: str) -> str:
        return object_name(self._cluster.home_id, sandbox, "data")

    async def find(self, sandbox: str) -> Json | None:
        await self._claims.require_current()
        return _staying(self._claims.objects.get(self.name_of(sandbox)))

    async def require(self, sandbox: str) -> None:
        """Raises Lost."""
        if not _staying(await self._claims.fresh(self.name_of(sandbox))):
            raise Lost(
                f"The volume claim of {sandbox} is gone, and is not made again unasked. "
                f"To go on with an empty one, run `stockade down {sandbox} --purge`, then `up`."
            )

    async def check_size(self, sandbox: str, disk: int | None) -> None:
        if disk and (found := await self.find(sandbox)):
            held = int(amount(found["spec"]["resources"]["requests"]["storage"]))
            if held != disk:
                raise Refused(
                    f"limits.disk: The data of {sandbox} lies on a claim of {format_size(held)}, which is not resized. "
                    f"Give that size, or delete the data with `stockade down {sandbox} --purge`."
                )

    async def create(self, box: Placed) -> None:
        """Unless it is there."""
        name, settings, claims = box.volume_name, self._cluster.settings, self._claims
        if await self.find(box.name):
            return
        if not await claims.changed.until(lambda: name not in claims.objects, _LEAVING_SECONDS):
            raise Conflict(f"The last claim of {box.name} is still being deleted. See `kubectl describe pvc {name}`.")
        spec: Json = {"storageClassName": settings.storage_class} if settings.storage_class else {}
        spec["accessModes"] = ["ReadWriteOnce"]
        spec["resources"] = {"requests": {"storage": str(box.spec.limits.disk or settings.volume_size)}}
        asked = {"metadata": naming.metadata(name, box.claim.labels("data")), "spec": spec}
        await self._cluster.api.call("POST", CLAIMS, json=asked)
        await claims.changed.until(lambda: name in claims.objects, _LEAVING_SECONDS)

    async def require_quota(self, box: Placed, link: Link) -> None:
        """Many storage classes take a claim's size for a wish, so the volume itself is measured."""
        if (disk := box.spec.limits.disk) and (size := (await link.ask(Room, "space"))[0].size) > disk:
            raise Refused(
                f"limits.disk: The storage class gave {box.name} a volume that holds {format_size(size)}, not "
                f"{format_size(disk)}. Leave limits.disk out, or choose a storage_class that enforces sizes."
            )

    async def remove(self, sandbox: str) -> bool:
        name, claims = self.name_of(sandbox), self._claims
        if not (found := _staying(await claims.fresh(name))):
            return False
        await self._cluster.api.delete(f"{CLAIMS}/{name}", found["metadata"]["uid"])
        await claims.changed.until(lambda: not _staying(claims.objects.get(name)), _LEAVING_SECONDS)
        return True

    async def volumes(self) -> list[KeptVolume]:
        """How much each holds is known only to a pod that mounts it."""
        await self._claims.require_current()
        return [
            KeptVolume(sandbox, name, None, seconds(found["metadata"].get("creationTimestamp")))
            for name, found in self._claims.objects.items()
            if (sandbox := naming.sandbox_of(found)) and _staying(found)
            if found["metadata"]["labels"].get(ROLE_LABEL) == "data"
        ]

    async def images(self) -> list[KeptImage]:
        return []

    async def remove_image(self, reference: str) -> bool:
        return False


def _staying(claim: Json | None) -> Json | None:
    return claim if claim and "deletionTimestamp" not in claim["metadata"] else None
