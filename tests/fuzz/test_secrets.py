"""Planted secrets reach the device that needs them, and no file, stream, log or command line."""

import base64
import getpass
import io
import logging
import os
import subprocess
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

import pytest

from fabricctl.cli import changing
from fabricctl.drivers import posix
from fabricctl.model.requests import Access, Run
from fabricctl.sim.serve import Conduct, serve
from fabricctl.sim.serve.conduct import Visit
from fabricctl.snapshot import reading
from fabricctl.transport.factory import open_transport
from fabricctl.watch.watcher import Watcher
from tests.change.bench import Bench
from tests.fuzz import fabrics
from tests.infiniband.test_ufm import TOKEN, listener, ufm  # noqa: F401
from tests.monitoring.support import Webhook
from tests.support import fabricctl, until
from tests.transport.test_sudo import HERE, SECRET, sudo  # noqa: F401

LOGIN, ENABLE, HOOK = "planted-login", "planted-enable", "planted-hook"
FILES = ("--html", "page.html", "--junit", "junit.xml", "--prometheus", "metrics.prom")
APPLY = ("apply", "--yes", "--allow-disruption", "--no-probe")
SSH = "ssh: {config_file: ssh_config, password_env: LOGIN, enable_env: ENABLE}\n"


class Search:
    """Keeps all that commands put out. Their home, state and temporary files are in `folder`."""

    def __init__(self, folder):
        self.folder, self.seen, self.log = folder, {}, io.StringIO()

    def run(self, *words):
        result = fabricctl(*words)
        self.note(f"the output of {words[0]}", result.out + result.err)
        return result

    def note(self, where, text):
        self.seen[where, len(self.seen)] = text.encode(errors="replace")
        for path in self.folder.rglob("*"):
            with suppress(OSError):
                self.seen[path, len(self.seen)] = str(path).encode() + path.read_bytes()

    def places_of(self, *secrets):
        self.note("the log", self.log.getvalue())
        forms = [form for s in secrets for form in (s.encode(), base64.b64encode(s.encode())[:-4])]
        return {where for (where, _), data in self.seen.items() if any(f in data for f in forms)}


@pytest.fixture
def search(tmp_path, monkeypatch, caplog):
    (folder := tmp_path / "written").mkdir()
    found, start = Search(folder), subprocess.Popen.__init__

    def started(child, argv, *args, **options):
        found.note("a child's arguments", str(argv))
        start(child, argv, *args, **options)

    for name in ("HOME", "TMPDIR", "FABRICCTL_STATE_DIR"):
        monkeypatch.setenv(name, str(folder))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr(subprocess.Popen, "__init__", started)
    monkeypatch.setattr(reading, "INTERVAL_S", 0)
    monkeypatch.chdir(folder)
    caplog.set_level(logging.DEBUG)
    # As a program that uses the API might set up. caplog also hears loggers that we have muted.
    logging.root.addHandler(handler := logging.StreamHandler(found.log))
    yield found
    logging.root.removeHandler(handler)


def test_the_search_finds_what_is_there(search):
    search.run("validate", "-i", LOGIN)
    subprocess.run(["true", LOGIN], check=True)
    (search.folder / "file").write_text(LOGIN)
    logging.debug(LOGIN)
    assert len(search.places_of(LOGIN)) == 4


def test_ssh_and_enable_passwords(search, monkeypatch):
    monkeypatch.setenv("LOGIN", LOGIN)
    monkeypatch.setenv("ENABLE", ENABLE)
    bench = Bench(search.folder, SSH + fabrics.inventory("eos"))
    conduct = Conduct(password=LOGIN, enable_password=ENABLE)
    wait = ("--timeout", 120)
    with serve(bench.fabric, conduct, search.folder):
        assert search.run("snapshot", "--for-plan", "-o", "snapshot", *wait).code == 0
        assert search.run("plan", "-v", "-o", "plan.json", "--from", "snapshot").code == 0
        assert search.run("audit", "--record", *FILES, *wait).code == 1
        search.run("discover", "-i", bench.path, *wait)
        search.run("audit", "--transport", "openssh", "--limit", "gpu1", *wait)
        conduct.enable_password = "another"
        assert "enable password was rejected" in search.run("plan", "--json", *wait).out
        conduct.password = "another"
        assert "password was rejected" in search.run("diagnose", "--record", *FILES, *wait).out
    assert "leaf1" in search.run("snapshot", "-o", "gone", *wait).out
    for words in ("runs", "history", "render -o out", "schedule systemd audit", "sudoers"):
        assert search.run(*words.split()).code == 0
    assert {"gpu1", "leaf1"} <= set(conduct.passwords_seen)
    assert not search.places_of(LOGIN, ENABLE)


