"""Both SSH transports against a real sshd."""

import os
import resource
import socket
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from fabricctl.model.inventory import Host, Ssh
from fabricctl.model.requests import NOT_FOUND, TIMED_OUT, Access, Files, Run
from fabricctl.transport import ssh_config
from fabricctl.transport.base import Unreachable
from fabricctl.transport.fanout import fan_out
from fabricctl.transport.openssh import OpenSshLink
from tests.support import until
from tests.transport.sshd import keygen, listening

AGENT, SHELL = Access("agent"), Access("shell")
RELAY = """
import os, socket, sys, threading
far = socket.create_connection((sys.argv[1], int(sys.argv[2])))
far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
def up():
    while data := os.read(0, 65536):
        far.sendall(data)
threading.Thread(target=up, daemon=True).start()
while data := far.recv(65536):
    if not os.path.exists(sys.argv[0] + ".frozen"):
        os.write(1, data)
"""


def works(transport, device):
    session = transport.connect(device, SHELL)
    (reply,) = session.batch([Run(("echo", "hello"))])
    session.close()
    return reply.out == "hello\n"


def relay(folder):
    (folder / "relay.py").write_text(RELAY)
    return f"ProxyCommand {sys.executable} -IS {folder}/relay.py %h %p"


@pytest.fixture
def by_ssh(monkeypatch):
    """The logins that ssh itself made."""
    made, log_in = [], OpenSshLink.log_in
    monkeypatch.setattr(OpenSshLink, "log_in", lambda *args: (made.append(1), log_in(*args)))
    return made


def test_include_and_a_hashed_host_key(sshd, opened, client, tmp_path, by_ssh):
    (tmp_path / "more").write_text(f"Host node\nPort {sshd.port}\n")
    host = sshd.host(tmp_path, f"Include {tmp_path}/more\nHost *\nPort 1")
    subprocess.run(["ssh-keygen", "-H", "-f", tmp_path / "known_hosts"], capture_output=True)
    assert (tmp_path / "known_hosts").read_text().startswith("|1|")
    session = opened(client).connect(host, AGENT)
    ran, read = session.batch([Run(("cat",), stdin="é\n"), Files((f"{tmp_path}/mor?",))])
    assert ran.out == "é\n"
    assert list(read.files) == [f"{tmp_path}/more"]
    assert len(by_ssh) == (client == "openssh")


def test_wildcard_host_key(sshd, opened, tmp_path, by_ssh):
    assert works(opened("paramiko"), sshd.host(tmp_path, known=f"[127.0.*]:* {sshd.host_key}\n"))
    assert not by_ssh


def test_host_key_signed_by_an_authority(sshd, opened, client, tmp_path):
    assert works(opened(client), sshd.host(tmp_path, known=f"@cert-authority * {sshd.authority}\n"))
    stranger = sshd.host(tmp_path, known=f"@cert-authority * {keygen(tmp_path / 'other')}\n")
    with pytest.raises(Unreachable, match="host key of node is unknown"):
        works(opened(client), stranger)


def test_user_certificate_falls_back_to_ssh(sshd, opened, tmp_path):
    keygen(tmp_path / "mine")
    host = sshd.host(tmp_path, f"IdentityFile {tmp_path}/mine")
    with pytest.raises(Unreachable, match="no key was accepted"):
        works(opened("paramiko"), host)
    user = subprocess.check_output(["id", "-un"], text=True).strip()
    sign = ["ssh-keygen", "-q", "-s", sshd.folder / "ca", "-I", "me", "-n", user]
    subprocess.run([*sign, tmp_path / "mine.pub"], check=True)
    assert works(opened("paramiko"), host)


