import email
import io
import json
import smtplib
import socket
from contextlib import closing
from dataclasses import replace
from unittest.mock import MagicMock

import pytest
import requests
from apprise import NotifyBase

from fabricctl.model.errors import FabricctlError
from fabricctl.model.findings import Report, Severity
from fabricctl.report.errors import describe
from fabricctl.watch import notifier
from fabricctl.watch.notices import compose, notices_of
from fabricctl.watch.receivers import receivers
from tests.monitoring.support import HOSTILE, Webhook, cycle, incident
from tests.support import until


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(notifier, "FIRST_RETRY_S", 0.01)
    monkeypatch.setattr(NotifyBase, "throttle", lambda *args, **keywords: None)


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A service whose stand-in is missed must fail here, and not reach its real host."""
    resolve = socket.getaddrinfo

    def guarded(host, *args, **keywords):
        assert host == "127.0.0.1"
        return resolve(host, *args, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)


@pytest.fixture
def posted(monkeypatch):
    """What would have left the machine."""
    bodies = []

    def send(adapter, request, **keywords):
        bodies.append(json.loads(request.body))
        reply = requests.Response()
        reply.status_code, reply.raw, reply.request = 200, io.BytesIO(b"ok"), request
        return reply

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    return bodies


def started(folder, *hooks, warn=print):
    return closing(notifier.Notifier(receivers([hook.url for hook in hooks]), folder, warn))


def test_a_cycle_is_one_message_with_the_cause_and_the_fix(tmp_path):
    alike = [incident(n, f"gpu{n}:rail0", "drift", Severity.WARNING) for n in range(2, 4000)]
    cause = replace(incident(1), changes_before=("leaf1:swp49 mtu: 9000 to 1500",))
    quiet = incident(4001, "gpu9", "unsupported", Severity.INFO)
    with Webhook() as hook, started(tmp_path, hook) as sender:
        sender.hear(cycle(opened=(*alike, cause, quiet)), None)
        until(lambda: hook.messages, "a message arrives")
    [message] = hook.messages
    assert (
        message["title"] == "fabricctl: silent-loss on leaf1:swp49->spine1:swp1, and 1 other event"
    )
    assert message["type"] == "failure"
    for words in ("Drops 5%", "Replace the cable", "50 of 1,000", "9000 to 1500", "3,992 more"):
        assert words in message["message"]
    assert "unsupported" not in message["message"]


def test_a_receiver_that_is_down_gets_it_once_it_is_up_and_delays_no_other(tmp_path):
    said = []
    with (
        Webhook() as down,
        Webhook() as up,
        started(tmp_path, down, up, warn=said.append) as sender,
    ):
        down.down = True
        sender.hear(cycle(opened=(incident(1),)), None)
        until(lambda: up.messages and down.refused, "both receivers are tried")
        sender.say("took a link out", "It drops 5%.")
        seen = down.refused
        until(lambda: down.refused > seen + 1, "it is tried again")
        assert sender.failing() == 1
        down.down = False
        until(lambda: not sender.failing(), "the receiver has caught up")
    assert len(up.messages) == 2
    [message] = down.messages
    assert message["message"].index("Replace the cable") < message["message"].index("It drops 5%")
    assert len(said) == 2
    assert "secret" not in "".join(said + [each.read_text() for each in tmp_path.iterdir()])


def test_what_waits_survives_a_restart_and_what_was_sent_is_not_sent_again(tmp_path):
    with Webhook() as hook:
        hook.down = True
        with started(tmp_path, hook) as sender:
            sender.hear(cycle(opened=(incident(1),)), None)
        hook.down = False
        for _ in range(2):
            with started(tmp_path, hook):
                until(lambda: hook.messages, "a message arrives")
        assert len(hook.messages) == 1
        [outbox] = tmp_path.iterdir()
        for text, words in (("2", "newer"), ("1", "damaged")):
            outbox.write_text(json.dumps({"format": f"fabricctl/outbox/{text}", "waiting": [1]}))
            with pytest.raises(FabricctlError) as refusal:
                started(tmp_path, hook)
            assert words in describe(refusal.value)


def test_a_storm_is_held_to_a_few_messages_a_minute(tmp_path):
    with Webhook() as hook:
        with started(tmp_path, hook) as sender:
            for number in range(20):
                sender.hear(cycle(opened=(incident(number, f"gpu{number}:rail0"),)), None)
                until(lambda: len(hook.messages) == min(number + 1, 6), "it is sent")  # noqa: B023
        until(lambda: len(hook.messages) == 7, "the rest arrive as one")
    assert hook.messages[-1]["title"].endswith("and 13 other events")


def test_a_short_message_keeps_the_gravest_and_its_fix():
    warnings = [incident(n, f"gpu{n}", f"kind-{n}", Severity.WARNING) for n in range(50)]
    level, title, body = compose(notices_of(cycle(opened=(*warnings, incident(99)))), 400)
    assert (level, len(title + body) <= 400) == ("error", True)
    assert "Replace the cable" in body
    assert body.endswith("And 50 more: see `fabricctl history`.")


def test_a_simulated_finding_says_so():
    simulated = replace(cycle(opened=(incident(1),)), report=Report(simulated=True))
    assert "(simulated)" in compose(notices_of(simulated), 1000)[1]


def test_pagerduty_is_woken_by_errors_and_told_when_the_last_is_over(posted):
    [pager] = receivers(["pagerduty://integration@api"])
    one, two, mild = incident(1), incident(2, "spine2"), incident(3, "a", "b", Severity.WARNING)
    steps = [{"opened": (mild,)}, {"opened": (one, two)}, {"resolved": (one, mild)}]
    for events in (*steps, {"resolved": (two,)}):
        assert pager.deliver(notices_of(cycle(**events)))
        assert len(posted) == {1: 1, 2: 2, 3: 0}[next(iter(events.values()))[0].number]
    assert [each["event_action"] for each in posted] == ["trigger", "resolve"]
    assert posted[0]["dedup_key"] == posted[1]["dedup_key"]
    assert "Replace the cable" in posted[0]["payload"]["summary"]


def test_a_devices_text_stays_text_in_slack_and_in_mail(posted, monkeypatch):
    server = MagicMock(**{"sendmail.return_value": {}})
    monkeypatch.setattr(smtplib, "SMTP", lambda *args, **keywords: server)
    urls = [
        "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "mailto://localhost?from=a@b.test",
    ]
    for receiver in receivers(urls):
        assert receiver.deliver(notices_of(cycle(opened=(incident(1, HOSTILE),))))
    mail = email.message_from_string(server.sendmail.call_args.args[2])
    assert mail.get_content_type() == "text/plain"
    mailed, chatted = mail.get_payload(decode=True).decode(), json.dumps(posted, ensure_ascii=False)
    assert "<script>" in mailed
    assert "&lt;script&gt;" in chatted
    assert "<script" not in chatted
    assert not any(bad in mailed + chatted for bad in ("<!channel", "@everyone", "\x1b"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_urls_as_people_save_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("FABRICCTL_NOTIFY", "json://127.0.0.1:1/a json://127.0.0.1:1/b")
    path = tmp_path / "notify"
    path.write_bytes("# on call\r\n\r\n JSON://127.0.0.1:1/c \r\n".encode(encoding))
    assert len(receivers(["json://127.0.0.1:1/a"], path)) == 3
    path.write_bytes("json://127.0.0.1:1\nslak://hunter2\n".encode(encoding))
    with pytest.raises(FabricctlError) as refusal:
        receivers(file=path)
    assert f"{path}:2" in describe(refusal.value)
    assert "hunter2" not in describe(refusal.value)


def test_what_happened_while_no_watcher_ran_is_told_once_at_its_start(tmp_path):
    ended, kept, lost, new = (incident(n, f"gpu0{n}") for n in (1, 2, 3, 4))
    mild = incident(5, "gpu05", "drift", Severity.WARNING)
    worse, past = incident(5, "gpu05", "drift"), [replace(ended, outcome="cleared"), kept]
    with Webhook() as hook:
        for number, standing in enumerate([(ended, kept, lost, mild), (kept, new, worse)], 1):
            with started(tmp_path, hook) as sender:
                sender.catch_up(standing, lambda: past)
                until(lambda: len(hook.messages) == number, "it is sent")  # noqa: B023
        with started(tmp_path, hook) as sender:
            sender.catch_up((kept, new, worse), lambda: past)
    _, second = (message["message"] for message in hook.messages)
    for words in ("error  gpu04", "error  gpu05", "resolved  gpu01", "1 incident that the history"):
        assert words in second
    assert "gpu02" not in second
