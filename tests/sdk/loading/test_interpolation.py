"""Variables in Compose files and Dockerfiles."""

import pytest

from stockade.loading.interpolation import interpolate

VARIABLES = {"SET": "$x", "EMPTY": ""}


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$SET ${SET}s $UNSET.", "$x $xs ."),
        ("$$SET $${SET} 5$ $1", "$SET ${SET} 5$ $1"),
        ("${EMPTY:-a}|${EMPTY-a}|${UNSET-a}|${SET:-a}", "a||a|$x"),
        ("${EMPTY:+a}|${EMPTY+a}|${UNSET+a}|${SET:+a}", "|a||a"),
        ("${UNSET:-${EMPTY:-{$SET}}}!", "{$x}!"),
        ("${EMPTY?}${SET:?}", "$x"),
    ],
)
def test_forms(text, expanded):
    assert interpolate(text, VARIABLES) == expanded


@pytest.mark.parametrize(
    ("text", "message"),
    [("${EMPTY:?Why}", "EMPTY must be set. Why"), ("${A:-b", "no closing"), ("${A/b/c}", "Write a"), ("${", "Write a")],
)
def test_mistakes(text, message):
    with pytest.raises(ValueError, match=message):
        interpolate(text, VARIABLES)
