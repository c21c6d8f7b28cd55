"""A login made in this process. It raises `NeedsOpenSsh` where only `ssh` could make it."""

import logging
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, cast

import paramiko
from paramiko.common import cMSG_CHANNEL_CLOSE

from fabricctl.transport import reasons
from fabricctl.transport.base import Unreachable
from fabricctl.transport.link import CHUNK, LOST, Link, Pipe, last_line
from fabricctl.transport.logins import Credentials
from fabricctl.transport.openssh import OpenSshLink
from fabricctl.transport.paramiko_auth import NeedsOpenSsh, authenticate
from fabricctl.transport.process import Process
from fabricctl.transport.ssh_config import KnownKeys, Target
from fabricctl.transport.throttle import TurnedAway, turned_away
from fabricctl.transport.watchdog import FOREVER, Watchdog, timed_out

# paramiko logs a traceback for each failed connection. We give the reason ourselves.
LOG = logging.getLogger("fabricctl.paramiko")
LOG.addHandler(logging.NullHandler())
LOG.propagate = False

BROKEN = (paramiko.SSHException, OSError, EOFError)
RSA_SIGNATURES = ("rsa-sha2-512", "rsa-sha2-256")
TERMINAL_WIDTH = 511


class _NothingAfterClose:
    """Stands between a channel and its transport.

    paramiko lets one thread's close overtake another's data. sshd answers that by ending the whole
    connection, and with a jump host's, every login through it.
    """

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._sending = threading.RLock()
        self._closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_user_message(self, message: paramiko.Message) -> None:
        if threading.current_thread() is self._transport:
            # Sending waits for a key exchange to end, which only that thread can bring about.
            threading.Thread(target=self._send_reply, args=(message,), daemon=True).start()
        else:
            self._send(message)

    def _send_reply(self, message: paramiko.Message) -> None:
        with suppress(*BROKEN):
            self._send(message)

    def _send(self, message: paramiko.Message) -> None:
        with self._sending:
            if not self._closed:
                self._closed = message.asbytes().startswith(cMSG_CHANNEL_CLOSE)
                self._transport._send_user_message(message)


def _ordered(channel: paramiko.Channel) -> paramiko.Channel:
    channel.transport = cast(paramiko.Transport, _NothingAfterClose(channel.transport))
    return channel


class ChannelPipe(Pipe):
    def __init__(self, channel: paramiko.Channel) -> None:
        super().__init__()
        self._channel = channel

    def write(self, data: bytes) -> None:
        sent = 0
        with suppress(*BROKEN):
            while sent < len(data):
                # The channel's one timeout is the reader's.
                with suppress(TimeoutError):
                    if not (count := self._channel.send(data[sent : sent + CHUNK])):
                        return
                    sent += count

    def end_input(self) -> None:
        with suppress(*BROKEN):
            self._channel.shutdown_write()

    def read(self, wait: float) -> bytes | None:
        self._channel.settimeout(wait)
        try:
            self._read_errors()
            return self._channel.recv(CHUNK)
        except TimeoutError:
            return None
        except BROKEN:
            return b""

    def _read_errors(self) -> None:
        while self._channel.recv_stderr_ready():
            self._keep_errors(self._channel.recv_stderr(CHUNK))

    def status(self) -> int | None:
        status = self._channel.recv_exit_status()
        with suppress(*BROKEN):
            self._read_errors()
        return None if status < 0 else status

    def close(self) -> None:
        with suppress(*BROKEN):
            self._channel.close()


