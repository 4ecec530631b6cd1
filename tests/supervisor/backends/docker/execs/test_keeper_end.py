"""The keeper's end, with a pair of sockets in place of Docker's connection."""

import os
import socket
import threading

from stockade_supervisor.backends.docker.execs import keeper
from tests.support.site import eventually


def test_input_that_ends_its_command_is_still_acknowledged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(keeper, "_LAST_WORD_SECONDS", 60)
    (ending := tmp_path / keeper.ENDING).touch()
    link, command = socket.socketpair()
    listener = socket.create_server("socket", family=socket.AF_UNIX)
    order = {"link": link.detach(), "listener": listener.detach(), "token": "t", "most": 100, "lines": ""}
    main = threading.Thread(target=keeper.Keeper(order | {"pid": os.getpid()}).run, daemon=True)
    main.start()

    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect("socket")
        caller.sendall(keeper.WRITE + b"quit")
        with command:
            assert command.recv(4) == b"quit"
        eventually(ending.read_text)
        # The process would end with this thread.
        main.join(0.2)
        assert main.is_alive()
        caller.shutdown(socket.SHUT_WR)
        main.join()
        assert caller.recv(1, socket.MSG_DONTWAIT) == keeper.TAKEN
