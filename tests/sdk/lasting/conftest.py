import functools

import pytest

from stockade import Sandbox


@pytest.fixture(scope="module")
def boxes(shared):
    """Makes one of each profile. The home takes them along."""
    return functools.cache(lambda profile: Sandbox.create(profile=profile, limits={"memory": "256m"}))


@pytest.fixture
def box(boxes):
    return boxes("strict")


@pytest.fixture(params=["strict", "root"])
def either(boxes, request):
    return boxes(request.param)
