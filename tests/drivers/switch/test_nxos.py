"""NX-OS on switches that are already in use: policies, port channels, checkpoints and files."""

import pytest

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.model.requests import Cli
from fabricctl.model.settings import DEVICE, Impact, Known, Unknown, worst
from fabricctl.model.state import Purpose
from fabricctl.sim.switch._indented import Refused
from tests.drivers.switch.bench import Bench

ONE, TWO, OTHER = "Ethernet1/1", "Ethernet1/2", "Ethernet1/4"
STORAGE = """
class-map type qos match-all STORAGE
  match dscp 32-34
policy-map type qos SITE-IN
  class STORAGE
    set qos-group 4
    police cir 10 gbps
interface Ethernet1/1
  service-policy type qos input SITE-IN no-stats
interface Ethernet1/4
  service-policy type qos input SITE-IN
"""
QUEUES = """
policy-map type queuing SITE-OUT
  class type queuing c-out-8q-q7
    priority level 1
  class type queuing c-out-8q-q3
    bandwidth remaining percent 50
    queue-limit dynamic 9
  class type queuing c-out-8q-q-default
    bandwidth remaining percent 30
system qos
  service-policy type queuing output SITE-OUT
"""
NO_DROP = """
policy-map type network-qos SITE-NQ
  class type network-qos c-8q-nq{0}
    pause pfc-cos {0}
    mtu {1}
system qos
  service-policy type network-qos SITE-NQ
"""


@pytest.fixture
def bench():
    return Bench("nxos")


def in_use(bench, text):
    bench.model.type(text)
    bench.do("save")


def there_and_back(bench, wanted=None):
    with bench.applied(wanted) as edits:
        return edits


def typed(edits):
    return [command.line.strip() for edit in edits for command in edit.commands]


def with_values(bench, **values):
    named = {name.replace("_", "."): value for name, value in values.items()}
    return {port: {**w, **named} if port else w for port, w in bench.wanted.items()}


def test_the_site_s_policies_and_other_ports_keep_what_they_had(bench):
    in_use(bench, STORAGE + QUEUES)
    before = bench.read().ports[OTHER].settings

    with bench.applied():
        running = bench.model.running
        assert bench.read().ports[OTHER].settings == before
        assert bench.model.forwarding(ONE).priorities[33] == 4
        assert "service-policy type qos input fabricctl-in no-stats" in running[f"interface {ONE}"]
        assert "police cir 10 gbps" in running["policy-map type qos fabricctl-in"]["class STORAGE"]
        queue = running["policy-map type queuing fabricctl-out"]["class type queuing c-out-8q-q3"]
        assert "queue-limit dynamic 9" in queue


def test_equivalent_policies_under_other_names_comply(bench):
    whole = bench.driver.render(bench.device, bench.wanted, None)[".cfg"]
    in_use(bench, whole.replace("fabricctl-", "ACME_").replace("dscp 26", "dscp 24-31"))
    assert (bench.differences().wrong, bench.propose().edits) == ([], ())


@pytest.mark.parametrize(
    ("setup", "setting", "reason"),
    [
        (STORAGE.replace("32-34", "24-34"), "dscp.26", "STORAGE takes DSCP 26 for `police"),
        (
            QUEUES.replace("q-default", "q4"),
            "queue.0",
            "SITE-OUT gives a share to queue 4",
        ),
        (
            QUEUES.replace("queue-limit dynamic 9", "afd queue-desired 600 kbytes"),
            "ecn.3.enabled",
            "excludes WRED",
        ),
        (
            NO_DROP.format(4, 9216) + f"interface {OTHER}\npriority-flow-control mode on",
            "pfc.priorities",
            f"{OTHER} relies on it to pause priority 4",
        ),
    ],
)
def test_a_conflict_is_named_and_its_setting_left_alone(bench, setup, setting, reason):
    in_use(bench, setup)
    proposal = bench.propose()
    (conflict,) = (each for each in proposal.conflicts if each.port == ONE)
    assert conflict.setting == setting and reason in conflict.reason
    assert (ONE, setting) not in {(c.port, c.setting) for e in proposal.edits for c in e.changes}
    with pytest.raises(Rejected, match=reason):
        bench.driver.render(
            bench.device, bench.wanted, bench.send(Cli("show running-config"))[0].out
        )


def test_a_class_that_matches_an_acl_makes_later_ones_unknown(bench):
    in_use(bench, STORAGE.replace("match dscp 32-34", "match access-group name ISCSI"))
    assert bench.read().reading(ONE, "dscp.26") == Unknown(
        "the class STORAGE matches on more than the DSCP"
    )


def test_a_no_drop_class_with_a_small_mtu_is_found_and_mended(bench):
    bench.apply()
    in_use(bench, NO_DROP.format(3, 1500))
    assert {(c.setting, c.old) for c in bench.differences().wrong} == {("mtu", 1500)}
    there_and_back(bench)


