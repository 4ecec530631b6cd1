"""Inspect AI's own checks of a sandbox provider, unchanged."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from stockade import Sandbox, aio
from stockade.integrations.inspect_ai import StockadeEnvironment

pytestmark = pytest.mark.docker
NEED_ROOT = {"test_read_file_as_user", "test_write_file_as_user", "test_exec_as_user"}


@pytest.fixture(scope="module", params=["strict", "root"])
def profile(request):
    return request.param


@pytest.fixture(scope="module")
def box(shared, profile):
    with Sandbox.create(profile=profile) as made:
        yield made


@pytest.fixture
def sandbox_env(request, box, profile):
    if profile == "strict" and request.node.originalname in NEED_ROOT:
        reason = "The strict profile has no root user."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError, strict=True))
    return StockadeEnvironment(aio.Sandbox(box))
