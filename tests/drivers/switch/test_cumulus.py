"""Cumulus Linux: switches that already have a configuration, NVUE's revisions, and render."""

import json
from copy import deepcopy

import pytest

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.drivers.switch.cumulus.tree import batched, from_words, nv
from fabricctl.model.requests import Run
from fabricctl.model.settings import DEVICE, Impact, Known, Unknown, Unsupported
from fabricctl.sim.posix import script_lines
from tests.drivers.switch.bench import TIMER_S, Bench

POOLS = (
    "set qos traffic-pool default-lossless memory-percent 30",
    "set qos traffic-pool default-lossy memory-percent 70",
)


def typed(bench, *lines):
    replies = bench.send(*(nv(*line.split()) for line in lines))
    assert [reply.err for reply in replies if not reply.ok] == []
    return replies[-1].out


def configured(*lines, mode=None, **options):
    bench = Bench("cumulus", mode, **options)
    typed(bench, *lines, "config apply --assume-yes", "config save")
    return bench


def sent(edits):
    return [str(command) for edit in edits for command in edit.commands]


def there_and_back(bench, wanted=None):
    """Gives the configuration and the state while the change stood."""
    with bench.applied(wanted):
        return deepcopy(bench.model.config), bench.read()


def refusals(bench, wanted=None):
    return {(each.port, each.setting): each for each in bench.propose(wanted).conflicts}


def test_the_vendor_s_one_line_roce_setup_reads_as_its_manual_says():
    port = configured("set qos roce mode lossless").read().ports["swp1"]
    expected = {
        "trust": "dscp",
        "dscp.26": 3,
        "dscp.48": 6,
        "pfc.priorities": (3,),
        "cable.metres": 100,
        "queue.0": 50,
        "queue.3": 50,
        "queue.5": 50,
        "queue.6": "strict",
        "ecn.3.enabled": True,
        "ecn.3.min_bytes": 150_000,
        "ecn.3.max_bytes": 1_500_000,
        "ecn.6.enabled": False,
        "watchdog.enabled": False,
        "watchdog.detect_ms": 300,
    }
    assert {name: port.reading(name).value for name in expected} == expected


def test_on_top_of_it_only_the_share_and_the_watchdog_change_and_nothing_is_disrupted():
    bench = configured("set qos roce")
    edits = bench.propose().edits
    assert {c.setting.split(".")[0] for edit in edits for c in edit.changes} == {
        "queue",
        "watchdog",
    }
    assert {edit.impact for edit in edits} == {Impact.NONE}
    there_and_back(bench)


def test_a_lossy_fabric_on_a_lossless_switch_loses_pfc_and_its_watchdog_on_its_own_ports():
    bench = configured("set qos roce", "set interface swp1 qos pfc-watchdog", mode="lossy")
    _, state = there_and_back(bench)
    assert state.reading("swp1", "watchdog.enabled") == Known(False)
    assert state.reading(bench.bystander, "pfc.priorities") == Known((3,))


def test_a_shared_profile_is_copied_with_its_other_entries_and_never_edited():
    bench = configured(
        "set qos mapping site trust both",
        "set qos mapping site dscp 26,46 switch-priority 5",
        "set qos mapping site pcp 1 switch-priority 4",
        "set interface swp1-4 qos mapping profile site",
    )
    site = deepcopy(bench.model.config["qos"]["mapping"]["site"])
    config, state = there_and_back(bench)
    (ours,) = (each for name, each in config["qos"]["mapping"].items() if name != "site")
    assert (ours["trust"], ours["pcp"]) == ("both", site["pcp"])
    assert [state.reading("swp1", f"dscp.{n}").value for n in (26, 46)] == [3, 5]
    assert config["qos"]["mapping"]["site"] == site
    assert state.reading(bench.bystander, "dscp.26") == Known(5)


def test_an_equivalent_profile_under_another_name_is_compliant_and_is_reused():
    bench = configured(
        "set qos mapping site trust l3", "set interface swp1 qos mapping profile site"
    )
    assert [line for line in sent(bench.propose().edits) if "mapping" in line] == [
        f"nv set interface {port} qos mapping profile site" for port in ("swp2", "swp3")
    ]


def test_link_pause_gives_way_to_pfc_and_the_site_s_pools_stay():
    bench = configured(
        *POOLS, "set qos link-pause old tx enable", "set interface swp1 qos link-pause profile old"
    )
    assert bench.read().reading("swp1", "pause") == Known(True)
    config, _ = there_and_back(bench)
    assert config["qos"]["traffic-pool"]["default-lossless"] == {"memory-percent": 30}


