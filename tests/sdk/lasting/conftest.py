import pytest

from stockade import Sandbox


@pytest.fixture(scope="module")
def boxes(shared):
    """By profile. The home takes them along."""
    return {profile: Sandbox.create(profile=profile, limits={"memory": "256m"}) for profile in ("strict", "root")}


@pytest.fixture
def box(boxes):
    return boxes["strict"]


@pytest.fixture(params=["strict", "root"])
def either(boxes, request):
    return boxes[request.param]
