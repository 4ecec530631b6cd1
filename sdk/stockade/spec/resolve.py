"""Completes a spec on the caller's side, where its variables, secrets and relative paths mean something."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from stockade.loading.documents import load_document
from stockade.loading.dotenv_file import read_dotenv
from stockade.loading.lookalikes import disguise
from stockade.loading.secret_files import dotenv_files, is_dotenv
from stockade.spec.argv import overlong
from stockade.spec.fields import ENV_NAME, text
from stockade.spec.mistakes import KeyPath, Mistake, refuse
from stockade.spec.sandbox import Mount, SandboxSpec


@dataclass(frozen=True)
class Resolved:
    """A spec with absolute paths, the values for the agent (`passed`) and those for the gate alone."""

    spec: SandboxSpec
    passed: dict[str, str] = field(repr=False)
    secrets: dict[str, str] = field(repr=False)
    notices: list[str]


def load_spec(path: str | os.PathLike[str]) -> SandboxSpec:
    return load_document(path, SandboxSpec)


def environment(base: Path) -> dict[str, str]:
    """The process's variables, over those of base/.env."""
    file = base / ".env"
    # A folder named .env is a virtual environment.
    saved = read_dotenv(file) if os.path.exists(file) and not os.path.isdir(file) else {}
    return saved | dict(os.environ)


def resolve(spec: SandboxSpec, base: Path) -> Resolved:
    """Raises InvalidInput with every absent path and secret."""
    caller = _Caller(spec, Path(base).absolute())
    changes: dict[str, object] = {}
    if spec.build:
        changes["build"] = caller.path(spec.build, ("build",), "folder")
    if spec.workspace:
        changes["workspace"] = caller.path(spec.workspace, ("workspace",), "folder")
    if spec.mounts:
        mounts = tuple(filter(None, map(caller.mount, range(len(spec.mounts)), spec.mounts)))
        changes["mounts"] = mounts + _masks(mounts)
    if spec.egress.extra_ca:
        extra_ca = caller.path(spec.egress.extra_ca, ("egress", "extra_ca"), "file")
        changes["egress"] = spec.egress.model_copy(update={"extra_ca": extra_ca})
    passed, secrets = caller.passed(), caller.secrets()
    refuse(caller.mistakes)
    return Resolved(spec.model_copy(update=changes), passed, secrets, caller.notices)


def _masks(mounts: tuple[Mount, ...]) -> tuple[Mount, ...]:
    """Further mounts that hide the .env files at the top of these. A link out of a folder leads nowhere inside."""
    targets = set()
    for mount in mounts:
        root = Path(mount.source).resolve()
        files = (file.resolve() for file in dotenv_files(root))
        targets |= {f"{mount.target}/{file.relative_to(root)}" for file in files if file.is_relative_to(root)}
    return tuple(Mount(source=os.devnull, target=target) for target in sorted(targets - {m.target for m in mounts}))


class _Absent(ValueError):
    """A path names nothing, which an optional mount may."""


class _Caller:
    """Looks things up in the caller's environment and folders, and collects what is wrong."""

    def __init__(self, spec: SandboxSpec, base: Path) -> None:
        self.spec, self.base = spec, base
        self.mistakes: list[Mistake] = []
        self.notices: list[str] = []
        self.where = f"in the environment or in {base / '.env'}"

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """Read on first use: a spec that needs no variable does not depend on another tool's .env."""
        return environment(self.base)

    def mount(self, index: int, mount: Mount) -> Mount | None:
        skip = f"The optional mount at {mount.target} is left out" if mount.optional else None
        source = self.path(mount.source, ("mounts", index, "source"), "path", skip)
        if source and os.path.isfile(source) and is_dotenv(Path(source).resolve().name):
            reason = "A .env file never enters a container. Name its variables in pass_env or credentials."
            self.mistakes.append(Mistake(("mounts", index, "source"), reason))
        return mount.model_copy(update={"source": source}) if source else None

    def path(self, written: str, key: KeyPath, kind: str, skip: str | None = None) -> str | None:
        variables = self.variables if "${" in written else {}
        try:
            return self._existing(self._expanded(written, variables), kind)
        except ValueError as error:
            if not isinstance(error, _Absent):
                self.mistakes.append(Mistake(key, str(error)))
            elif skip:
                self.notices.append(f"{skip}: {error}")
            else:
                remedy = ", or mark the mount `optional: true`" if key[0] == "mounts" else ""
                self.mistakes.append(Mistake(key, f"{error} Correct that{remedy}."))
        return None

    def _expanded(self, written: str, variables: dict[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            if not (name := found[1]):
                raise ValueError("Write a variable as ${NAME}. Defaults and other shell forms are not read.")
            if name in self.spec.secret_names:
                raise ValueError(f"{name} is a secret, and paths are not kept secret. Use another variable.")
            # An empty value would turn ${DIR}/etc into /etc.
            if not variables.get(name):
                raise _Absent(f"{name} is not set {self.where}.")
            return variables[name]

        return text(os.path.expanduser(re.sub(rf"\$\{{(?:({ENV_NAME})\}})?", value, written)))

    def _existing(self, expanded: str, kind: str) -> str:
        path = self.base / expanded
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            hint = " Variables are written ${NAME}." if "$" in expanded else ""
            hint += f" Its name {problem[0].lower()}{problem[1:]}" if (problem := disguise(expanded)) else ""
            raise _Absent(f"{path} does not exist.{hint}") from None
        except OSError as error:
            raise ValueError(f"Cannot reach {path}: {error.strerror}.") from None
        if kind != "path" and path.is_dir() != (kind == "folder"):
            raise ValueError(f"{path} is not a {kind}.")
        # Links stay as written, except that only the file system knows where .. leads after one.
        return text(path.resolve() if ".." in path.parts else path)

    def passed(self) -> dict[str, str]:
        passed = {}
        for index, name in enumerate(self.spec.pass_env):
            if name not in self.variables:
                self.notices.append(f"{name} is in pass_env, but is not set {self.where}.")
            elif self._usable(name, ("pass_env", index)):
                passed[name] = self.variables[name]
        return passed

    def secrets(self) -> dict[str, str]:
        keys: dict[str, KeyPath] = {}
        for index, route in enumerate(self.spec.credentials):
            keys.setdefault(route.secret_env, ("credentials", index, "secret_env"))
        if proxy := self.spec.egress.upstream_proxy_secret_env:
            keys[proxy] = ("egress", "upstream_proxy_secret_env")
        secrets = {}
        for name, key in keys.items():
            value = self.variables.get(name, "")
            if not value.strip():
                self.mistakes.append(Mistake(key, f"The secret {name} has no value. Set it {self.where}."))
            elif re.search(r"[\x00-\x1f\x7f]", value):
                reason = f"The secret {name} holds a line break or another control character. Remove it."
                self.mistakes.append(Mistake(key, reason))
            elif name == proxy and ":" not in value:
                self.mistakes.append(Mistake(key, f"The secret {name} must have the form user:password."))
            elif name != proxy and not value.isascii():
                reason = f"The secret {name} is not ASCII, as a header must be. Look for curly quotes."
                self.mistakes.append(Mistake(key, reason))
            elif self._usable(name, key):
                secrets[name] = value
        return secrets

    def _usable(self, name: str, key: KeyPath) -> bool:
        try:
            if overlong(name, text(self.variables[name])):
                raise ValueError("Is longer than the kernel allows a variable. Mount it as a file.")
        except ValueError as error:
            self.mistakes.append(Mistake(key, f"{name}: {error}"))
            return False
        return True
