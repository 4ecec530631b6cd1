"""The base of every spec and settings model: frozen, strict about keys, and failing with InvalidInput."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, model_validator

from stockade.spec.mistakes import Mistakes


class Blank(str):
    """YAML's unquoted nothing, `null` or `~`: the default for a model's key, and plain text anywhere else."""


class Model(BaseModel):
    """A key that is None counts as left out, so it takes its default and is not in `model_fields_set`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        allow_inf_nan=False,
        # Most processes use few of the models, and each one takes milliseconds to build.
        defer_build=True,
    )

    # Lists whose default is the widest choice. Commenting out their last item must not select it.
    never_blank: ClassVar[tuple[str, ...]] = ()

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise Mistakes.from_pydantic(error, ()) from None

    # Tells pydantic that nested models need not be made through __init__, which would validate them twice.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @classmethod
    def parse(cls, values: object) -> Self:
        """Validate a mapping from JSON, YAML or Python."""
        try:
            return cls.model_validate({} if values is None else values)
        except ValidationError as error:
            raise Mistakes.from_pydantic(error, ()) from None

    @classmethod
    def _from_text(cls, text: str) -> object:
        """The keys that a one-line form stands for, in models that have one."""
        return text

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, values: object, handler: ValidatorFunctionWrapHandler) -> Any:
        if isinstance(values, str):
            values = cls._from_text(values)
        if isinstance(values, Mapping):
            values = {key: value for key, value in values.items() if not cls._left_out(key, value)}
        try:
            return handler(values)
        except ValidationError as error:
            raise Mistakes.from_pydantic(error, cls._keys()) from None

    @classmethod
    def _left_out(cls, key: str, value: object) -> bool:
        blank = value is None or (isinstance(value, Blank) and key not in cls.never_blank)
        return blank and key in cls.model_fields

    @classmethod
    def _keys(cls) -> list[str]:
        keys = list(cls.model_fields)
        for name, field in cls.model_fields.items():
            keys += [f"{name}.{inner}" for inner in getattr(field.annotation, "model_fields", ())]
        return keys
