"""Gates, origins and a resolver, all on loopback."""

from contextlib import ExitStack, closing

import pytest

from tests.support.certificates import Authority
from tests.support.gate import LOCAL, ProcessGate, ThreadGate, local
from tests.support.origin import Listener, Origin, echo
from tests.support.resolver import RecordingResolver


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
def keep():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def origin(keep):
    return keep(Origin())


@pytest.fixture
def tls_origin(keep, authority):
    return keep(Origin(tls=authority.server_context("api.test")))


@pytest.fixture
def echoer(keep):
    return keep(Listener(echo))


@pytest.fixture
def resolver(keep):
    return keep(RecordingResolver({"api.test": [LOCAL], "echo.test": [LOCAL]}))


@pytest.fixture
def make_gate(tmp_path, keep, origin, echoer, capfd):
    """A gate that allows web.test:80 and echo.test:7. No connection may die of an unforeseen error."""

    def make(**limits):
        gate = keep(ThreadGate(tmp_path, **limits))
        gate.ports.update({80: origin.port, 7: echoer.port})
        gate.configure(private=(local("web.test", 80), local("echo.test", 7)))
        return gate

    yield make
    assert "gate:" not in capfd.readouterr().err


@pytest.fixture
def gate(make_gate):
    return make_gate()


@pytest.fixture
def process_gate(tmp_path, keep, resolver):
    """Not yet started."""
    return keep(ProcessGate(tmp_path, resolver))