def test_a_class_that_pauses_another_cos_than_its_own_is_wrong(bench):
    bench.apply()
    in_use(bench, NO_DROP.format(3, 9216).replace("nq3", "nq2"))
    assert {c.old for c in bench.differences().wrong} == {(2, 3)}
    there_and_back(bench)


def test_members_are_configured_on_their_port_channel(bench):
    members = (f"interface {port}\nchannel-group 7 mode active\n" for port in (ONE, TWO))
    in_use(bench, "interface port-channel7\n" + "".join(members))
    lines = typed(there_and_back(bench))
    assert "interface port-channel7" in lines and f"interface {ONE}" not in lines
    conflicts = bench.propose({ONE: {"mtu": 9216}, TWO: {"mtu": 9000}}).conflicts
    assert [each.reason for each in conflicts] == ["the members of port-channel7 share one mtu"] * 2


def test_breakout_ports():
    bench = Bench("nxos", names=["Ethernet1/1/1", "Ethernet1/1/2", "Ethernet1/2"])
    there_and_back(bench)
    assert bench.read().ports["Ethernet1/1/2"].aliases == ("Eth1/1/2",)


def test_ports_may_differ_in_thresholds_which_are_rounded_to_kbytes(bench):
    wanted = {**bench.wanted, TWO: {**bench.wanted[TWO], "ecn.3.min_bytes": 150_000}}

    with bench.applied(wanted):
        state = bench.read()
        assert [state.reading(p, "ecn.3.min_bytes").value for p in (ONE, TWO)] == [972800, 150528]


def test_a_new_profile_replaces_our_maps_and_leaves_none_behind(bench):
    bench.apply()
    wanted = with_values(bench, dscp_26=4, pfc_priorities=(4,), queue_4=90)
    wanted = {p: {s: v for s, v in w.items() if s != "queue.3"} for p, w in wanted.items()}

    with bench.applied(wanted) as edits:
        assert sum(line.startswith("policy-map") for line in bench.model.running) == 3
        assert bench.model.forwarding(ONE).pfc == {4}
    assert {edit.impact for edit in edits} == {Impact.DROPS_PACKETS}


@pytest.mark.parametrize(("old", "new"), [("lossless", "lossy"), ("lossy", "pfc-only")])
def test_from_one_mode_to_another(old, new):
    bench = Bench("nxos", old)
    bench.apply()
    there_and_back(bench, Bench("nxos", new).wanted)


def test_global_pause_goes_before_pfc_comes_and_bounces_the_link(bench):
    in_use(bench, f"interface {ONE}\nflowcontrol receive on")
    edits = there_and_back(bench)
    assert "flowcontrol receive off" in typed(edits)
    assert worst(edit.impact for edit in edits) is Impact.BOUNCES_LINK


def test_thresholds_alone_disturb_nothing(bench):
    bench.apply()
    (edit,) = there_and_back(bench, with_values(bench, ecn_3_probability=20))
    assert edit.impact is Impact.NONE


def test_a_watchdog_that_only_logs_is_off(bench):
    bench.apply()
    in_use(bench, f"interface {ONE}\npriority-flow-control watch-dog-interval on disable-action")
    assert [(c.port, c.setting) for c in bench.differences().wrong] == [(ONE, "watchdog.enabled")]
    there_and_back(bench)


def test_the_hash_keeps_its_seed(bench):
    in_use(bench, "ip load-sharing address source-destination universal-id 7 rotate 30")
    edits = there_and_back(bench, {DEVICE: bench.wanted[DEVICE]})
    (line,) = typed(edits)
    assert line.endswith(" source-destination port source-destination universal-id 7 rotate 30")
    (conflict,) = bench.propose({DEVICE: {"ecmp.hash": ("src-port",)}}).conflicts
    assert "cannot hash on src-port" in conflict.reason


def test_the_default_hash_is_put_back(bench):
    there_and_back(bench, {DEVICE: {"ecmp.hash": ("dst-ip", "src-ip")}})


def test_dynamic_load_balancing_is_audited_and_counts_once_reloaded(bench):
    (conflict,) = bench.propose({DEVICE: {"adaptive_routing": True}}).conflicts
    assert "hardware profile dlb" in conflict.fix
    in_use(bench, "hardware profile dlb\ndlb-interface Eth1/1")
    assert bench.read().reading(DEVICE, "adaptive_routing") == Known(False, next_boot=True)
    bench.model.reboot()
    assert bench.read().reading(DEVICE, "adaptive_routing") == Known(True)


