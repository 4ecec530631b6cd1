"""Expands `$NAME`, `${NAME}`, `${NAME:-default}` and their relatives, as in Compose files and Dockerfiles."""

import re
from collections.abc import Callable, Mapping

from stockade.spec.fields import ENV_NAME

_START = re.compile(rf"\$(?:(\$)|({ENV_NAME})|\{{({ENV_NAME})(\}}|:?[-+?])|\{{)")


def interpolate(text: str, variables: Mapping[str, str], on_unset: Callable[[str], object] = lambda _: None) -> str:
    """An unset variable is empty, and `$$` is a dollar. Raises ValueError for other forms, and for `${UNSET?why}`."""
    done, at = [], 0
    while found := _START.search(text, at):
        done.append(text[at : found.start()])
        at = found.end()
        dollar, name, operator = found[1], found[2] or found[3], found[4] or "}"
        if dollar:
            done.append("$")
        elif not name:
            raise ValueError("Write a variable as ${NAME} or ${NAME:-default}, and a plain dollar sign as $$.")
        elif operator == "}":
            if name not in variables:
                on_unset(name)
            done.append(variables.get(name, ""))
        else:
            end = _closing_brace(text, at)
            word, at = text[at:end], end + 1
            is_set = bool(variables.get(name)) if operator[0] == ":" else name in variables
            if operator[-1] == "?" and not is_set:
                raise ValueError(f"The variable {name} must be set. {word}".strip())
            uses_word = is_set if operator[-1] == "+" else not is_set
            done.append(interpolate(word, variables, on_unset) if uses_word else variables.get(name, ""))
    return "".join(done) + text[at:]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for at in range(start, len(text)):
        depth += {"{": 1, "}": -1}.get(text[at], 0)
        if not depth:
            return at
    raise ValueError("A ${ has no closing }. Write a plain dollar sign as $$.")
