"""Reads the operator's named specs. They may hold what a remote caller cannot name: paths, secrets and ports."""

from stockade.errors import InvalidInput, NotFound, Refused
from stockade.host.home import Home
from stockade.spec.resolve import Resolved, load_spec, resolve
from stockade.spec.sandbox import SandboxSpec
from stockade.spec.units import format_duration
from stockade_supervisor.actors import Actor

# Another image or profile could reach further into the template's mounts, and other limits are not what was granted.
_CALLERS_KEYS = ("template", "workspace", "command", "ttl", "labels", "env")
_NOT_IN_A_TEMPLATE = ("template", "workspace", "build", "snapshot")


class Templates:
    """A file is read each time that it is used. Its variables are the supervisor's, over the .env beside it."""

    def __init__(self, home: Home) -> None:
        self._folder = home.path / "templates"

    def applied(self, asked: SandboxSpec, actor: Actor) -> Resolved:
        """The template that a spec names, with that spec's own keys. Raises Refused, NotFound or InvalidInput."""
        template = self.read(str(asked.template), actor)
        base, given = template.spec, asked.model_dump(mode="json", include=asked.model_fields_set)
        if others := sorted(asked.model_dump(exclude_defaults=True).keys() - set(_CALLERS_KEYS)):
            raise Refused(f"{others[0]}: A template fixes this. Beside one, give only {', '.join(_CALLERS_KEYS[1:])}.")
        if "ttl" in given and asked.ttl > (longest := base.max_ttl or base.ttl):
            raise Refused(f"ttl: The template {asked.template} allows {format_duration(longest)} at most.")
        keys = base.model_dump(mode="json") | {key: given[key] for key in _CALLERS_KEYS if given.get(key)}
        keys |= {"labels": asked.labels | base.labels, "env": asked.env | base.env, "max_ttl": base.max_ttl or base.ttl}
        return Resolved(SandboxSpec.parse(keys), template.passed, template.secrets, template.notices)

    def read(self, name: str, actor: Actor) -> Resolved:
        if actor.token:
            actor.token.check_template(name)
        if not (file := self._folder / f"{name}.yaml").exists():
            raise NotFound(f"There is no template named {name}. The operator writes it as {file}.")
        spec = load_spec(file)
        if key := next((key for key in _NOT_IN_A_TEMPLATE if getattr(spec, key)), None):
            raise InvalidInput(f"{file}: A template cannot have `{key}`. Take it out.")
        try:
            return resolve(spec, self._folder)
        except InvalidInput as error:
            raise InvalidInput(f"{file}: {error}") from None