def test_an_audit_has_every_kind_of_counter_and_reads_no_secret(bench):
    bench.apply()
    port = bench.read(Purpose.AUDIT).ports[ONE]
    assert {"pfc.rx", "drops.3", "drops.tx", "watchdog.fired", "bytes.rx"} <= port.counters.keys()
    assert len(port.optics["rx_dbm"]) == 4
    bench.model.running["username admin password 5 SECRET"] = {}
    bench.do("save")
    asked = bench.driver.reads(bench.device, {}, Purpose.AUDIT, True)
    assert "SECRET" not in str(bench.send(*asked))


def test_someone_s_unsaved_change_is_seen(bench):
    bench.model.type(f"interface {OTHER}\ndescription theirs")
    assert bench.read().unsaved is True


def test_write_gives_the_switch_s_diff_and_leaves_no_checkpoint(bench):
    assert "\n  priority-flow-control mode on\n" in bench.write(bench.propose().edits)
    for verb in "confirm", "unlock":
        bench.do(verb)
    assert bench.model.state["checkpoints"] == {}


def test_abort_never_rolls_back_over_a_later_change(bench):
    bench.write(bench.propose().edits)
    bench.model.type(f"interface {OTHER}\nmtu 4000")
    bench.do("abort")
    assert bench.model.forwarding(OTHER).mtu == 4000
    assert list(bench.model.state["checkpoints"]) == ["fabricctl-lock-v1-run-1"]


def test_a_write_that_was_cut_off_is_not_rolled_back_over_other_work(bench):
    bench.send(Cli("checkpoint fabricctl-before-run-1"))
    bench.model.type(f"interface {ONE}\nmtu 9216\ndescription theirs")
    with pytest.raises(Rejected, match="someone else has changed"):
        bench.do("abort")
    assert "description theirs" in bench.model.running[f"interface {ONE}"]


def test_without_room_for_its_checkpoints_nothing_is_changed(bench):
    factory = bench.model.configuration()
    bench.send(*(Cli(f"checkpoint theirs{n}") for n in range(8)))
    with pytest.raises(Rejected, match="Maximum number of checkpoints"):
        bench.write(bench.propose().edits)
    assert bench.model.configuration() == factory


def test_a_refused_line_leaves_configuration_mode(bench):
    transaction = bench.driver.transaction(bench.device, None, "run-1")
    with bench.session() as session:
        with pytest.raises(Rejected, match="`mtu 99999` was refused"):
            transaction.write(session.batch, [Cli(f"interface {ONE}"), Cli("mtu 99999")], [], None)
        assert bench.model.prompt(session.login) == "leaf# "


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"Welcome\nleaf# show run\n{text}leaf# ",
        lambda text: text.replace("\ninterface", "\n\x1b[7m--More--\x1b[m\rinterface"),
    ],
)
def test_render_gives_the_change_and_its_backout(bench, as_saved):
    in_use(bench, STORAGE + QUEUES)
    before = bench.model.configuration()
    saved = as_saved(bench.send(Cli("show running-config"))[0].out)
    files = bench.driver.render(bench.device, bench.wanted, saved)
    bench.model.type(files[".cfg"])
    assert bench.differences().wrong == []
    saved = bench.send(Cli("show running-config"))[0].out
    assert bench.driver.render(bench.device, bench.wanted, saved)[".backout.cfg"] == ""
    bench.model.type(files[".backout.cfg"])
    assert bench.model.configuration() == before


def test_render_refuses_part_of_a_configuration_and_another_system_s(bench):
    part = bench.send(Cli("show running-config interface"))[0].out
    for text in part, "! device: leaf (EOS-4.32)\ninterface Ethernet1/1\n   mtu 9214\n":
        with pytest.raises(Unreadable):
            bench.driver.render(bench.device, bench.wanted, text)


def test_names_never_become_commands(bench):
    assert (
        "interface Ethernet1/9\n"
        in bench.driver.render(bench.device, {"eth1/9": {"mtu": 9216}}, None)[".cfg"]
    )
    with pytest.raises(Rejected, match="not an NX-OS port"):
        bench.driver.render(bench.device, {"Ethernet1/1 ; reload": {"mtu": 9216}}, None)
    in_use(bench, STORAGE)
    saved = bench.send(Cli("show running-config"))[0].out
    for old, new in ("10 gbps", "10 gbps ; reload"), ("no-stats", "; reload"):
        with pytest.raises(Rejected, match="safely"):
            bench.driver.render(bench.device, bench.wanted, saved.replace(old, new))


@pytest.mark.parametrize(
    "lines",
    [
        "interface Ethernet9/9",
        "system qos\nservice-policy type network-qos NONE",
        "policy-map type qos P\nclass NONE",
        "policy-map type queuing default-8q-out-policy",
        STORAGE + "no policy-map type qos SITE-IN",
        QUEUES.replace("30", "60"),
    ],
)
def test_the_model_refuses_what_cannot_be(bench, lines):
    with pytest.raises(Refused):
        bench.model.type(lines)
