"""SONiC: the impact of its writes, switches that already have a configuration, and render."""

import json
import subprocess
import sys
from copy import deepcopy

import pytest

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.drivers.switch.sonic import reading
from fabricctl.model.requests import Run
from fabricctl.model.settings import DEVICE, Impact, Known, Unknown, Unsupported
from fabricctl.sim.posix import script_lines
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.sonic_samples import PLATFORMS, edited, vendor_bench

PORT, OTHER = "Ethernet0", "Ethernet8"
TRADITIONAL = PLATFORMS[-1]


def sonic(entries, mode=None):
    return edited(Bench("sonic", mode), entries)


def there_and_back(bench, wanted=None):
    """Gives CONFIG_DB while the change stood."""
    with bench.applied(wanted):
        return deepcopy(bench.model.db)


def test_the_patch_tool_which_shuts_ports_down_is_never_used():
    """It does so for these tables, and `config rollback` and `config qos reload` do too."""
    bench = Bench("sonic")
    handle, requests = bench.model.handle, []
    bench.model.handle = lambda request, login: requests.append(request) or handle(request, login)
    there_and_back(bench)
    assert {r.argv for r in requests if r.argv[0] == "config"} == {("config", "save", "-y")}
    writes = [r.argv[3:] for r in requests if r.argv[2:3] in (("HSET",), ("HDEL",), ("DEL",))]
    assert {key.partition("|")[0] for key, *_ in writes} >= {"PORT_QOS_MAP", "QUEUE"}
    assert [words for words in writes if "admin_status" in words] == []


@pytest.mark.parametrize(
    ("port", "values", "impact"),
    [
        (PORT, {"dscp.26": 3}, Impact.NONE),
        (PORT, {"queue.6": "strict"}, Impact.NONE),
        (PORT, {"ecn.3.probability": 50}, Impact.NONE),
        (PORT, {"watchdog.enabled": True}, Impact.NONE),
        (PORT, {"pfc.priorities": (3,)}, Impact.DROPS_PACKETS),
        (PORT, {"cable.metres": 5}, Impact.DROPS_PACKETS),
        (PORT, {"mtu": 9216}, Impact.DROPS_PACKETS),
        (DEVICE, {"ecmp.hash": ("src-ip",)}, Impact.DROPS_PACKETS),
    ],
)
def test_impact(port, values, impact):
    assert [edit.impact for edit in Bench("sonic").propose({port: values}).edits] == [impact]


def test_shared_objects_are_copied_with_their_other_entries_and_never_edited():
    bench = sonic({"DSCP_TO_TC_MAP|AZURE": {"10": "2"}, "SCHEDULER|scheduler.1": {"pir": "125000"}})
    before = deepcopy(bench.model.db)
    db = there_and_back(bench)
    ours = db["DSCP_TO_TC_MAP|" + db[f"PORT_QOS_MAP|{PORT}"]["dscp_to_tc_map"]]
    assert ours == before["DSCP_TO_TC_MAP|AZURE"] | {"26": "3"}
    assert db["SCHEDULER|" + db[f"QUEUE|{PORT}|3"]["scheduler"]]["pir"] == "125000"
    touched = {key for key in before if db.get(key) != before[key]} - {"CABLE_LENGTH|AZURE"}
    assert {key.split("|")[1] for key in touched} == set(bench.ports[:-1])


def test_an_equivalent_map_under_another_name_is_compliant_and_is_reused():
    bench = Bench("sonic")
    site = bench.model.db["DSCP_TO_TC_MAP|AZURE"] | {"26": "3"}
    edited(bench, {"DSCP_TO_TC_MAP|SITE": site, f"PORT_QOS_MAP|{PORT}": {"dscp_to_tc_map": "SITE"}})
    (edit,) = bench.propose({port: {"dscp.26": 3} for port in (PORT, OTHER)}).edits
    assert [command.argv[2:] for command in edit.commands] == [
        ("HSET", f"PORT_QOS_MAP|{OTHER}", "dscp_to_tc_map", "SITE")
    ]