def test_a_whole_apply_resume_and_rollback(search, monkeypatch):
    """What a device is sent makes up its locks, undo scripts, checkpoints and boot files."""
    monkeypatch.setenv("LOGIN", LOGIN)
    monkeypatch.setenv("ENABLE", ENABLE)
    monkeypatch.setattr(getpass, "getpass", lambda prompt: SECRET)
    bench = Bench(search.folder, SSH + fabrics.inventory("eos"))
    before, sent, handle = bench.configuration(), [], Visit.handle
    monkeypatch.setattr(Visit, "handle", lambda on, it: sent.append(repr(it)) or handle(on, it))
    conduct = Conduct(password=LOGIN, enable_password=ENABLE)

    def run(*words):
        result = search.run(*words, "--ask-sudo-pass", "--timeout", 120)
        search.note("the devices", repr([each.state for each in bench.fabric.built.values()]))
        return result

    with serve(bench.fabric, conduct, search.folder):
        assert run(*APPLY, "--pause-after-canary", "--json").json["status"] == "paused"
        monkeypatch.setattr(changing, "_go_on", lambda canary: True)
        assert run("resume", "last", "--yes", "--json").json["status"] == "applied"
        assert run("rollback", "last", "--yes").code == 0
    assert bench.configuration() == before
    search.note("the requests", "\n".join(sent))
    for words in ("runs", "runs --json"):
        search.run(*words.split())
    assert "the requests" in search.places_of(posix.DIRECTORY)
    assert "the devices" in search.places_of(".service")
    assert any(str(where).endswith(".jsonl") for where in search.places_of('"undo"'))
    assert not search.places_of(LOGIN, ENABLE, "$cret")


@pytest.mark.parametrize("kind", ["agent", "shell"])
def test_the_sudo_password_is_in_no_file_that_root_writes(search, tmp_path, kind):
    """The real lock and undo script, and a file written from stdin, where a password could go."""
    write = Run(("tee", "boot"), root=True, stdin="the content\n")
    transaction = posix.PosixTransaction("a-run", str(search.folder / "run"))
    with closing(open_transport("local", timeout=120, sudo_password=SECRET)) as transport:
        send = partial(transport.connect(HERE, Access(kind)).batch, stop_on_error=True)
        transaction.lock(send)
        transaction.write(send, [write], [replace(write, stdin="the backup\n")], None)
        search.note("the lock", os.readlink(search.folder / "run/lock"))
        transaction.unlock(send)
    search.note("sudo's arguments", (tmp_path / "argv").read_text())
    assert (tmp_path / "tries").exists() and search.places_of("the backup")
    assert (search.folder / "boot").read_text() == write.stdin
    assert not search.places_of("$cret")


@pytest.mark.parametrize("typed", [SECRET, "wrong $cret"])
def test_the_sudo_password(search, monkeypatch, tmp_path, typed):
    monkeypatch.setattr(getpass, "getpass", lambda prompt: typed)
    here = ("--transport", "local", "--hosts", "localhost", "--ask-sudo-pass", "--timeout", 120)
    search.run("snapshot", "-o", "snapshot", "--since", "1m", *here)
    assert (tmp_path / "tries").exists()
    search.note("sudo's arguments", (tmp_path / "argv").read_text())
    assert not search.places_of("$cret")


def test_the_ufm_token(search, ufm):  # noqa: F811
    for alarms in ([], 401, "not JSON"):
        ufm.pages["app/alarms"] = alarms
        search.run("audit", "-i", ufm.inventory, "--record", *FILES)
        search.run("snapshot", "-i", ufm.inventory, "-o", "snapshot")
    assert ufm.asked
    assert not search.places_of(TOKEN)


def test_a_receivers_url(search, monkeypatch):
    (search.folder / "inventory.yml").write_text(fabrics.inventory("linux"))
    with Webhook() as hook:
        url = hook.url.replace("//", f"//user:{HOOK}@")
        monkeypatch.setenv("FABRICCTL_NOTIFY", url)
        hook.down = True
        run = Watcher.run

        def until_refused(watcher, seconds):
            until(lambda: run(watcher, 0.1) or hook.refused, "the receiver is tried")

        monkeypatch.setattr(Watcher, "run", until_refused)
        # A finding is told only after a second audit, which is otherwise 30 s later.
        search.run("watch", "--simulate", "--audit-every", "1s", *FILES)
        assert list(search.folder.rglob("outbox-*"))
    for words in ("history --simulate", "schedule systemd watch", "schedule cron audit"):
        search.run(*words.split())
    assert search.run("watch", "--simulate", "--notify", f"nothing://{HOOK}").code == 2
    search.run("schedule", "systemd", "watch", "--notify", url)
    assert not search.places_of(HOOK, "secret-path")
