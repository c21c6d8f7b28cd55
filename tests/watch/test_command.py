import errno
import signal
from dataclasses import replace

import pytest

from fabricctl.api._connect import load_inventory
from fabricctl.cli import output
from fabricctl.sim.store import SharedSimulation
from tests.monitoring.support import Webhook
from tests.support import fabricctl, until
from tests.watch.process import watch
from tests.watch.rig import INVENTORY, UPLINK, applied


@pytest.fixture
def where(tmp_path):
    options = applied(tmp_path)
    return "-i", options.inventory, "--state-dir", options.state_dir


def test_it_sees_another_process_break_a_link_and_a_signal_ends_it_cleanly(where):
    with watch(*where, "--simulate") as running:
        running.next("coverage", lambda event: event["source"] == "probe")
        second = fabricctl("watch", *where, "--simulate")
        assert (second.code, f"process {running.process.pid}" in second.err) == (2, True)
        fabricctl("sim", "break", UPLINK, "--kind", "silent-loss", "--rate", "10%", *where)
        event = running.next("opened")
        assert (event["format"], event["simulated"]) == ("fabricctl/watch-event/1", True)
        assert event["incident"]["finding"]["component"] == UPLINK
        assert running.stop(signal.SIGTERM)["status"] == "faulty"
    again = fabricctl("watch", *where, "--simulate", "--for", "1s")
    assert again.code == 1
    assert "#1 is still open" in again.out
    assert "opened" not in again.out


def test_a_simulation_is_built_again_only_for_other_hardware(tmp_path):
    options = applied(tmp_path)
    inventory = load_inventory(options)
    shared, fabrics = SharedSimulation(inventory, options.state_dir), []
    for each in inventory, load_inventory(options), replace(inventory, links=inventory.links[:-1]):
        with shared.turn(each):
            fabrics.append(shared.transport.fabric)
            assert fabrics[-1].device("gpu01").forwarding("rail0").mtu > 1500
    assert fabrics[0] is fabrics[1] is not fabrics[2]


@pytest.mark.parametrize("words", [("--for", "5"), ("--rate", "0"), ("--detect", "50%")])
def test_bad_flags_are_refused(where, words):
    assert fabricctl("watch", *where, "--simulate", *words).code == 2


def test_a_log_on_a_full_disk_does_not_keep_a_recorded_finding_from_being_told(where, monkeypatch):
    def full(*args, **keywords):
        raise OSError(errno.ENOSPC, "No space left on device")

    fabricctl("sim", "break", UPLINK, "--kind", "link-down", *where)
    assert fabricctl("audit", "--record", "--simulate", *where).code == 1
    monkeypatch.setattr(output, "print", full, raising=False)
    with Webhook() as hook:
        result = fabricctl("watch", *where, "--simulate", "--for", "1s", "--notify", hook.url)
        until(lambda: hook.messages, "a message arrives")
    assert result.code == 1
    assert "link-down" in hook.messages[0]["title"]


def test_each_pod_of_a_cron_job_adds_to_the_same_history(tmp_path):
    mounted, state = tmp_path / "inventory.yml", ("--state-dir", tmp_path / "state", "--simulate")
    for generation in "..2026_03_02_09_00_01.2951", "..2026_03_02_10_00_02.771":
        (tmp_path / generation).mkdir()
        (tmp_path / generation / mounted.name).write_text(INVENTORY)
        mounted.unlink(missing_ok=True)
        mounted.symlink_to(tmp_path / generation / mounted.name)
        fabricctl("audit", "--record", "-i", mounted, "--limit", "gpu01", *state)
    assert len(fabricctl("history", "--runs", "--json", "-i", mounted, *state).json["runs"]) == 2
    assert len(list(tmp_path.glob("state/counters/*.json"))) == 1


def test_the_history_of_a_list_of_hosts_is_found_by_that_list():
    for hosts in ("a[1-2]", "b1"):
        fabricctl("audit", "--hosts", hosts, "--simulate", "--record")
    runs = fabricctl("history", "--runs", "--hosts", "a2,a1", "--simulate", "--json").json["runs"]
    assert [run["fabric"] for run in runs] == ["a1,a2"]
    assert fabricctl("history", "--hosts", "a1", "--simulate").code == 2
