"""Each release's stored files still work.

A later release may mend a driver's reads or commands, change a default or add a check. So these
tests demand that nothing stored is lost or misread, and never that today's results are repeated.
"""

import json

import pytest

from fabricctl.api._snapshot import states_in
from fabricctl.drivers.base import Rejected
from fabricctl.lab import home
from fabricctl.model.settings import Known
from fabricctl.snapshot import baseline
from fabricctl.watch.notifier import Notifier
from fabricctl.watch.receivers import receivers
from tests.compat import shell
from tests.compat.record import DRIFTED, LOSSY
from tests.compat.site import RELEASES, Site
from tests.monitoring.support import Webhook
from tests.support import fabricctl, until

APPLY = ("--yes", "--allow-disruption", "--no-probe")
# What the stored inventory and profile set themselves, which no new default may move.
CHOSEN = {"dscp.24", "watchdog.detect_ms", "arp.rp_filter"}


@pytest.fixture(params=sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def site(request, tmp_path):
    return Site(tmp_path, request.param)


def errors(result):
    return [
        (f["kind"], f["component"]) for f in result.json["findings"] if f["severity"] == "error"
    ]


def applied_settings(site):
    """By device, each port and setting that the release could read and write."""
    applied = json.loads(site.stored("applied.json"))
    return {
        name: [(port, s) for port, values in applied["kinds"][kind].items() for s in values]
        for name, (_, _, kind) in applied["devices"].items()
    }


def reviewed(plan):
    keys = ("component", "setting", "old", "new", "impact", "phase", "commands", "undo")
    return [[change[key] for key in keys] for change in plan["changes"]]


def require_stale(site):
    before = site.run("plan", "--json").json["changes"]
    run = site.run("apply", site.path("plan.json"), *APPLY)
    assert run.code == 2 and "is stale" in run.err and "`fabricctl plan` again" in run.err
    assert site.run("plan", "--json").json["changes"] == before


def test_a_fabric_that_it_set_up_keeps_what_the_site_chose(site):
    site.restore("simulation.json")
    plan = site.run("plan", "--json").json
    assert (plan["refused"], plan["unchecked"]) == (False, [])
    assert {s for each in applied_settings(site).values() for _, s in each} >= CHOSEN
    assert CHOSEN.isdisjoint(change["setting"] for change in plan["changes"])
    if plan["changes"]:
        assert site.run("apply", *APPLY).code == site.run("plan", "--check").code == 0


def test_its_plan_is_applied_unless_it_is_stale(site):
    site.restore("simulation-drifted.json", "plan.json")
    if reviewed(site.run("plan", "--json").json) == reviewed(json.loads(site.stored("plan.json"))):
        run = site.run("apply", site.path("plan.json"), *APPLY)
        assert run.code == 0, run.out + run.err
        assert site.run("plan", "--check").code == 0
    else:
        require_stale(site)


def test_a_plan_with_another_releases_commands_is_stale(site):
    site.restore("simulation-drifted.json")
    plan = json.loads(site.stored("plan.json"))
    plan["changes"][0]["commands"][0] += " --as-it-was"
    site.write("plan.json", json.dumps(plan))
    require_stale(site)


@pytest.mark.parametrize("moved", [False, True], ids=["", "a default has moved"])
def test_its_killed_run_is_resumed_or_else_rolled_back(site, moved):
    """Through the locks that it left."""
    if moved:
        site.write("profile.yml", site.stored("profile.yml").replace("dscp: 24", "dscp: 25"))
    untouched = site.run("plan", "--json").json["changes"]
    site.restore("simulation-killed.json", "journal-killed.jsonl")
    run = site.run("resume", "last", "--yes", "--json")
    if moved or run.code:
        assert run.code in (1, 2) and "did not set out to" in run.out + run.err
        assert site.run("rollback", "last", "--yes", "--json").json["status"] == "rolled-back"
        assert site.run("plan", "--json").json["changes"] == untouched
    else:
        assert run.json["status"] == "applied" and site.run("plan", "--check").code == 0
    assert "fabricctl-lock-" not in site.path("simulation.json").read_text()


def test_its_run_is_rolled_back(site):
    untouched = site.run("plan", "--json").json["changes"]
    site.restore("simulation.json", "journal.jsonl")
    run = site.run("rollback", "last", "--yes", "--json").json
    assert (run["status"], run["findings"], run["unchecked"]) == ("rolled-back", [], [])
    assert site.run("plan", "--json").json["changes"] == untouched != []


def test_its_lock_holds_and_its_open_step_is_undone(site):
    shell.unpack(site, site.stored("run-folder.json"))
    ours, other = shell.transaction(site), shell.transaction(site, "other")
    with pytest.raises(Rejected, match=f"locked by run {shell.RUN}$"):
        other.lock(shell.send)
    ours.lock(shell.send)
    ours.abort(shell.send)
    assert (site.folder / "value").read_text() == "old"
    ours.unlock(shell.send)
    other.lock(shell.send)


def test_every_setting_in_its_snapshot_is_still_read(site):
    """A driver that changes a read must still understand the reply to the old one."""
    site.restore("snapshot.jsonl")
    snapshot, _ = states_in(site.path("snapshot.jsonl"))
    lost = [
        (name, *key)
        for name, keys in applied_settings(site).items()
        for key in keys
        if not isinstance(snapshot.states[name].reading(*key), Known)
    ]
    assert (lost, snapshot.unreachable) == ([], {})
    assert snapshot.states["gpu01"].ports["rail0"].counters


def test_its_snapshot_is_audited_and_planned_from_alone(site):
    site.restore("snapshot.jsonl")
    site.path("profile.yml").unlink()
    audit = fabricctl("audit", "--from", site.path("snapshot.jsonl"), "--json")
    assert ("pfc-mismatch", DRIFTED) in errors(audit)
    plan = fabricctl("plan", "--from", site.path("snapshot.jsonl"), "--json").json
    then = reviewed(json.loads(site.stored("plan.json")))
    assert then and [c for c in then if c[:3] not in [now[:3] for now in reviewed(plan)]] == []


def test_a_snapshot_does_not_depend_on_how_long_a_release_waits(site):
    def audit(text):
        site.write("snapshot.jsonl", text)
        return fabricctl("audit", "--from", site.path("snapshot.jsonl"), "--json").json

    rows = [json.loads(line) for line in site.stored("snapshot.jsonl").splitlines()]
    for row in rows:
        row.get("run", row.get("cli", {}))["timeout"] = 7.0
    assert audit("\n".join(map(json.dumps, rows))) == audit(site.stored("snapshot.jsonl"))


def test_its_observations_name_the_link(site):
    site.restore("observations.jsonl")
    located = site.run("locate", site.path("observations.jsonl"), "--json")
    assert errors(located) == [("silent-loss", LOSSY)]


def test_its_history_is_read_and_continued(site):
    site.restore("history.sql", "simulation.json")
    incidents = site.run("history", "--json").json["incidents"]
    assert {("pfc-mismatch", DRIFTED), ("silent-loss", LOSSY)} <= {
        (each["finding"]["kind"], each["finding"]["component"]) for each in incidents
    }
    before = site.run("history", "--changes", "--json").json["changes"]
    assert site.run("audit", "--record").code == 0
    # Only the packed settings of the last audit can tell that this one has changed back.
    after = site.run("history", "--changes", "--json").json["changes"]
    assert DRIFTED in {each["component"] for each in after if each not in before}


def test_the_link_that_it_shut_is_returned(site):
    site.restore("simulation-shut.json", "healing.json")
    (out,) = site.run("healing", "list", "--json").json["out"]
    assert (out["component"], out["action"]) == (LOSSY, "link")
    assert site.run("audit", "--only", "link-down").code == 1
    assert site.run("healing", "return", "leaf1:Ethernet8").code == 0
    assert site.run("audit", "--only", "link-down").code == 0


def test_the_values_that_it_applied_are_known_to_healing(site):
    site.restore("journal.jsonl", "applied.json")
    applied = site.applies().last()
    assert (applied.unsettled, set(applied.devices)) == ("", set(applied_settings(site)))
    assert applied.devices["gpu02"].wanted["rail0"]["dscp.24"] == 3


def test_counters_are_compared_with_its_baseline(site, monkeypatch):
    site.restore("simulation-drifted.json", "counters.json")
    compare, read = baseline.compare_with_last, []
    monkeypatch.setattr(
        baseline, "compare_with_last", lambda *a, **k: read.append(a[0]) or compare(*a, **k)
    )
    site.run("audit", "--limit", "gpu01")
    assert read[0].states["gpu01"].ports["rail0"].since_last is not None


def test_what_waited_in_its_outbox_is_sent(site):
    with Webhook() as hook:
        site.notify(hook.url)
        site.restore("outbox.json")
        notifier = Notifier(receivers([hook.url]), site.path("outbox.json").parent, print)
        until(lambda: hook.messages, "the notice was sent")
        notifier.close()
    assert LOSSY in hook.messages[0]["message"]


def test_its_lab_is_known(site, monkeypatch):
    monkeypatch.setattr(home, "RUN", site.state)
    site.restore("lab.json")
    record = home.Lab("stored").ready_record()
    assert (record.layout.hosts, record.faults[0].rate) == (["gpu01", "gpu02"], 0.01)
