"""The Compose keys that a sandbox can honour."""

import platform
import shlex
from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from stockade.integrations.compose.section import OWN_EXTENSION, Section, cannot, is_empty, only
from stockade.spec.argv import ArgvOrNothing
from stockade.spec.fields import (
    Count,
    Cpus,
    DurationOrZero,
    EnvName,
    Exact,
    Filled,
    ImageReference,
    Listed,
    Memory,
    Pids,
    Space,
    Text,
    User,
    matching,
)
from stockade.spec.mistakes import Mistake, refuse
from stockade.spec.model import Blank
from stockade.spec.sandbox import SandboxSpec

_MACHINES = {"x86_64": "amd64", "aarch64": "arm64"}


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _pairs(value: object) -> object:
    """From a mapping, or a list of NAME=value. A name without a value has None."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {name: text if equals else None for name, equals, text in (item.partition("=") for item in value)}
    if isinstance(value, Mapping):
        return {name: None if isinstance(text, Blank) else text for name, text in value.items()}
    raise ValueError("Expected a mapping, or a list of NAME=value.")


def _named(value: object) -> object:
    """A name alone, in a list or as a key, has no settings."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {name: {} for name in value}
    if isinstance(value, Mapping):
        return {name: {} if is_empty(settings) else settings for name, settings in value.items()}
    return value


def _this_platform(name: str) -> str:
    here = _MACHINES.get(platform.machine(), platform.machine())
    system, _, rest = name.partition("/")
    machine = rest.partition("/")[0] or here
    if (system, _MACHINES.get(machine, machine)) != ("linux", here):
        raise ValueError(cannot(f"This host is linux/{here}."))
    return name


def _bounded(value: object) -> object:
    if str(value) in ("-1", "0"):
        raise ValueError(cannot("It always has a limit: give a high one."))
    return value


def _additions(spec: SandboxSpec) -> SandboxSpec:
    where = {"image": "the service", "build": "the service", "mounts": "stockade.yaml"}
    refuse(Mistake((key,), f"Belongs in {place}.") for key, place in where.items() if getattr(spec, key))
    return spec


_Words = Annotated[ArgvOrNothing, BeforeValidator(_words)]
_Pairs = Annotated[dict[Exact, Text | None], BeforeValidator(_pairs)]
_Additions = Annotated[SandboxSpec, AfterValidator(_additions)]
_Folder = Annotated[str, BeforeValidator(matching(r"(?!git@|\w+://).+", cannot("Name a folder of this host.")))]
_Absolute = Annotated[str, BeforeValidator(matching(r"/.*", "Expected an absolute path, like /app."))]
_Capability = Annotated[str, BeforeValidator(matching("[A-Za-z_]+", "Expected one capability an item, like SETUID."))]
_Pids = Annotated[Pids, BeforeValidator(_bounded)]


class Build(Section):
    shorthand = "context"

    context: _Folder = "."
    dockerfile: Filled = "Dockerfile"
    args: _Pairs = Field(default_factory=dict)
    target: Filled | None = None
    no_cache: Annotated[bool, only(False)] = False
    pull: Annotated[bool, only(False)] = False


class EnvFile(Section):
    shorthand = "path"

    path: Filled
    required: bool = True


class Healthcheck(Section):
    test: tuple[Text, ...] = ()
    disable: bool = False
    interval: DurationOrZero = 30.0
    timeout: DurationOrZero = 30.0
    retries: Count = 3
    start_period: DurationOrZero = 0.0
    start_interval: DurationOrZero = 5.0

    @model_validator(mode="before")
    @classmethod
    def _listed_test(cls, values: object) -> object:
        if isinstance(values, Mapping) and isinstance(values.get("test"), str):
            return {**values, "test": ["CMD-SHELL", values["test"]]}
        return values

    @model_validator(mode="after")
    def _has_test(self) -> Self:
        if not (self.disable or self.test == ("NONE",) or (self.test[1:] and self.test[0] in ("CMD", "CMD-SHELL"))):
            refuse([Mistake(("test",), "Expected a shell command, or a list that starts with CMD or CMD-SHELL.")])
        return self

    @property
    def argv(self) -> tuple[str, ...]:
        """Empty if nothing is to be checked."""
        shell = ("/bin/sh", "-c") if self.test[:1] == ("CMD-SHELL",) else ()
        return () if self.disable else (*shell, *self.test[1:])


class _Limits(Section):
    cpus: Cpus | None = None
    memory: Memory | None = None
    pids: _Pids | None = None


class _Resources(Section):
    limits: _Limits = Field(default_factory=_Limits)


class _Deploy(Section):
    resources: _Resources = Field(default_factory=_Resources)


class _Network(Section):
    internal: bool = False
    driver: Annotated[str, only("bridge")] = "bridge"


class Service(Section):
    image: ImageReference | None = None
    build: Build | None = None
    entrypoint: _Words | None = None
    command: _Words | None = None
    environment: Annotated[dict[EnvName, Text | None], BeforeValidator(_pairs)] = Field(default_factory=dict)
    env_file: Listed[EnvFile] = ()
    working_dir: _Absolute | None = None
    user: User | None = None
    labels: _Pairs = Field(default_factory=dict)
    healthcheck: Healthcheck | None = None
    stop_grace_period: DurationOrZero | None = None
    restart: Annotated[str, BeforeValidator(str), only("no", "on-failure")] = "no"

    mem_limit: Memory | None = None
    memswap_limit: Text | None = None
    cpus: Cpus | None = None
    pids_limit: _Pids | None = None
    shm_size: Space | None = None
    deploy: _Deploy = Field(default_factory=_Deploy)

    network_mode: Annotated[str, only("none", "bridge", "default")] | None = None
    networks: Annotated[dict[str, Section], BeforeValidator(_named)] = Field(default_factory=dict)
    read_only: bool = False
    cap_add: Listed[_Capability] = ()
    cap_drop: Listed[_Capability] = ()
    privileged: Annotated[
        bool, only(False, why="It is never privileged. Remove it; `profile: root` gives root and a writable image.")
    ] = False
    additions: _Additions | None = Field(default=None, alias=OWN_EXTENSION)

    # What every sandbox has: its orphans are reaped, a shell as its command stays up, and it gains no privileges.
    init: bool = True
    tty: bool = False
    stdin_open: bool = False
    expose: Listed[Text] = ()
    security_opt: Listed[
        Annotated[str, only("no-new-privileges", "no-new-privileges:true", "no-new-privileges=true", why="Remove it.")]
    ] = ()
    platform: Annotated[Filled, AfterValidator(_this_platform)] | None = None
    pull_policy: Annotated[str, only("missing", "if_not_present", "never", "build")] = "missing"

    @model_validator(mode="after")
    def _has_image(self) -> Self:
        refuse([] if self.image or self.build else [Mistake((), "Give it an `image` or a `build`.")])
        return self


def _one(services: object) -> object:
    if isinstance(services, Mapping) and len(services) != 1:
        found = f"several services ({', '.join(map(str, services))})" if services else "no service"
        raise ValueError(
            f"Has {found}, and a Stockade sandbox is one container. Run all in one service, or use Inspect's docker "
            "sandbox."
        )
    return services


class ComposeFile(Section):
    services: Annotated[dict[str, Service], BeforeValidator(_one)]
    networks: Annotated[dict[str, _Network], BeforeValidator(_named)] = Field(default_factory=dict)
    additions: _Additions | None = Field(default=None, alias=OWN_EXTENSION)
    # Compose does not read the one, and Inspect replaces the other.
    version: Text | None = None
    name: Text | None = None
