"""The supervisor's rules in the test's own process."""

import pytest

from stockade.host.home import Home
from stockade_supervisor import vault
from tests.support import worlds


@pytest.fixture
def world(request, tmp_path, monkeypatch):
    """On the fake backend, unless the test is given `docker` as this fixture's parameter."""
    kind = getattr(request, "param", "fake")
    if kind == "fake":
        monkeypatch.setattr(vault, "MEMORY_FOLDER", tmp_path)
        (home := Home(tmp_path / "home")).create()
    else:
        home = request.getfixturevalue("site").home
    with worlds.opened(kind, home) as made:
        yield made
