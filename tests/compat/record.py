"""Has this release write one file of each stored format: `python -m tests.compat.record`.

With `--again` it replaces them, which is only for a release that is not published yet.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

from fabricctl import __version__
from fabricctl.change.journal import Journal
from fabricctl.lab import home
from fabricctl.lab.layout import Layout
from fabricctl.model.requests import write_file
from fabricctl.sim import store
from tests.compat import shell
from tests.compat.site import FOLDER, PLACES, RELEASES, Site
from tests.monitoring.support import Webhook

INVENTORY = """\
version: 1
ssh: {user: ops}
fabrics:
  compute: {kind: roce, profile: site, settings: {watchdog.detect: 400ms}}
  spare: {kind: roce, profile: site, mode: lossy}
groups:
  rack1: {settings: {arp.rp_filter: 2}}
hosts:
  gpu[01-03]:
    groups: [rack1]
    nics:
      rail0: {fabric: compute, netdev: eth1, adapter: connectx-7}
  gpu04:
    nics:
      rail0: {fabric: compute, netdev: eth1, adapter: thor2}
      rail1: {fabric: compute, netdev: eth2, adapter: pollara}
      rail2: {fabric: compute, netdev: eth3, adapter: e810}
      side0: {fabric: spare, netdev: eth5, adapter: soft-roce}
      side1: {fabric: spare, netdev: eth4, adapter: soft-roce}
switches:
  leaf1: {fabric: compute, os: sonic}
  leaf2: {fabric: compute, os: eos}
  leaf3: {fabric: compute, os: junos}
  spine1: {fabric: compute, os: cumulus}
  spine2: {fabric: compute, os: nxos}
  side: {fabric: spare, os: linux}
links:
  - {a: "gpu04:rail[0-2]", b: "leaf1:Ethernet[24-40/8]", gbps: 400, metres: 3}
  - {a: "gpu04:side[0-1]", b: "side:swp[1-2]"}
  - {a: "gpu01:rail0", b: "leaf1:Ethernet0", gbps: 400, metres: 3}
  - {a: "gpu02:rail0", b: "leaf2:Ethernet1/1", gbps: 400, metres: 3}
  - {a: "leaf1:Ethernet8", b: "spine1:swp1", gbps: 400, metres: 3}
  - {a: "leaf2:Ethernet2/1", b: "spine1:swp2", gbps: 400, metres: 3}
  - {a: "leaf1:Ethernet16", b: "spine2:Ethernet1/1", gbps: 400, metres: 3}
  - {a: "leaf2:Ethernet3/1", b: "spine2:Ethernet1/2", gbps: 400, metres: 3}
  - {a: "gpu03:rail0", b: "leaf3:et-0/0/0", gbps: 400, metres: 3}
  - {a: "leaf3:et-0/0/1", b: "spine1:swp3", gbps: 400, metres: 3}
  - {a: "leaf3:et-0/0/2", b: "spine2:Ethernet1/3", gbps: 400, metres: 3}
waivers:
  - {kind: optics-degraded, component: leaf1, reason: Spares are on order, until: 2999-01-01}
"""
PROFILE = """\
version: 1
extends: training
settings:
  data: {dscp: 24}
rules:
  - {when: {os: sonic}, why: Shallow buffers, set: {ecn.probability: 20%}}
"""
LOSSY, DRIFTED = "leaf1:Ethernet8->spine1:swp1", "gpu02:rail0"


def record(site: Site, into: Path):
    def keep(*names, suffix=""):
        for name in names:
            stored = into / name.replace(".", f"{suffix}.")
            stored.write_text(site.portable(site.path(name).read_text()))

    def run(*words, code=0):
        result = site.run(*words)
        assert result.code == code, result.out + result.err

    site.write("inventory.yml", INVENTORY)
    site.write("profile.yml", PROFILE)
    keep("inventory.yml", "profile.yml")

    # What a kill would leave just before the last step is marked done: every lock is held.
    fabrics, document, done = [], store._document, Journal.done
    build = store.SimFabric

    def about_to_be_done(journal, entry):
        (into / "journal-killed.jsonl").write_text(site.portable(journal.path.read_text()))
        (into / "simulation-killed.json").write_text(json.dumps(document(fabrics[-1])))
        done(journal, entry)

    with (
        patch.object(store, "SimFabric", lambda *a: fabrics.append(build(*a)) or fabrics[-1]),
        patch.object(Journal, "done", about_to_be_done),
    ):
        run("apply", "--yes", "--allow-disruption", "--no-probe", "--forks", 1)
    run("audit", "--record")
    keep("applied.json", "counters.json", "simulation.json")
    (journal,) = site.state.glob("runs/*")
    (into / "journal.jsonl").write_text(site.portable(journal.read_text()))

    run("sim", "break", DRIFTED, "--kind", "pfc-mismatch")
    run("audit", "--record", code=1)
    run("snapshot", "--for-plan", "-o", site.path("snapshot.jsonl"))
    run("plan", "-o", site.path("plan.json"))
    keep("snapshot.jsonl", "plan.json")
    keep("simulation.json", suffix="-drifted")

    run("sim", "break", LOSSY, "--kind", "silent-loss", "--rate", "5%")
    run("probe", "--detect", "1%", "-o", site.path("observations.jsonl"), code=1)
    with Webhook() as hook:
        hook.down = True
        watch = ("--heal", "link", "--heal-budget", 1, "--detect", "1%", "--notify", hook.url)
        run("watch", *watch, "--for", "45s", "--listen", "off", code=1)
    keep("observations.jsonl", "healing.json")
    keep("simulation.json", suffix="-shut")
    (outbox,) = site.state.glob("watch/*/outbox-*.json")
    (into / "outbox.json").write_text(site.portable(outbox.read_text()))
    with closing(sqlite3.connect(site.state / PLACES["history.sql"])) as history:
        (into / "history.sql").write_text(site.portable("\n".join(history.iterdump()) + "\n"))

    locked = shell.transaction(site)
    locked.lock(shell.send)
    locked.write(shell.send, [], [write_file(str(site.folder / "value"), "old")], 600)
    (into / "run-folder.json").write_text(site.portable(shell.packed(site)))
    locked.abort(shell.send)

    # No lab is started: the record is written by the model that `lab up` fills in.
    fault = home.Fault(kind="silent-loss", component="leaf1:swp49->spine1:swp1", rate=0.01)
    lab = home.Record(
        layout=Layout(2, 2, 2),
        output=FOLDER,
        made_directories=[],
        handed_out={},
        accelerator="tcg",
        ready=True,
        faults=[fault],
    )
    (into / "lab.json").write_text(lab.model_dump_json())


if __name__ == "__main__":
    if (target := RELEASES / __version__).exists() and sys.argv[1:] != ["--again"]:
        sys.exit(f"{target} exists. If that release is not published yet, add --again.")
    with tempfile.TemporaryDirectory() as scratch:
        (made := Path(scratch, "made")).mkdir()
        record(Site(Path(scratch, "site")), made)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(made, target)