class ParamikoLink(Link):
    def __init__(self, target: Target) -> None:
        self.user = target.user
        self._target = target
        self._transport: paramiko.Transport | None = None
        self._proxy: Process | None = None

    def log_in(self, known: KnownKeys, how: Credentials, jump: Link | None) -> None:
        with Watchdog(how.timeout, self.close, timed_out(self.label, how.timeout)) as watchdog:
            try:
                self._transport = transport = paramiko.Transport(self._dial(jump, watchdog))
                transport.set_log_channel(LOG.name)
                transport.banner_timeout = transport.handshake_timeout = FOREVER
                transport.auth_timeout = FOREVER
                _choose_algorithms(transport, self._target, known)
                transport.start_client(timeout=watchdog.left() + 1)
                self._verify(transport.get_remote_server_key(), known)
                with how.turn(watchdog):
                    authenticate(transport, self._target, how.password, watchdog)
            except paramiko.ssh_exception.IncompatiblePeer:
                raise NeedsOpenSsh from None
            except BROKEN as error:
                raise self._turned_away(error) or Unreachable(self._explain(error)) from None

    def _dial(self, jump: Link | None, watchdog: Watchdog) -> Any:
        target = self._target
        if isinstance(jump, OpenSshLink):
            self._proxy = Process(jump.tunnel(target))
        elif isinstance(jump, ParamikoLink):
            return jump.tunnel(target, watchdog.left() + 0.1)
        elif command := target.option("proxycommand"):
            if (expanded := target.expand(command)) is None:
                raise NeedsOpenSsh
            self._proxy = Process(["/bin/sh", "-c", f"exec {expanded}"])
        return self._proxy.socket if self._proxy else _connect(target, watchdog.left() + 0.1)

    def _verify(self, key: paramiko.PKey, known: KnownKeys) -> None:
        if not known.plain:
            raise Unreachable(reasons.unknown_key(self._target))
        if (key.get_name(), key.get_base64()) not in known.plain:
            raise Unreachable(reasons.changed_key(self._target))

    def _turned_away(self, error: Exception) -> TurnedAway | None:
        greeted = self._transport is None or self._transport.remote_version
        if greeted or not (isinstance(error, EOFError | ConnectionError) or "banner" in str(error)):
            return None
        if self._proxy is None:
            return TurnedAway()
        # Its last words may come after it has closed its output.
        self._proxy.wait(1)
        self._proxy.close()
        return turned_away(self._proxy.errors, by_our_ssh=False, proxied=not self._target.jump)

    def _explain(self, error: Exception) -> str:
        if self._proxy:
            self._proxy.close()
            if "Session open refused by peer" in self._proxy.errors:
                return reasons.from_openssh(self._target, self._proxy.errors)
            if said := last_line(self._proxy.errors):
                return f"ProxyCommand failed: {said}"
        if isinstance(error, EOFError | ConnectionError) or "banner" in str(error):
            return reasons.CLOSED_EARLY
        return f"SSH failed: {last_line(str(error))}"

    def tunnel(self, target: Target, timeout: float) -> paramiko.Channel:
        assert self._transport
        far = (target.host, target.port)
        try:
            channel = self._transport.open_channel("direct-tcpip", far, ("", 0), timeout=timeout)
            return _ordered(channel)
        except BROKEN:
            cause = "the jump host could not reach it"
            raise Unreachable(reasons.not_connected(target, cause)) from None

    def start(self, command: str) -> Pipe:
        return self._open(lambda channel: channel.exec_command(command))

    def terminal(self) -> Pipe:
        def begin(channel: paramiko.Channel) -> None:
            channel.get_pty("vt100", width=TERMINAL_WIDTH, height=1000)
            channel.invoke_shell()

        return self._open(begin)

    def _open(self, begin: Callable[[paramiko.Channel], None]) -> Pipe:
        assert self._transport
        try:
            channel = _ordered(self._transport.open_session())
            begin(channel)
        except BROKEN:
            raise Unreachable(
                "the SSH server refused a session" if self.alive() else LOST
            ) from None
        return ChannelPipe(channel)

    def alive(self) -> bool:
        return self._transport is not None and self._transport.is_active()

    def close(self) -> None:
        if self._transport:
            with suppress(*BROKEN):
                self._transport.close()
                self._transport.sock.close()
        if self._proxy:
            self._proxy.close()


def _choose_algorithms(transport: paramiko.Transport, target: Target, known: KnownKeys) -> None:
    """Only what the SSH configuration allows, the cheapest first."""
    offer = transport.get_security_options()

    def allowed(names: Any, option: str, first: Callable[[str], bool]) -> list[str]:
        permitted = target.option(option).split(",")
        if not (kept := [name for name in names if name in permitted]):
            raise NeedsOpenSsh
        return sorted(kept, key=lambda name: not first(name))

    on_record = {kind for kind, _ in known.plain}
    on_record.update(RSA_SIGNATURES if "ssh-rsa" in on_record else ())
    if on_record and not on_record & set(offer.key_types):
        raise NeedsOpenSsh
    offer.key_types = allowed(offer.key_types, "hostkeyalgorithms", on_record.__contains__)
    offer.kex = allowed(offer.kex, "kexalgorithms", lambda name: name.startswith("curve25519"))
    offer.ciphers = allowed(offer.ciphers, "ciphers", lambda name: name.endswith("-ctr"))
    offer.digests = allowed(offer.digests, "macs", lambda name: name.endswith("-etm@openssh.com"))


def _connect(target: Target, timeout: float) -> socket.socket:
    """In a thread that can be left behind, since nothing interrupts a name lookup."""
    outcome: Future[socket.socket] = Future()

    def connect() -> None:
        try:
            outcome.set_result(socket.create_connection((target.host, target.port), timeout))
        except (OSError, UnicodeError) as error:
            outcome.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        connection = outcome.result(timeout)
    except (socket.gaierror, UnicodeError):
        raise Unreachable(reasons.unresolved(target)) from None
    except OSError as error:
        outcome.add_done_callback(lambda late: None if late.exception() else late.result().close())
        raise Unreachable(reasons.not_connected(target, error.strerror or "no answer")) from None
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection
