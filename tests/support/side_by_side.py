"""Runs a module's tests at the same time, since those of deadlines and repairs mostly wait."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

_OUTCOMES = pytest.StashKey[dict]()
_WIDTH = 6


def side_by_side(scenario):
    """For a test that takes `shared` and its parameters only. The first to run starts all that were selected."""

    def test(request, shared, **_):
        module = request.node.getparent(pytest.Module)
        if _OUTCOMES not in module.stash:
            pool = ThreadPoolExecutor(_WIDTH)
            module.addfinalizer(lambda: pool.shutdown(cancel_futures=True))
            module.stash[_OUTCOMES] = {
                item: pool.submit(item.function.scenario, shared, **_parameters(item))
                for item in request.session.items
                if item.parent is module and hasattr(item.function, "scenario")
            }
        module.stash[_OUTCOMES][request.node].result()

    request = inspect.Parameter("request", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    test.__signature__ = inspect.Signature([request, *inspect.signature(scenario).parameters.values()])
    test.scenario = scenario
    return test


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}