def test_a_key_that_covers_two_queues_is_split_and_the_other_keeps_its_settings():
    both = {"scheduler": "scheduler.1", "wred_profile": "AZURE_LOSSLESS"}
    bench = sonic({f"QUEUE|{PORT}|3": None, f"QUEUE|{PORT}|4": None, f"QUEUE|{PORT}|3-4": both})
    assert there_and_back(bench)[f"QUEUE|{PORT}|4"] == both


def test_a_watchdog_that_only_alerts_is_made_to_act_no_faster_than_it_polls():
    alerting = {"action": "alert", "detection_time": "400", "restoration_time": "400"}
    bench = sonic({f"PFC_WD|{PORT}": alerting, "PFC_WD|GLOBAL": {"POLL_INTERVAL": "400"}})
    assert there_and_back(bench)[f"PFC_WD|{PORT}"] == alerting | {"action": "drop"}


def test_the_traditional_model_gets_the_next_length_in_its_table_and_one_group(samples):
    bench = vendor_bench(samples, *TRADITIONAL)
    bench.send(Run(("sonic-db-cli", "CONFIG_DB", "HSET", "CABLE_LENGTH|AZURE", PORT, "5m")))
    db = there_and_back(edited(bench, {}))
    assert db["CABLE_LENGTH|AZURE"][PORT] == "40m"
    assert db[f"BUFFER_PG|{PORT}|3"] == {"profile": "pg_lossless_400000_40m_profile"}
    assert f"BUFFER_PG|{PORT}|3-4" not in db


LAG = {"PORTCHANNEL|Po1": {"mtu": "1500"}, f"PORTCHANNEL_MEMBER|Po1|{PORT}": {"NULL": "NULL"}}


@pytest.mark.parametrize(
    ("entries", "values", "words"),
    [
        (LAG, {"mtu": 9100}, "config interface mtu Po1 9100"),
        ({}, {"mtu": 9217}, "68 to 9216"),
        ({}, {"pfc.priorities": (5,)}, "no lossless priority group"),
        ({}, {"ecn.3.min_bytes": 3_000_000}, "above its end"),
        ({}, {"trust": "none"}, "other ports use"),
        ({"TC_TO_QUEUE_MAP|AZURE": {"6": "3"}}, {"queue.3": 90, "queue.6": "strict"}, "shares a"),
    ],
)
def test_a_conflict_is_shown_with_its_fix_and_nothing_is_written(entries, values, words):
    proposal = sonic(entries).propose({PORT: values})
    (conflict,) = proposal.conflicts
    assert words in conflict.reason + conflict.fix
    assert proposal.edits == ()


@pytest.mark.parametrize(
    ("entries", "setting"),
    [
        ({f"PORT_QOS_MAP|{PORT}": {"dscp_to_tc_map": "GONE"}}, "dscp.26"),
        ({f"PORT_QOS_MAP|{PORT}": {"pfc_enable": "all"}}, "pfc.priorities"),
        ({f"QUEUE|{PORT}|3-4": {"scheduler": "scheduler.0"}}, "queue.3"),
        ({f"QUEUE|{PORT}|3": {"wred_profile": "GONE"}}, "ecn.3.enabled"),
        ({f"PORT_QOS_MAP|{PORT},{OTHER}": {"pfc_enable": "3"}}, "trust"),
        ({"DEVICE_METADATA|localhost": {"switch_type": "voq"}}, "trust"),
    ],
)
def test_what_the_tables_do_not_tell_is_unknown_and_the_rest_is_still_planned(entries, setting):
    bench = sonic(entries)
    assert isinstance(bench.read().reading(PORT, setting), Unknown)
    assert (PORT, setting) not in {
        (c.port, c.setting) for e in bench.propose().edits for c in e.changes
    }


def test_a_hash_that_could_not_be_put_back_is_unsupported():
    state = sonic({"SWITCH_HASH|GLOBAL": None}).read()
    assert isinstance(state.reading(DEVICE, "ecmp.hash"), Unsupported)


def test_a_rollback_that_skips_a_port_leaves_it_the_objects_that_it_uses():
    bench = Bench("sonic")
    edits = bench.apply()
    bench.roll_back([edit for edit in edits if edit.changes[0].port != OTHER])
    left = bench.differences()
    assert left.unknown == [] and OTHER not in {change.port for change in left.wrong}