@pytest.mark.parametrize(
    ("lines", "setting", "words"),
    [
        (["set qos roce mode lossy"], "pfc.priorities", "nv set qos roce mode lossless"),
        (["set qos traffic-pool default-lossy memory-percent 100"], "pfc.priorities", "Make room"),
        (
            ["set qos egress-scheduler default-global traffic-class 5 bw-percent 20"],
            "queue.0",
            "120%",
        ),
        (["set qos link-pause default-global tx enable"], "pause", "exclude each other"),
        (
            ["set interface bond1 bond member swp1", "set interface bond1 link mtu 1500"],
            "mtu",
            "bond1",
        ),
        (["unset interface swp1"], "trust", "does not manage"),
        (
            ["set qos egress-queue-mapping default-global switch-priority 3 traffic-class 0"],
            "queue.0",
            "shares a traffic class",
        ),
    ],
)
def test_a_conflict_is_shown_with_its_fix(lines, setting, words):
    conflict = refusals(configured(*lines))["swp1", setting]
    assert words in conflict.reason + conflict.fix


@pytest.mark.parametrize(
    "line",
    [
        "set qos roce mode lossy-multi-tc",
        "set system config apply ignore /etc/cumulus/datapath/qos/qos_features.conf",
    ],
)
def test_qos_that_the_configuration_does_not_tell_is_unknown(line):
    state = configured(line).read()
    assert isinstance(state.reading("swp1", "pfc.priorities"), Unknown)
    assert state.reading("swp1", "mtu") == Known(9216)


def test_breakout_ports_and_bond_members_are_set_one_by_one():
    names = ["swp1s0", "swp1s1", "swp2", "swp10"]
    bench = configured("set interface bond1 bond member swp2", names=names)
    assert bench.read().ports["swp2"].addresses
    there_and_back(bench)


@pytest.mark.parametrize(
    ("key", "names"),
    [
        ("swp1-3,swp5", "swp1 swp2 swp3 swp5"),
        ("swp1-2,7,9-10", "swp1 swp2 swp7 swp9 swp10"),
        ("bond1,swp1s0-1,swp2s3", "bond1 swp1s0 swp1s1 swp2s3"),
        ("vlan10-v0,peerlink.4094", "vlan10-v0 peerlink.4094"),
    ],
)
def test_folded_ports_are_spread_out(key, names):
    assert list(from_words(["interface", key])["interface"]) == names.split()


def test_the_watchdog_time_is_rounded_to_polls_and_declared_on_every_port():
    bench = Bench("cumulus")
    wanted = {"swp1": {"watchdog.detect_ms": 480}}
    (edit,) = bench.propose(wanted).edits
    assert sent([edit]) == ["nv set qos pfc-watchdog robustness 5"]
    assert {(c.port, c.old, c.new) for c in edit.changes} >= {(p, 300, 500) for p in bench.ports}
    there_and_back(bench, wanted)
    assert refusals(bench, wanted | {"swp2": {"watchdog.detect_ms": 900}})


def test_adaptive_routing_goes_on_routed_ports_and_needs_its_asic():
    bench = configured("set interface swp2 bridge domain br_default")
    wanted = {DEVICE: {"adaptive_routing": True}}
    config, _ = there_and_back(bench, wanted)
    assert [p for p, each in config["interface"].items() if "router" in each] == [
        "swp1",
        "swp3",
        "swp4",
    ]
    bench.apply(wanted)
    typed(bench, "unset interface swp3 router", "config apply --assume-yes")
    assert bench.read().reading(DEVICE, "adaptive_routing") == Known("on some ports")
    there_and_back(bench, {DEVICE: {"adaptive_routing": False}})
    bench.model.state["asic"] = "Spectrum-3"
    assert isinstance(bench.read().reading(DEVICE, "adaptive_routing"), Unsupported)


def test_the_journal_gets_the_switch_s_diff():
    bench = Bench("cumulus")
    assert "default-lossless" in bench.write(bench.propose().edits)


def test_uncommitted_changes_are_neither_committed_nor_lost():
    bench = Bench("cumulus")
    edits = bench.propose().edits
    typed(bench, "set system hostname theirs")
    theirs = bench.model.configuration()
    assert bench.read().unsaved is True
    with pytest.raises(Rejected, match="uncommitted"):
        bench.write(edits)
    assert bench.model.configuration() == theirs


def test_the_timer_sets_aside_what_someone_has_staged_since():
    bench = Bench("cumulus")
    factory = bench.model.configuration()
    bench.write(bench.propose().edits)
    typed(bench, "set system hostname theirs")
    bench.fabric.advance(TIMER_S + 60)
    assert bench.model.configuration() == factory
    assert bench.model.state["detached"]["system"]["hostname"] == "theirs"


def test_unsaved_changes_are_not_saved_by_hand_or_by_auto_save():
    bench = Bench("cumulus")
    bench.model.config["system"]["hostname"] = "theirs"
    assert bench.read().unsaved is True
    with pytest.raises(Rejected, match="saves with every apply"):
        bench.write(bench.propose().edits)
    typed(bench, "set system config auto-save state disabled", "config apply --assume-yes")
    bench.write(bench.propose().edits)
    bench.do("confirm")
    assert bench.model.state["startup"]["system"]["hostname"] == "leaf"


