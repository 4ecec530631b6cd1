"""The client's reading of HTTP, whole, byte by byte, and cut off at every byte."""

import contextlib
import socket

import pytest

from stockade.client import wire
from stockade.client.connection import Connection, chunk
from stockade.client.transport import Transport

STREAMED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"ab") + chunk(b"\r\n" * 9) + chunk(b"z")
PLAIN = b"HTTP/1.1 404 Not Found\r\ncontent-LENGTH: 4\r\n\r\nnull"


def read(answer, how):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(answer)
    with contextlib.closing(Connection(ours, Transport())) as connection:
        return connection.status(), how(connection)


@pytest.mark.parametrize(
    ("answer", "how", "expected"),
    [
        (
            STREAMED[:-2],
            lambda connection: (connection.read(1), connection.read(20)),
            (200, (b"a", b"b" + b"\r\n" * 9 + b"z")),
        ),
        (PLAIN, Connection.body, (404, b"null")),
    ],
)
def test_an_answer_is_read_whole_or_not_at_all(answer, how, expected):
    assert read(answer, how) == expected
    for length in range(len(answer)):
        with pytest.raises(ConnectionError):
            read(answer[:length], how)


def test_an_answer_that_ends_before_its_result_is_an_error():
    with pytest.raises(ConnectionError):
        read(STREAMED + chunk(b""), lambda connection: connection.read(22))


def test_a_read_that_would_block_goes_on_where_it_was():
    frames = wire.pack(wire.Frame.STDOUT, b"a\r\nb") + wire.pack(wire.Frame.RESULT, b"")
    waiting = list(b"HTTP/1.1 200 OK\r\nA: b\r\n\r\n" + chunk(frames[:3]) + chunk(frames[3:7]) + chunk(frames[7:]))
    ours, theirs = socket.socketpair()
    ours.setblocking(False)

    def byte_by_byte(step):
        while True:
            with contextlib.suppress(BlockingIOError):
                return step()
            theirs.send(bytes([waiting.pop(0)]))

    with theirs, contextlib.closing(Connection(ours, Transport())) as connection:
        steps = (connection.status, connection.frame, connection.frame)
        assert list(map(byte_by_byte, steps)) == [200, (wire.Frame.STDOUT, b"a\r\nb"), (wire.Frame.RESULT, b"")]
        assert connection.headers == {"a": "b"}
