"""Servers that turn new connections away are tried again. Those that reject a login are not."""

import socket
import threading
from contextlib import closing
from dataclasses import replace

import paramiko
import pytest

from fabricctl.transport import throttle
from fabricctl.transport.base import Unreachable
from fabricctl.transport.fanout import fan_out
from fabricctl.transport.throttle import Gate, TurnedAway, turned_away
from tests.services.daemons import Daemons, free_ports
from tests.support import until
from tests.transport.sshd import SSHD, keygen, listening
from tests.transport.test_ssh import works

NAMES = ["node1", "node2", "node3", "node4"]
WAYS = {
    "jump": "ProxyJump gate",
    "command": "ProxyCommand ssh -F {config} -W %h:%p gate",
    "quiet": "ProxyCommand ssh -q -F {config} -W %h:%p gate",
}
UNGREETED = "kex_exchange_identification: read: Connection reset by peer\r\n"
CLOSED = "Connection closed by 192.0.2.1 port 22\r\n"


def behind(sshd, folder, way, gate):
    return sshd.host(
        folder,
        f"Host node*\n{WAYS[way].format(config=folder / 'config')}\nHost gate\n{gate}\n"
        f"Host node*\nIdentityFile {sshd.folder}/id\nHost *\nHostKeyAlias all",
        known=f"all {sshd.host_key}\n",
    )


@pytest.fixture
def narrow(sshd, tmp_path):
    """An sshd that takes one new connection at a time, and no session: its port and its log."""
    daemons, (port,) = Daemons(tmp_path), free_ports(1)
    options = [f"ListenAddress=127.0.0.1:{port}", "MaxStartups=1", "MaxSessions=0", "PidFile=none"]
    flags = [f"-o{option}" for option in options]
    daemons.start("gate", SSHD, "-D", "-e", "-f", sshd.folder / "sshd_config", *flags)
    try:
        daemons.wait_for(lambda: "Server listening" in daemons.logs(), "the jump host")
        yield port, (tmp_path / "gate.log").read_text
    finally:
        daemons.stop()


@pytest.mark.parametrize("way", ["jump", "command"])
def test_jump_host_that_limits_new_connections_loses_no_host(
    sshd, narrow, opened, client, tmp_path, way
):
    port, log = narrow
    host = behind(sshd, tmp_path, way, f"Port {port}\nIdentityFile {sshd.folder}/id")
    transport = opened(client, 300)
    with closing(socket.create_connection(("127.0.0.1", port))) as squatter:
        assert squatter.recv(4, socket.MSG_WAITALL) == b"SSH-"

        def leave_once_someone_is_refused():
            until(lambda: "MaxStartups" in log(), "a refusal")
            squatter.shutdown(socket.SHUT_RDWR)

        threading.Thread(target=leave_once_someone_is_refused, daemon=True).start()
        done, failed = fan_out(NAMES, lambda n: works(transport, replace(host, name=n)), forks=4)
    assert (done, failed) == (dict.fromkeys(NAMES, True), {})
    assert log().count("Accepted publickey") == (1 if way == "jump" else len(NAMES))


@pytest.mark.parametrize("way", WAYS)
def test_rejected_login_to_a_jump_host_is_not_repeated(sshd, opened, client, tmp_path, way):
    keygen(tmp_path / "stranger")
    host = behind(sshd, tmp_path, way, f"IdentityFile {tmp_path}/stranger")
    transport, before = opened(client), len(sshd.children)
    done, failed = fan_out(NAMES[:2], lambda n: works(transport, replace(host, name=n)), forks=1)
    assert (done, list(failed)) == ({}, NAMES[:2])
    assert len(sshd.children) - before == (1 if way == "jump" else 2)


def test_device_that_turns_connections_away_is_tried_again(sshd, opened, client, tmp_path):
    seen = []

    def refuse_twice(connection):
        seen.append(connection)
        if len(seen) > 2:
            return sshd.handle(connection)
        connection.sendall(b"Exceeded MaxStartups\r\n")
        return connection.close()

    with listening(refuse_twice) as port:
        host = sshd.host(tmp_path, f"Port {port}\nHostKeyAlias all", f"all {sshd.host_key}\n")
        assert works(opened(client), host)
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("errors", "by_our_ssh", "proxied", "certain"),
    [
        (UNGREETED + CLOSED, True, False, True),
        (CLOSED, True, False, None),
        (UNGREETED + CLOSED, False, True, True),
        (2 * (UNGREETED + CLOSED), True, True, True),
        (UNGREETED + CLOSED, True, True, False),
        (CLOSED + UNGREETED + CLOSED, False, True, False),
        ("", False, True, False),
        ("ops@gate: Permission denied (publickey).\r\n" + UNGREETED + CLOSED, True, True, None),
    ],
)
def test_what_ssh_says_tells_a_refusal_from_a_rejection(errors, by_our_ssh, proxied, certain):
    refusal = turned_away(errors, by_our_ssh=by_our_ssh, proxied=proxied)
    assert (refusal and refusal.certain) is certain


def test_silent_proxy_is_tried_again_only_while_it_lets_others_in(monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_PAUSE_S", 0.001)
    monkeypatch.setattr(throttle, "VOUCHES_S", 3600)
    gate, ended, tries = Gate(), threading.Event(), []

    def log_in():
        tries.append(1)
        if len(tries) < 4:
            raise TurnedAway(certain=False)

    with pytest.raises(Unreachable):
        gate.enter(log_in, 60, ended)
    assert len(tries) == 1
    gate.enter(lambda: None, 60, ended)
    gate.enter(log_in, 60, ended)
    assert len(tries) == 4


def test_data_that_a_close_overtook_does_not_end_the_shared_jump_connection(sshd, opened, tmp_path):
    host = behind(sshd, tmp_path, "jump", f"IdentityFile {sshd.folder}/id")
    dialer = opened("paramiko")._dialer
    link = dialer.dial(replace(host, name="node1"))
    tunnel = link._transport.sock
    [jump] = (each.link for each in dialer._jumps.values())
    # What a thread has built, and has yet to send, when another closes the channel.
    late = paramiko.Message()
    late.add_byte(paramiko.common.cMSG_CHANNEL_DATA).add_int(tunnel.remote_chanid).add_string(b"x")
    link.close()
    until(lambda: jump._transport._channels.get(tunnel.chanid) is None, "the server's close")
    for _ in range(2):
        jump._transport.global_request("keepalive@openssh.com")
    tunnel.transport._send_user_message(late)
    jump._transport.global_request("keepalive@openssh.com")
    assert jump.alive()


def test_device_that_hangs_up_during_a_key_exchange_does_not_end_the_shared_jump_connection(
    sshd, opened, tmp_path
):
    host = behind(sshd, tmp_path, "jump", f"IdentityFile {sshd.folder}/id")
    transport, accepted = opened("paramiko"), []
    assert works(transport, host)
    dialer = transport._dialer
    [jump] = (each.link for each in dialer._jumps.values())
    with listening(accepted.append) as port:
        target = dialer._config.target(replace(host, port=port))
        tunnel = jump.tunnel(target, 120)
        until(lambda: accepted, "the tunnel")
        # As from the moment that an exchange starts, which is after each 512 MiB.
        jump._transport.clear_to_send.clear()
        message = paramiko.Message().add_byte(paramiko.common.cMSG_CHANNEL_EOF)
        jump._transport._send_message(message.add_int(tunnel.remote_chanid))
    until(lambda: tunnel.closed, "the server's close")
    jump._transport.renegotiate_keys()
    assert works(transport, host) and jump.alive()
