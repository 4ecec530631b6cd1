"""Every public class, method and function says what it does."""

import inspect
import re

import stockade
import stockade_infra
from stockade import aio, files, outcomes
from stockade.integrations.inspect_ai import StockadeEnvironment
from stockade.integrations.mcp import server, tools
from stockade.spec import sandbox as specs

PUBLIC = [
    *(getattr(module, name) for module in (stockade, aio, specs) for name in module.__all__),
    *(
        files.Copied,
        outcomes.State,
        stockade_infra.Sandbox,
        StockadeEnvironment,
        server.serve,
        tools.Tools,
        tools.Terms,
    ),
]


def with_members(thing):
    yield thing.__name__, thing
    for name, member in vars(thing).items() if inspect.isclass(thing) else ():
        if not name.startswith("_") and (
            inspect.isfunction(member) or type(member) in (property, classmethod, staticmethod)
        ):
            yield f"{thing.__name__}.{name}", member


def is_documented(thing):
    """Neither by a base class, nor by the signature that a named tuple gets, nor by a pointer elsewhere."""
    text = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    return bool(text) and not re.match(r"\w+\(|See |An enumeration", text)


def test_each_has_a_docstring_of_its_own():
    found = [pair for thing in PUBLIC for pair in with_members(thing)]
    assert {"Sandbox.create", "Result.stderr", "StockadeEnvironment.exec"} <= dict(found).keys()
    assert [name for name, thing in found if not is_documented(thing)] == []
