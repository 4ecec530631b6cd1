"""The base of a Compose file's mappings. It refuses by name what a sandbox cannot honour."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import AfterValidator, ValidationError, ValidatorFunctionWrapHandler, model_validator

from stockade.spec.mistakes import Mistake, Mistakes, refuse
from stockade.spec.model import Blank, Model

OWN_EXTENSION = "x-stockade"
# A key that is in no list is refused too, as a slip of the pen.
_OTHER_KEYS = """
    additional_contexts aliases annotations attach blkio_config cache_from cache_to cgroup cgroup_parent configs
    container_name cpu_count cpu_percent cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares cpuset
    credential_spec depends_on develop device_cgroup_rules devices dns dns_opt dns_search domainname driver_opts
    enable_ipv6 extends external external_links extra_hosts gpus group_add hostname include ipam ipc isolation labels
    links logging mac_address mem_reservation mem_swappiness models network oom_kill_disable oom_score_adj pid
    platforms ports post_start pre_stop profiles replicas reservations restart_policy runtime scale secrets ssh
    stop_signal storage_opt sysctls tags tmpfs ulimits userns_mode uts volumes volumes_from
""".split()  # noqa: SIM905
_WAYS_OUT = {
    "volumes": "It has no host mounts and no shared volumes. COPY the files into the image, declare a VOLUME there, "
    "or name a read-only folder under `mounts` in stockade.yaml.",
    "tmpfs": "Size /tmp with `tmp` in stockade.yaml, and /dev/shm with shm_size.",
    "ports": "Remove it: commands in the sandbox reach its servers on localhost.",
    "extra_hosts": "Name what it may reach under `egress` in stockade.yaml.",
    "mem_reservation": "Remove it, and give mem_limit.",
    "reservations": "It has no devices, and reserves nothing. Remove it, and give `limits`.",
    "extends": "Write the service out in this file.",
}


def cannot(way_out: str = "Remove it, or use Inspect's docker sandbox.") -> str:
    return f"A Stockade sandbox cannot honour this. {way_out}"


def only(*honoured: object, why: str = "") -> AfterValidator:
    def check(value: object) -> object:
        if value not in honoured:
            raise ValueError(cannot(why or f"It takes only {' or '.join(str(each).lower() for each in honoured)}."))
        return value

    return AfterValidator(check)


def is_empty(value: object) -> bool:
    return value in (None, [], {}) or isinstance(value, Blank)


class Section(Model):
    shorthand: ClassVar[str | None] = None
    """The key that plain text stands for."""

    @classmethod
    def _from_text(cls, text: str) -> object:
        return {cls.shorthand: text} if cls.shorthand else text

    @model_validator(mode="wrap")
    @classmethod
    def _sort_keys(cls, values: object, handler: ValidatorFunctionWrapHandler) -> Any:
        """Compose leaves `x-` keys to other tools, and a key that is empty asks for nothing."""
        if not isinstance(values, Mapping):
            return handler(values)
        mistakes, kept = [], {}
        for key, value in values.items():
            if key in _OTHER_KEYS and key not in cls.model_fields:
                if not is_empty(value):
                    mistakes.append(Mistake((key,), cannot(_WAYS_OUT[key]) if key in _WAYS_OUT else cannot()))
            elif not key.startswith("x-") or (key == OWN_EXTENSION and not is_empty(value)):
                kept[key] = value
        try:
            section = handler(kept)
        except ValidationError as error:
            raise Mistakes([*mistakes, *Mistakes.from_pydantic(error, ()).mistakes]) from None
        refuse(mistakes)
        return section
