"""A UFM on loopback that never stops answering costs its own checks, and little memory."""

import threading
from contextlib import suppress
from itertools import repeat

import pytest

from fabricctl.transport import https
from tests.infiniband.test_ufm import Handler, listener, ufm  # noqa: F401
from tests.support import fabricctl

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
PIECE = b"x" * 4096
# Far more than the limit and the kernel's buffers together.
MOST_SENT = 2**26


@pytest.fixture
def audit(ufm, monkeypatch):  # noqa: F811
    def run(head, again, *, pause=0.0, timeout=600):
        """The reasons for what is unchecked, and whether we hung up before `MOST_SENT`."""
        over, drained = threading.Event(), threading.Event()

        def answer(handler):
            with suppress(OSError):
                handler.wfile.write(head)
                for piece in repeat(again, MOST_SENT // len(again)):
                    if over.wait(pause):
                        return
                    handler.wfile.write(piece)
                drained.set()

        monkeypatch.setattr(Handler, "do_GET", answer)
        monkeypatch.setattr(https, "MAX_BODY", 2**16)
        try:
            report = fabricctl("audit", "-i", ufm.inventory, "--json", "--timeout", timeout).json
        finally:
            over.set()
        assert report["status"] == "incomplete" and not drained.is_set()
        return str(report["unchecked"])

    return run


TOO_MUCH = {
    "no length": (OK + b"\r\n", PIECE, "larger than"),
    "a huge length": (OK + b"Content-Length: 999999999999999999999\r\n\r\n", PIECE, "larger than"),
    "chunks": (CHUNKED, b"1000\r\n" + PIECE + b"\r\n", "larger than"),
    "one chunk": (CHUNKED + b"ffffffffffff\r\n", PIECE, "larger than"),
    "a chunk of length -1": (CHUNKED + b"-1\r\n", PIECE, "127.0.0.1|larger than"),
    "a chunk of length -2": (CHUNKED + b"-2\r\n", PIECE, "127.0.0.1|larger than"),
    "one header": (OK, PIECE, "LineTooLong"),
    "headers": (OK, b"A: " + PIECE + b"\r\n", "HTTPException"),
    "a refusal": (b"HTTP/1.1 500 No\r\n\r\n", PIECE, "HTTP 500"),
}
FOR_EVER = {
    "silence": (b"", b"H", 600),
    "a slow header": (OK, b"x", 0.01),
    "a slow body": (OK + b"\r\n", b" ", 0.01),
    "100 Continue": (b"", b"HTTP/1.1 100 Continue\r\n\r\n", 0.01),
    "trailers": (CHUNKED + b"2\r\n[]\r\n0\r\n", b"A: b\r\n", 0.01),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_too_much(audit, name):
    head, again, said = TOO_MUCH[name]
    reasons = audit(head, again)
    assert any(each in reasons for each in said.split("|"))


@pytest.mark.parametrize("name", FOR_EVER)
def test_more_output_does_not_extend_the_deadline(audit, name):
    head, again, pause = FOR_EVER[name]
    assert "timed out after 0.3 s" in audit(head, again, pause=pause, timeout=0.3)
