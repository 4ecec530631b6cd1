"""Inspect AI's own checks of a sandbox provider, unchanged."""

import pytest
from inspect_ai.util import SandboxUserUnsupportedError
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from stockade import Sandbox, aio
from stockade.integrations.inspect_ai import StockadeEnvironment
from tests.support.deployments import remove_built_images

pytestmark = pytest.mark.docker
NEED_ROOT = {"test_read_file_as_user", "test_write_file_as_user", "test_exec_as_user"}
WITH_A_USER = "FROM stockade/agent\nRUN useradd -m -u 1234 tester\nUSER tester\nWORKDIR /home/tester\n"


@pytest.fixture(scope="module", params=["strict", "root", "root with a USER"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def box(shared, kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    (folder / "Dockerfile").write_text(WITH_A_USER)
    try:
        with Sandbox.create(profile=kind.split()[0], build=folder if "USER" in kind else None) as made:
            yield made
    finally:
        remove_built_images(shared)


@pytest.fixture
def sandbox_env(request, box, kind):
    if kind == "strict" and request.node.originalname in NEED_ROOT:
        reason = "The strict profile has no root user."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=SandboxUserUnsupportedError, strict=True))
    return StockadeEnvironment(aio.Sandbox(box))
