"""Every stored file names its format, and a later release's is refused by name."""

import json
import re

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.lab import home
from fabricctl.model.errors import FabricctlError
from tests.compat import contract, printed, shell
from tests.compat.site import NEWEST, RELEASES, Site
from tests.monitoring.support import Webhook
from tests.support import ROOT, fabricctl

FORMAT = re.compile(r"fabricctl/([a-z-]+)/([0-9]+)\b")

# Each stored file, and the name of its format. A person's files have only a `version`.
NEWER = {
    "inventory.yml": None,
    "profile.yml": None,
    "plan.json": "plan",
    "journal.jsonl": "journal",
    "snapshot.jsonl": "snapshot",
    "observations.jsonl": "observations",
    "simulation.json": "simulation",
    "counters.json": "counter-baseline",
    "applied.json": "applied",
    "history.sql": "history",
    "healing.json": "healing",
    "outbox.json": "outbox",
    "lab.json": "lab",
}
# The files on devices, which a simulation holds, and a device that has each.
ON_DEVICES = {"boot-script": "gpu01", "memlock": "gpu01", "switch-boot": "side"}
IN_RUN_FOLDER = ("lock", "undo")


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, NEWEST)


def test_every_format_in_the_source_is_stored_here_or_only_printed():
    written = {found for text in contract.sources() for found in FORMAT.findall(text)}
    stored = {found for path in RELEASES.glob("*/*") for found in FORMAT.findall(path.read_text())}
    only_printed = {*printed.COMMANDS, *printed.OTHERS} - {name for name, _ in stored}
    assert {each for each in written - stored if each[0] not in only_printed} == set()
    assert {name for name, _ in stored} == {*NEWER.values(), *ON_DEVICES, *IN_RUN_FOLDER} - {None}
    manual = (ROOT / "docs/compatibility.md").read_text()
    assert [name for name, version in written if f"`{name}/{version}`" not in manual] == []


def test_every_file_that_a_run_writes_on_a_device_names_its_format(site):
    records = map(json.loads, site.stored("journal.jsonl").splitlines())
    commands = (c for each in records for edit in each.get("edits", ()) for c in edit["commands"])
    files = {c["argv"][1]: c["stdin"] for c in commands if c.get("argv", [""])[0] == "tee"}
    lasting = {path: text for path, text in files.items() if not path.startswith(("/sys", "/proc"))}
    assert lasting.keys() == set(contract.DEVICE_FILES)
    assert [path for path, text in lasting.items() if not FORMAT.search(text)] == []


def refusal(site, name, url):
    if name in ("applied.json", "lab.json"):
        with pytest.raises(FabricctlError) as raised:
            site.applies().last() if name == "applied.json" else home.Lab("stored").record()
        return raised.value.message
    words = {
        "plan.json": ("apply", site.path(name), "--yes"),
        "journal.jsonl": ("rollback", "last", "--yes"),
        "snapshot.jsonl": ("plan", "--from", site.path(name)),
        "observations.jsonl": ("locate", site.path(name)),
        "history.sql": ("history",),
        "healing.json": ("healing", "list"),
        "outbox.json": ("watch", "--notify", url, "--for", "1s"),
    }
    result = site.run(*words.get(name, ("audit", "--limit", "gpu01")))
    assert (result.code, result.out) == (2, "") and "Upgrade fabricctl" in result.err
    return result.err


@pytest.mark.parametrize("name", NEWER)
def test_a_newer_format_is_refused_by_name_and_left_alone(name, site, monkeypatch):
    monkeypatch.setattr(home, "RUN", site.state)
    family = NEWER[name]
    now, later = (f"fabricctl/{family}/", f"fabricctl/{family}/9") if family else (": 1", ": 91")
    with Webhook() as hook:
        if name == "outbox.json":
            site.notify(hook.url)
        site.write(name, site.stored(name).replace(now, later, 1))
        before = site.path(name).read_bytes()
        said = refusal(site, name, hook.url)
    assert re.search(rf"{site.path(name).name}.*\b9[0-9]+(, which)? is newer than", said)
    assert (later if family else "version") in said
    assert site.path(name).read_bytes() == before


def test_a_newer_journal_is_not_listed_as_damaged(site):
    site.write("journal.jsonl", site.stored("journal.jsonl").replace("journal/", "journal/9", 1))
    (run,) = fabricctl("runs", "--state-dir", site.state, "--json").json["runs"]
    assert run["status"] == "newer-format"


@pytest.mark.parametrize(("family", "device"), ON_DEVICES.items())
def test_a_newer_file_on_a_device_is_named_and_not_replaced(site, family, device):
    now, later = f"fabricctl/{family}/", f"fabricctl/{family}/9"
    site.write("simulation.json", site.stored("simulation.json").replace(now, later))
    changes = site.run("plan", "--limit", device, "--json").json["changes"]
    assert [change for change in changes if later in str(change["undo"])] == []
    audit = site.run("audit", "--limit", device, "--json").json
    assert any(f"{later}1, which is newer" in each["reason"] for each in audit["unchecked"])


@pytest.mark.parametrize("family", IN_RUN_FOLDER)
def test_a_newer_lock_or_undo_holds_a_linux_device(site, family):
    later = f"fabricctl/{family}/9"
    shell.unpack(site, site.stored("run-folder.json").replace(f"fabricctl/{family}/", later))
    before, ours = shell.packed(site), shell.transaction(site)
    acts = [ours.lock, ours.confirm, ours.abort, lambda send: ours.write(send, [], [], None)]
    if family == "lock":
        acts += [ours.unlock, lambda send: ours.unlock(send, force=True)]
    for act in acts:
        with pytest.raises(Rejected, match=f"{later}1, which is newer"):
            act(shell.send)
    assert shell.packed(site) == before


def test_a_newer_lock_holds_a_switch_even_against_force(site):
    killed = site.stored("simulation-killed.json")
    site.write("simulation.json", killed.replace("fabricctl-lock-v", "fabricctl-lock-v9"))
    site.restore("journal-killed.jsonl")
    resumed = site.run("resume", "last", "--yes")
    assert resumed.code == 2 and "fabricctl/lock/91, which is newer" in resumed.err
    forced = site.run("unlock", "--force", "--json").json["unchecked"]
    held = {each["component"] for each in forced if "fabricctl/lock/91" in each["reason"]}
    assert held == {"leaf2", "leaf3", "spine2"}
    assert site.path("simulation.json").read_text().count("fabricctl-lock-v91-") == len(held)
