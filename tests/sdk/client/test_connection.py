"""The client's reading of HTTP, whole and cut off at every byte."""

import contextlib
import socket

import pytest

from stockade.client.link import Link, chunk

STREAMED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(b"ab") + chunk(b"\r\n" * 9) + chunk(b"z")
PLAIN = b"HTTP/1.1 404 Not Found\r\ncontent-LENGTH: 4\r\n\r\nnull"


def read(answer, how):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(answer)
    with contextlib.closing(Link(ours, "")) as link:
        return link.status(), how(link)


@pytest.mark.parametrize(
    ("answer", "how", "expected"),
    [
        (STREAMED[:-2], lambda link: (link.read(1), link.read(20)), (200, (b"a", b"b" + b"\r\n" * 9 + b"z"))),
        (PLAIN, Link.body, (404, b"null")),
    ],
)
def test_an_answer_is_read_whole_or_not_at_all(answer, how, expected):
    assert read(answer, how) == expected
    for length in range(len(answer)):
        with pytest.raises(ConnectionError):
            read(answer[:length], how)


def test_an_answer_that_ends_before_its_result_is_an_error():
    with pytest.raises(ConnectionError):
        read(STREAMED + chunk(b""), lambda link: link.read(22))
