"""Works out what a new sandbox starts with: a snapshot's files and image, or a copy of a workspace, or both."""

import dataclasses

from stockade.errors import Conflict, InvalidInput, NotFound, Refused
from stockade.plan import Image, profile
from stockade.spec.sandbox import SandboxSpec
from stockade_supervisor.actors import Actor
from stockade_supervisor.backends.base import Backend, Images
from stockade_supervisor.backends.optional import Snapshots
from stockade_supervisor.backends.status import Snapshot
from stockade_supervisor.records.record import Record, Seed
from stockade_supervisor.records.store import Records
from stockade_supervisor.workspaces.baselines import Baselines

_FROM_ROOT = (
    "The snapshot {} was taken under the root profile, and this sandbox is strict: its image is read-only, and the "
    "files in its folders belong to the user agent. `profile: root` starts it as it was."
)


class Seeding:
    """Only `plant` changes anything."""

    def __init__(
        self, backend: Backend, images: Images, snapshots: Snapshots, baselines: Baselines, records: Records
    ) -> None:
        self._backend, self._images, self._snapshots = backend, images, snapshots
        self._baselines, self._records = baselines, records

    async def find(self, name: str, actor: Actor) -> Snapshot:
        """Raises NotFound, also for one that the actor may not see."""
        for snapshot in await self._snapshots.listing():
            if snapshot.name == name and actor.sees(snapshot.tenant):
                return snapshot
        raise NotFound(f"There is no snapshot named {name}. `stockade snapshots` lists them.")

    async def completed(self, name: str, spec: SandboxSpec, actor: Actor) -> tuple[SandboxSpec, Snapshot | None]:
        """The spec with its free ports and with its snapshot's workspace, and that snapshot."""
        snapshot = await self.find(spec.snapshot, actor) if spec.snapshot else None
        if snapshot and snapshot.profile == "strict" and spec.profile != "strict":
            raise Refused(
                f"The snapshot {snapshot.name} was taken under the strict profile, whose home and working folder have "
                "no place under another. Leave `profile` out, or take the snapshot of a root sandbox."
            )
        if snapshot and snapshot.workspace and not spec.workspace:
            spec = SandboxSpec.parse(spec.model_dump(mode="json") | {"workspace": snapshot.workspace})
        self._check_unchanged(name, spec)
        return self._backend.choose_ports(name, spec), snapshot

    async def images(self, spec: SandboxSpec, snapshot: Snapshot | None) -> tuple[Image, Image]:
        """The gate's and the agent's."""
        if snapshot is None:
            return await self._images.resolve(spec.image)
        if snapshot.image.contents is None:
            # Release 0.1.0 never looked into its images.
            return await self._images.resolve(snapshot.reference)
        return (await self._images.resolve(None))[0], snapshot.image

    def plant(self, record: Record, snapshot: Snapshot | None, upload: str | None) -> Record:
        """Give it its baseline, and return the record with its seed. That is not stored."""
        folders, baselines = dict(snapshot.folders) if snapshot else {}, self._baselines
        copies = bool(upload and record.spec.workspace)
        if upload and copies:
            baselines.add(record.name, upload, first=True)
            folders.pop(profile.WORKSPACE, None)
        elif snapshot and snapshot.workspace:
            source = baselines.of_snapshot(snapshot.name) if snapshot.name else baselines.of_sandbox(snapshot.sandbox)
            baselines.share(source, baselines.of_sandbox(record.name))
        elif record.spec.workspace:
            raise InvalidInput(
                "workspace: the supervisor reads no caller's folder. Upload it first, and give `upload`."
            )
        if record.old_volume:
            folders.pop(profile.DATA, None)
        hand_over = bool(snapshot and snapshot.profile != record.spec.profile)
        seed = Seed(folders=folders, hand_over=hand_over, workspace=copies)
        return dataclasses.replace(record, seed=seed if folders or copies else None)

    def _check_unchanged(self, name: str, spec: SandboxSpec) -> None:
        """Filling its folders anew would lose the agent's work. Only a first workspace can be added."""
        if not ((old := self._records.get(name)) and old.admitted and old.started_at):
            return
        for key in ("snapshot", "workspace"):
            had = getattr(old.spec, key)
            if had != getattr(spec, key) and (had or key == "snapshot"):
                raise Conflict(
                    f"{name} was made with {f'the {key} {had}' if had else 'no snapshot'}, which cannot be changed. "
                    f"Keep that, or save the agent's work and run `stockade down {name}`."
                )


def notices(spec: SandboxSpec, snapshot: Snapshot | None) -> list[str]:
    return [_FROM_ROOT.format(snapshot.name)] if snapshot and snapshot.profile != spec.profile else []
