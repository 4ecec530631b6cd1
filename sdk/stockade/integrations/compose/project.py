"""Reads a Compose file, and says what its one service means for a sandbox."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from stockade.errors import InvalidInput
from stockade.integrations.compose.keys import ComposeFile
from stockade.integrations.compose.section import cannot
from stockade.integrations.compose.variables import Variables
from stockade.loading.documents import load_document
from stockade.plan.profile import AGENT_UID, PROFILES
from stockade.spec.mistakes import Mistake, Mistakes, listing
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import parse_size

ROOT_REMEDY = "To allow it, write `profile: root` in a stockade.yaml beside the task."


@dataclass(frozen=True)
class Source:
    """What an image is built from."""

    folder: Path
    dockerfile: Path = Path("Dockerfile")
    args: tuple[tuple[str, str], ...] = ()
    target: str | None = None


class Project:
    def __init__(self, file: ComposeFile, title: str, folder: Path, variables: Variables) -> None:
        [(self.service_name, self.service)] = file.services.items()
        self.title, self.folder = title, folder
        self.additions = [spec for spec in (file.additions, self.service.additions) if spec]
        self._networks, self._variables = file.networks, variables

    @classmethod
    def load(cls, path: Path, given: Mapping[str, str]) -> Self:
        """Raises InvalidInput with the line of each key that is wrong or cannot be honoured."""
        variables = Variables(path.parent, given)

        class Expanded(ComposeFile):
            @classmethod
            def parse(cls, values: object) -> Any:
                return ComposeFile.parse(variables.expand(values))

        return cls(load_document(path, Expanded), str(path), path.parent, variables)

    @classmethod
    def parse(cls, document: object, title: str, folder: Path) -> Self:
        variables = Variables(folder, {})
        try:
            return cls(ComposeFile.parse(variables.expand(document)), title, folder, variables)
        except Mistakes as error:
            raise InvalidInput(f"{title}: {error}") from None

    @classmethod
    def of_dockerfile(cls, path: Path) -> Self:
        """The service that Inspect's Docker provider makes of a lone Dockerfile."""
        service = {"command": "tail -f /dev/null", "network_mode": "none", "stop_grace_period": "1s"}
        file = ComposeFile.parse({"services": {"default": {"build": {"dockerfile": path.name}, **service}}})
        return cls(file, str(path), path.parent, Variables(path.parent, {}))

    @property
    def source(self) -> Source | None:
        if (build := self.service.build) is None:
            return None
        args = tuple(sorted(self._variables.filled(build.args).items()))
        return Source(self.folder / os.path.expanduser(build.context), Path(build.dockerfile), args, build.target)

    @property
    def expects_internet(self) -> bool:
        """Whether Docker would give the service a way out."""
        networks = [self._networks.get(name) for name in self.service.networks or ["default"]]
        closed = not self.service.network_mode and all(network and network.internal for network in networks)
        return self.service.network_mode != "none" and not closed

    def spec_keys(self) -> dict[str, Any]:
        """None stands for a key that is not given."""
        service, limits = self.service, self.service.deploy.resources.limits
        env: dict[str, str | None] = {}
        for file in service.env_file:
            if file.required or (self.folder / file.path).exists():
                env |= self._variables.env_file(self.folder / file.path)
        return {
            "entrypoint": service.entrypoint,
            "command": service.command or None,
            "env": self._variables.filled(env | service.environment),
            "labels": {name: value or "" for name, value in service.labels.items()},
            "restart": "on-failure" if service.restart == "on-failure" else None,
            "grace": service.stop_grace_period,
            "limits": {
                "memory": limits.memory or service.mem_limit,
                "cpus": limits.cpus or service.cpus,
                "pids": limits.pids or service.pids_limit,
            },
            "tmp": {"shm": service.shm_size},
        }

    def instructions(self, spec: SandboxSpec) -> list[str]:
        """The Dockerfile lines for what only an image can say."""
        service = self.service
        lines = [f'WORKDIR "{_escaped(service.working_dir)}"'] if service.working_dir else []
        if service.user and PROFILES[spec.profile].owns_image:
            lines.append(f"USER {_escaped(service.user)}")
        return [*lines, "CMD []"] if service.command == () else lines

    def check(self, spec: SandboxSpec) -> None:
        """Raise for what the sandbox of this spec would not honour, though another might."""
        mistakes = [Mistake(("services", self.service_name, key), cannot(why)) for key, why in self._conflicts(spec)]
        if mistakes:
            raise InvalidInput(listing([f"{self.title}: {mistake}" for mistake in mistakes]))

    def _conflicts(self, spec: SandboxSpec) -> Iterator[tuple[str, str]]:
        service, profile = self.service, PROFILES[spec.profile]
        added, dropped = (
            {name.upper().removeprefix("CAP_") for name in n} for n in (service.cap_add, service.cap_drop)
        )
        if service.user and not profile.owns_image and not set(service.user.split(":")) <= {"agent", str(AGENT_UID)}:
            yield "user", f"The strict profile has only the user agent ({AGENT_UID}). {ROOT_REMEDY}"
        if service.read_only and profile.owns_image:
            yield "read_only", "The root profile's image is writable. Remove it, or use `profile: strict`."
        if beyond := added - set(PROFILES["root"].capabilities):
            yield "cap_add", f"No profile has {', '.join(sorted(beyond))}. Remove it."
        elif added - set(profile.capabilities):
            yield "cap_add", f"The strict profile has no capabilities. {ROOT_REMEDY}"
        if kept := [name for name in profile.capabilities if {name, "ALL"} & dropped and name not in added]:
            yield "cap_drop", f"The root profile has {', '.join(kept)}. Remove it, or use `profile: strict`."
        if service.memswap_limit and not _is_size(service.memswap_limit, spec.limits.memory):
            yield "memswap_limit", "It has no swap. Remove it, or make it equal to mem_limit."


def _escaped(word: str) -> str:
    return "".join(f"\\{char}" if char in '\\"$' else char for char in word)


def _is_size(written: str, size: int) -> bool:
    try:
        return parse_size(written) == size
    except InvalidInput:
        return False
