"""GET requests to a manager's REST API, over verified TLS."""

import http.client
import os
import socket
import ssl
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

from fabricctl.model.inventory import Ufm
from fabricctl.model.requests import Reply, Request
from fabricctl.transport.base import Unreachable
from fabricctl.transport.watchdog import Watchdog, timed_out

MAX_BODY = 2**28


class HttpsSession:
    """Takes `Cli("GET /path")`. It follows no redirect, so the token goes to one server only.

    Every failure is a reply, which a snapshot can keep.
    """

    def __init__(self, server: Ufm, timeout: float) -> None:
        self._server, self._timeout = server, timeout
        self._socket: socket.socket | None = None

    def batch(self, requests: Sequence[Request], *, stop_on_error: bool = False) -> list[Reply]:
        replies: list[Reply] = []
        for request in requests:
            try:
                replies.append(Reply(self._get(str(request).removeprefix("GET "))))
            except Unreachable as error:
                # A refused token is not offered again, and a silent server is waited for once.
                left = 1 if stop_on_error else len(requests) - len(replies)
                return replies + [Reply(err=str(error), status=1)] * left
        return replies

    def call(self, op: str, args: Mapping[str, Any], timeout: float | None = None) -> Any:
        raise Unreachable("a REST API runs no agent")

    def close(self) -> None:
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def _get(self, path: str) -> str:
        url, late = urlsplit(self._server.url), timed_out("the request", self._timeout)
        headers = {"Authorization": f"Basic {self._token()}", "Accept": "application/json"}
        connection = http.client.HTTPSConnection(
            url.hostname or "", url.port or 443, timeout=self._timeout, context=self._trust()
        )
        try:
            with Watchdog(self._timeout, self.close, late), closing(connection):
                connection.connect()
                self._socket = connection.sock
                connection.request("GET", url.path.rstrip("/") + path, headers=headers)
                with connection.getresponse() as response:
                    return self._body(response)
        except ssl.SSLCertVerificationError as error:
            fix = "name its authority's certificate in `ufm.ca_file`"
            raise Unreachable(f"its certificate fails ({error.verify_message}): {fix}") from None
        except TimeoutError:
            raise Unreachable(late) from None
        except (OSError, UnicodeError, http.client.HTTPException) as error:
            why = getattr(error, "strerror", None) or type(error).__name__
            raise Unreachable(f"{url.netloc}: {why}") from None

    def _body(self, response: http.client.HTTPResponse) -> str:
        if response.status in (401, 403):
            variable = self._server.token_env
            raise Unreachable(f"it refused the token in {variable} (HTTP {response.status})")
        if response.status != 200:
            raise Unreachable(f"it answered HTTP {response.status}")
        # Not `read`, which takes a chunk of length -1 to mean all that the server cares to send.
        body, piece = bytearray(), bytearray(2**16)
        while length := response.readinto(piece):
            body += piece[:length]
            if len(body) > MAX_BODY:
                raise Unreachable(f"its answer is larger than {MAX_BODY >> 20} MiB")
        return body.decode(errors="replace")

    def _token(self) -> str:
        variable = self._server.token_env
        token = os.environ.get(variable, "").strip()
        if not token:
            raise Unreachable(f"{variable} is not set: export an access token under that name")
        if not (token.isascii() and token.isprintable()):
            raise Unreachable(f"{variable} holds a character that no token has")
        return token

    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._server.ca_file)
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            raise Unreachable(f"{self._server.ca_file}: {why or error.strerror}") from None
