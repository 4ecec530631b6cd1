"""What is said of an engine that gives no answer."""

import socket

import pytest

from stockade.errors import EngineUnavailable
from stockade_supervisor.backends.docker.engine import transport


@pytest.mark.parametrize(("listens", "said"), [(True, "is slow: .* load"), (False, "Is it running")])
@pytest.mark.parametrize("way", ["call", "upgrade"])
async def test_a_slow_engine_is_told_from_an_absent_one(tmp_path, monkeypatch, listens, said, way):
    monkeypatch.setattr(transport, "PING_SECONDS", 0.2 if listens else 60)
    monkeypatch.chdir(tmp_path)
    link = transport.Transport("unix://engine.sock")
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind("engine.sock")
        if listens:
            engine.listen()
        with pytest.raises(EngineUnavailable, match=said) as caught:
            await (link.call("GET", "/info") if way == "call" else link.upgrade("/exec/1/start"))
    await link.close()
    assert ("running" in str(caught.value)) != listens