def test_no_port_is_bound_to_an_object_that_has_gone():
    bench = Bench("sonic")
    edits = bench.propose({PORT: {"queue.0": 15}}).edits
    before = edited(bench, {"SCHEDULER|scheduler.1": None}).model.configuration()
    with pytest.raises(Rejected, match=r"scheduler\.1, which no longer exists"):
        bench.write(edits)
    assert bench.model.configuration() == before


def test_secrets_are_never_read():
    bench = Bench("sonic")
    handle, replies = bench.model.handle, []
    bench.model.handle = lambda *asked: replies.append(handle(*asked)) or replies[-1]
    bench.apply()
    assert "secret" in str(bench.model.db) and "secret" not in str(replies)


def test_the_comparison_with_the_saved_file_names_only_tables(tmp_path):
    saved = {"PORT": {"a": {"mtu": "9100"}}, "TACPLUS": {"global": {"passkey": "old"}}, "ACL": {}}
    (tmp_path / "saved").write_text(json.dumps(saved))
    (tmp_path / "running").write_text(json.dumps({"PORT": saved["PORT"], "TACPLUS": {"x": {}}}))
    command = [sys.executable, *reading.UNSAVED.argv[1:3], "saved", "cat", "running"]
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == ["TACPLUS"]
    bench = Bench("sonic")
    bench.model.db["TACPLUS|global"]["passkey"] = "new"
    assert bench.read().unsaved is True


def run_script(bench, text):
    lines = [words[2:] for words in script_lines(text) if words[0] == "sudo"]
    assert all(reply.ok for reply in bench.send(*(Run(tuple(w), root=True) for w in lines)))


def running(bench):
    return bench.send(Run(("show", "runningconfiguration", "all")))[0].out


@pytest.mark.parametrize("mode", ["lossless", "lossy", "pfc-only"])
@pytest.mark.parametrize(("qos", "buffers"), PLATFORMS[1:3])
def test_the_whole_rendered_tables_bring_a_stock_switch_into_line(samples, qos, buffers, mode):
    bench = vendor_bench(samples, qos, buffers, mode)
    document = json.loads(bench.driver.render(bench.device, bench.wanted, None)[".json"])
    entries = {f"{t}|{key}": entry for t, rows in document.items() for key, entry in rows.items()}
    left = edited(bench, entries).differences()
    assert (left.wrong, left.unknown) == ([], [])


@pytest.mark.parametrize(("qos", "buffers"), PLATFORMS[:3])
def test_a_saved_configuration_gives_what_apply_sends_and_its_backout(samples, qos, buffers):
    bench = vendor_bench(samples, qos, buffers)
    before = bench.model.configuration()
    saved = f"admin@leaf:~$ show runningconfiguration all\n{running(bench)}admin@leaf:~$ \n"
    files = bench.driver.render(bench.device, bench.wanted, saved)
    sent = [str(command) for edit in bench.propose().edits for command in edit.commands]
    assert [line for line in files[".sh"].splitlines() if line.startswith("sudo")] == sent
    run_script(bench, files[".sh"])
    assert bench.differences().wrong == []
    assert "sudo" not in bench.driver.render(bench.device, bench.wanted, running(bench))[".sh"]
    run_script(bench, files[".backout.sh"])
    assert bench.model.configuration() == before


def test_a_saved_traditional_configuration_is_rendered_with_the_profiles_that_it_has(samples):
    bench = vendor_bench(samples, *TRADITIONAL)
    run_script(bench, bench.driver.render(bench.device, bench.wanted, running(bench))[".sh"])
    assert bench.differences().wrong == []
    assert bench.read().reading(PORT, "cable.metres") == Known(300)


@pytest.mark.parametrize(
    ("saved", "error", "words"),
    [
        ('{"VLAN": {}}', Unreadable, "no PORT table"),
        ('{"PORT": {\n"Ethernet0": ', Unreadable, "broken at line 2"),
        ('{"PORT": {"Ethernet99": {}}}', Rejected, "no port Ethernet0"),
    ],
)
def test_render_says_what_is_wrong_with_a_saved_configuration(saved, error, words):
    bench = Bench("sonic")
    with pytest.raises(error, match=words):
        bench.driver.render(bench.device, bench.wanted, saved)