def test_a_file_that_was_edited_by_hand_is_not_overwritten():
    bench = Bench("cumulus")
    factory = bench.model.configuration()
    bench.model.state["edited_files"] = ["/etc/frr/frr.conf"]
    with pytest.raises(Rejected, match=r"^NVUE did not apply it: .*frr\.conf"):
        bench.write(bench.propose().edits)
    assert bench.model.configuration() == factory
    assert bench.model.state["edited_files"]


def test_a_rollback_that_skips_a_port_leaves_it_its_profiles_and_buffer():
    bench = Bench("cumulus")
    edits = bench.apply()
    bench.roll_back([edit for edit in edits if edit.changes[0].port != "swp2"])
    assert {change.port for change in bench.differences().wrong} == {"swp1", "swp3"}


def test_old_values_can_be_written_back_without_the_undo_commands():
    bench = Bench("cumulus")
    old = {}
    for change in (change for edit in bench.apply() for change in edit.changes):
        old.setdefault(change.port, {}).setdefault(change.setting, change.old)
    proposal = bench.driver.propose(bench.device, bench.read(), old)
    assert proposal.conflicts == ()
    bench.commit(proposal.edits)
    state = bench.read()
    assert {p: {s: state.reading(p, s).value for s in each} for p, each in old.items()} == old


def test_the_number_of_commands_does_not_grow_with_the_ports():
    def count(ports):
        edits = Bench("cumulus", ports=ports).propose().edits
        return len(batched(command for edit in edits for command in edit.commands))

    assert count(2) == count(64)


def test_batching_keeps_each_port_s_order():
    lines = ["set interface a x 1", "unset interface b x", "set interface b x 1"]
    assert [" ".join(run.argv[1:]) for run in batched(nv(*n.split()) for n in lines)] == lines


@pytest.mark.parametrize("word", ["a b", "--help", "$(x)", "a\nb", ""])
def test_only_plain_words_reach_nv(word):
    with pytest.raises(Rejected, match="not a plain"):
        Bench("cumulus").do("write", [Run(("nv", "set", "interface", word))], [], TIMER_S)


def run_script(bench, text):
    lines = [" ".join(words[1:]) for words in script_lines(text) if words[0] == "nv"]
    typed(bench, *lines, "config apply --assume-yes")


@pytest.mark.parametrize("mode", ["lossless", "lossy", "pfc-only"])
def test_the_whole_rendered_configuration_brings_a_stock_switch_into_line(mode):
    bench = configured("set interface swp1 link mtu 1500", mode=mode)
    run_script(bench, bench.driver.render(bench.device, bench.wanted, None)[".sh"])
    assert bench.differences().wrong == []


SITE = ("set qos roce mode lossless", "set interface swp1-2 link mtu 1500")


@pytest.mark.parametrize("form", ["yaml", "json", "commands"])
def test_a_saved_configuration_gives_only_the_change_and_its_backout(form):
    bench = configured(*SITE)
    before = bench.model.configuration()
    commands = "".join(f"nv {line}\n" for line in (*SITE, "set interface swp1-4 type swp"))
    shown = typed(bench, "config show -o json" if form == "json" else "config show")
    prompt = "cumulus@leaf:mgmt:~$ "
    saved = (
        f"Welcome\n{prompt}nv config show\n{commands if form == 'commands' else shown}{prompt}\n"
    )
    files = bench.driver.render(bench.device, bench.wanted, saved)
    assert "nv set interface swp1,swp2 link mtu 9216\n" in files[".sh"]
    assert "mapping" not in files[".sh"]
    run_script(bench, files[".sh"])
    assert bench.differences().wrong == []
    run_script(bench, files[".backout.sh"])
    assert bench.model.configuration() == before


@pytest.mark.parametrize(
    ("saved", "error", "words"),
    [
        ("x\n- header:\n    version: 5.15.0\n- set: {a: [\n", Unreadable, "broken at line"),
        ("- header:\n    version: Cumulus Linux 5.2.0\n", Unreadable, "too old"),
        (json.dumps([{"set": {}}]), Unreadable, "no header"),
        ("nv set interface swp1-9999s1-9999 type swp\n", Unreadable, "too large"),
        ("nv set interface swp9 type swp\n", Rejected, "no port swp1"),
        ("nv set interface swp1-4 type swp\nnv set qos roce mode lossy\n", Rejected, "lossless"),
    ],
)
def test_render_says_what_is_wrong_with_a_saved_configuration(saved, error, words):
    bench = Bench("cumulus")
    with pytest.raises(error, match=words):
        bench.driver.render(bench.device, bench.wanted, saved)


def test_render_refuses_a_name_that_is_no_port():
    bench = Bench("cumulus")
    with pytest.raises(Rejected, match="not the name of a port"):
        bench.driver.render(bench.device, {"swp1-64": {"mtu": 9216}}, None)