def test_key_held_by_an_ssh_agent(sshd, opened, tmp_path, monkeypatch, by_ssh):
    argv = ["ssh-agent", "-D", "-a", "agent"]
    with subprocess.Popen(argv, cwd=tmp_path, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            monkeypatch.chdir(tmp_path)
            monkeypatch.setenv("SSH_AUTH_SOCK", "agent")
            subprocess.run(["ssh-add", "-q", sshd.folder / "id"], check=True)
            assert works(opened("paramiko"), sshd.host(tmp_path, "IdentityFile /nonexistent"))
            assert not by_ssh
        finally:
            agent.terminate()


def test_unknown_host_key_is_refused_unless_opted_in(sshd, opened, client, tmp_path):
    host = sshd.host(tmp_path, known="")
    with pytest.raises(Unreachable, match="host key of node is unknown"):
        works(opened(client), host)
    assert (tmp_path / "known_hosts").read_text() == ""
    assert works(opened(client, accept_new_host_keys=True), host)
    assert works(opened(client), host)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_changed_host_key_is_always_refused(sshd, opened, client, tmp_path, kind):
    old = sshd.known(keygen(tmp_path / "old", "-t", kind))
    host = sshd.host(tmp_path, "StrictHostKeyChecking no", old, accept_new_host_keys=True)
    with pytest.raises(Unreachable, match="host key of node has changed"):
        works(opened(client), host)
    assert (tmp_path / "known_hosts").read_text() == old


def test_revoked_host_key_is_refused(sshd, opened, client, tmp_path):
    host = sshd.host(tmp_path, known=f"{sshd.known()}@revoked * {sshd.host_key}\n")
    with pytest.raises(Unreachable, match="revoked"):
        works(opened(client), host)


def test_known_hosts_is_searched_again_only_once_it_has_changed(sshd, tmp_path, monkeypatch):
    target = ssh_config.SshConfig(False).target(sshd.host(tmp_path))
    known, searches, run_tool = tmp_path / "known_hosts", [], ssh_config.run_tool
    monkeypatch.setattr(ssh_config, "run_tool", lambda argv: searches.append(1) or run_tool(argv))
    for settled_s, expected in ((3600, 2), (-3600, 3)):
        monkeypatch.setattr(ssh_config, "SETTLED_S", settled_s)
        assert target.known_keys() == target.known_keys() != ssh_config.KnownKeys()
        assert len(searches) == expected
    before = known.stat().st_ctime_ns
    revoked = f"{sshd.known()}@revoked * {sshd.host_key}\n"
    until(lambda: known.write_text(revoked) and known.stat().st_ctime_ns != before, "a new stamp")
    assert target.known_keys().marked


def test_two_jumps_are_shared_by_the_devices_behind_them(sshd, opened, client, tmp_path):
    host = sshd.host(tmp_path, f"Host node*\nProxyJump outer,inner:{sshd.port}")
    transport, before = opened(client), len(sshd.children)
    names = ["node1", "node2", "node3"]
    done, failed = fan_out(names, lambda name: works(transport, replace(host, name=name)), forks=3)
    assert (done, failed) == (dict.fromkeys(names, True), {})
    assert len(sshd.children) - before == 2 + len(names)


def test_jump_host_key_is_checked_too(sshd, opened, client, tmp_path):
    host = sshd.host(tmp_path, "Host node\nProxyJump gate\nHost gate\nHostKeyAlias gate")
    with pytest.raises(Unreachable, match="jump host gate: the host key of gate is unknown"):
        works(opened(client), host)


def test_proxy_command_with_descriptors_above_1023(sshd, opened, tmp_path, by_ssh):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    held = [os.open(os.devnull, os.O_RDONLY) for _ in range(1030)]
    try:
        assert works(opened("paramiko"), sshd.host(tmp_path, relay(tmp_path)))
        assert not by_ssh
    finally:
        for descriptor in held:
            os.close(descriptor)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_plain_commands_keep_their_arguments_status_and_input(sshd, opened, client, tmp_path):
    odd, large = "a b; $(x) 'c' \"d\" \\ *\n", "0123456789abcde\n" * 200_000
    session = opened(client).connect(sshd.host(tmp_path), SHELL)
    quoted, copied, failed, missing, slow = session.batch(
        [
            Run(("printf", "%s", odd)),
            Run(("cat",), stdin=large),
            Run(("sh", "-c", "echo no >&2; exit 255")),
            Run(("no-such-program",)),
            Run(("sleep", "5"), timeout=0.3),
        ]
    )
    assert (quoted.out, copied.out == large) == (odd, True)
    assert (failed.status, failed.err) == (255, "no\n")
    assert (missing.status, slow.status) == (NOT_FOUND, TIMED_OUT)
    assert len(session.batch([Run(("false",)), Run(("true",))], stop_on_error=True)) == 1


@pytest.mark.parametrize("access", [AGENT, SHELL])
def test_host_that_freezes_after_login(sshd, opened, client, tmp_path, access):
    session = opened(client).connect(sshd.host(tmp_path, relay(tmp_path)), access)
    # Only now, so that a busy machine cannot make the login itself too slow.
    session._session._timeout = 0.3
    (tmp_path / "relay.py.frozen").touch()
    with pytest.raises(Unreachable, match="SSH timed out"):
        session.batch([Run(("cat",), stdin="x" * 2**22)])


def test_dead_and_silent_hosts_give_a_reason_and_no_noise(sshd, opened, client, tmp_path, capfd):
    with (
        socket.socket() as dead,
        listening(lambda connection: None) as silent,
        listening(lambda connection: connection.sendall(b"SSH-2.0-stalls\r\n")) as stalls,
        listening(lambda connection: connection.close()) as rude,
    ):
        dead.bind(("127.0.0.1", 0))
        host, hasty, patient = sshd.host(tmp_path), opened(client, 0.5), opened(client)
        cases = {
            "dead": (patient, dead.getsockname()[1]),
            "rude": (patient, rude),
            "silent": (hasty, silent),
            "stalls": (hasty, stalls),
        }
        _, failed = fan_out(
            cases, lambda name: works(cases[name][0], replace(host, port=cases[name][1])), forks=4
        )
    assert failed["dead"].endswith("Connection refused")
    assert failed["rude"] == "the SSH server closed the connection before login"
    assert failed["silent"] == failed["stalls"] == "SSH timed out after 0.5 s"
    assert capfd.readouterr().err == ""


def test_hanging_host_delays_no_other(sshd, opened, client, tmp_path):
    host, transport = sshd.host(tmp_path), opened(client, 300)
    reached, finished = threading.Event(), threading.Event()

    def hang(port):
        fan_out(["x"], lambda _: works(transport, replace(host, port=port)), forks=1)
        finished.set()

    with listening(lambda connection: reached.set()) as port:
        threading.Thread(target=hang, args=(port,)).start()
        reached.wait()
        assert works(transport, host)
        assert not finished.is_set()
    finished.wait()


@pytest.mark.parametrize("text", ["-oProxyCommand=touch x", "a b", "$(id)", "a\nb", "a;b", "-v"])
def test_names_never_become_options(opened, client, tmp_path, text):
    ssh = Ssh(config_file=tmp_path / "absent")
    for host in (
        Host(name=text, ssh=ssh),
        Host(name="node", address=text, ssh=ssh),
        Host(name="node", ssh=replace(ssh, user=text)),
    ):
        with pytest.raises(Unreachable, match=r"is not a (host|user) name"):
            opened(client).connect(host, AGENT)


def test_bad_configuration_is_named(sshd, opened, tmp_path):
    with pytest.raises(Unreachable, match=r"bad SSH configuration: .*line 1.*prot"):
        works(opened("paramiko"), sshd.host(tmp_path, "Prot 22"))
    loop = sshd.host(tmp_path, "Host node\nProxyJump a\nPort 2\nHost a\nProxyJump node")
    with pytest.raises(Unreachable, match="loop"):
        works(opened("paramiko"), loop)
