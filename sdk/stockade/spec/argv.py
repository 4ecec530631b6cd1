"""What the kernel lets a new process be given: its arguments, its environment and their sizes."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, ValidatorFunctionWrapHandler, WrapValidator

from stockade.spec.fields import EnvName, Text
from stockade.spec.mistakes import Mistake, refuse
from stockade.spec.units import KIB, MIB, format_size

# The kernel takes 2 MiB. The rest is left for the image's variables and Stockade's own.
MAX_ARGV_BYTES = 3 * MIB // 2
# The kernel's MAX_ARG_STRLEN, less the NUL. It holds for one argument and for one NAME=value.
MAX_ARGUMENT_BYTES = 128 * KIB - 1
# The kernel also counts a NUL and a pointer for each string.
ARGUMENT_OVERHEAD = 9

_REMEDY = "Send large data by stdin or in a file."
_TOO_LONG = f"Longer than the {MAX_ARGUMENT_BYTES} bytes that the kernel allows one string. {_REMEDY}"


def check_total(argv: Sequence[str], env: Mapping[str, str]) -> None:
    strings = [*argv, *map("=".join, env.items())]
    _check_size(len("".join(strings).encode()) + ARGUMENT_OVERHEAD * len(strings))


def overlong(name: str, value: str) -> bool:
    return len(f"{name}={value}".encode()) > MAX_ARGUMENT_BYTES


def _check_size(size: int) -> None:
    if size > MAX_ARGV_BYTES:
        raise ValueError(
            f"Arguments and environment take more than {format_size(MAX_ARGV_BYTES)} together, "
            f"counting {ARGUMENT_OVERHEAD} bytes extra for each. {_REMEDY}"
        )


def _plain(argv: Sequence[object]) -> bool:
    """Whether all arguments are clean text. One pass in C saves a call for each of 100,000 arguments."""
    try:
        return set(map(type, argv)) == {str} and b"\0" not in "".join(argv).encode()  # type: ignore[arg-type]
    except UnicodeEncodeError:
        return False


def _argv(value: object, handler: ValidatorFunctionWrapHandler) -> tuple[str, ...]:
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        raise ValueError(
            'Expected a list of arguments, like ["ls", "-l"]. No shell is implied: '
            'to use one, write ["sh", "-c", "YOUR COMMAND"].'
        )
    _check_size(ARGUMENT_OVERHEAD * len(value))
    argv: tuple[str, ...] = tuple(value) if _plain(value) else handler(value)
    if not argv or not argv[0]:
        raise ValueError('Names no program. Give one, like ["ls", "-l"].')
    check_total(argv, {})
    # UTF-8 takes at most four bytes for a character.
    if max(map(len, argv)) * 4 > MAX_ARGUMENT_BYTES:
        refuse(
            Mistake((index,), _TOO_LONG)
            for index, argument in enumerate(argv)
            if len(argument.encode()) > MAX_ARGUMENT_BYTES
        )
    return argv


def _argv_or_nothing(value: object, handler: ValidatorFunctionWrapHandler) -> tuple[str, ...]:
    return () if value in ([], ()) else _argv(value, handler)


def _environment(env: dict[str, str]) -> dict[str, str]:
    refuse(Mistake((name,), _TOO_LONG) for name, value in env.items() if overlong(name, value))
    return env


Argv = Annotated[tuple[Text, ...], WrapValidator(_argv)]
ArgvOrNothing = Annotated[tuple[Text, ...], WrapValidator(_argv_or_nothing)]
Environment = Annotated[dict[EnvName, Text], AfterValidator(_environment)]
