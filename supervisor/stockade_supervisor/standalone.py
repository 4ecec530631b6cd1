"""Turns modules that need only the standard library into a program for `python -c`.

Call it on import: the package may be replaced under a running supervisor.
"""

import inspect
from types import ModuleType

_LOADER = """
import sys, types
for name, source in {!r}:
    module = sys.modules[name] = types.ModuleType(name)
    exec(compile(source, name, "exec"), vars(module))
"""


def standalone(main: ModuleType, *imported: ModuleType) -> str:
    """On one line. `main` may use `from ... import` on the others, and each of those on the ones before it."""
    sources = [*((each.__name__, inspect.getsource(each)) for each in imported), ("__main__", inspect.getsource(main))]
    return f"exec({_LOADER.format(sources)!a}, {{}})"
