"""Reading and planning on Junos switches that are already in use."""

import pytest

from fabricctl.audit import all_kinds, audit
from fabricctl.change.phases import Classes, plan_device
from fabricctl.drivers.base import Rejected
from fabricctl.drivers.switch.junos import DRIVER, reading, telemetry
from fabricctl.drivers.switch.junos.rendering import saved_state
from fabricctl.model.requests import Cli, Reply
from fabricctl.model.settings import DEVICE, Desired, Impact, Known, Unknown
from fabricctl.model.state import Purpose, Snapshot
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.junos_sites import PORT, ROCE, ROUTED, VOICE, cos, switch, value


def there_and_back(bench, wanted=None):
    """Gives the configuration and the state while the change stood."""
    with bench.applied(wanted):
        return bench.model.configuration(), bench.read()


def captured(bench, purpose):
    first = DRIVER.identify(bench.device)
    capture = dict(zip(first, bench.send(*first), strict=True))
    second = DRIVER.reads(bench.device, capture, purpose, True)
    return capture | dict(zip(second, bench.send(*second), strict=True))


def audited_for_imbalance(bench, state):
    skipped = set(all_kinds()) - {"ecmp-imbalance"}
    return audit(Snapshot(bench.inventory, {"leaf": state}), Desired(), skipped=skipped)


def test_a_site_s_own_classes_are_kept_and_its_objects_never_edited():
    bench = switch(cos(VOICE))
    theirs = [each for each in bench.model.configuration() if " interfaces " not in each]
    between, state = there_and_back(bench)
    assert set(theirs) <= set(between)
    assert state.reading(PORT, "dscp.46") == Known(5)
    ours = [each for each in between if "scheduler-maps FABRICCTL" in each]
    assert any(each.endswith("forwarding-class VOICE scheduler voice") for each in ours)


def test_the_same_policy_under_other_names_is_compliant():
    bench = Bench("junos")
    bench.apply()
    bench.model.state["active"] = [e.replace("FABRICCTL", "site") for e in bench.model.active]
    assert bench.propose().edits == ()


def test_ports_share_objects_and_unused_ones_of_ours_are_removed():
    bench = Bench("junos")
    bench.apply()
    lower = {port: {"ecn.3.min_percent": 20} for port in bench.ports[:-1]}
    between, _ = there_and_back(bench, lower)
    levels = [each.split()[-1] for each in between if "fill-level" in each]
    assert levels == ["20", "90"]


def test_a_dscp_that_joins_a_paused_class_is_listed_in_its_profile():
    bench = switch(cos(ROCE))
    (edit,) = bench.propose({PORT: {"dscp.26": 3}}).edits
    assert edit.impact is Impact.DROPS_PACKETS
    between, _ = there_and_back(bench, {PORT: {"dscp.26": 3}})
    assert any(each.endswith("input dscp code-point 011010 pfc") for each in between)


def test_leaving_a_wildcard_takes_its_other_statements_along():
    bench = switch(cos(ROCE + "interfaces et-* unit * rewrite-rules dscp site"))
    between, state = there_and_back(bench)
    assert f"class-of-service interfaces {PORT} unit * rewrite-rules dscp site" in between
    assert state.reading(bench.bystander, "dscp.26") == Known(0)


@pytest.mark.parametrize(
    ("text", "setting", "reason"),
    [
        (cos("forwarding-classes class VIDEO queue-num 3"), "pfc.priorities", "lossy .* VIDEO"),
        (cos(VOICE + "schedulers voice transmit-rate percent 20"), "queue.0", "come to 120%"),
        (cos(f"interfaces {PORT} unit 0 forwarding-class best-effort"), "trust", "all of the"),
        (f"set interfaces {PORT} ether-options flow-control", "pfc.priorities", "global pause"),
        (
            cos(
                "congestion-notification-profile fcoe input ieee-802.1 code-point 011 pfc\n"
                f"interfaces {PORT} congestion-notification-profile fcoe"
            ),
            "pfc.priorities",
            "pauses by 802.1p",
        ),
    ],
)
def test_conflicts_are_named(text, setting, reason):
    bench = switch(text)
    conflict = bench.propose().conflicts[0]
    assert (conflict.port, conflict.setting) == (PORT, setting)
    saved = bench.send(Cli("show configuration | display set"))[0].out
    with pytest.raises(Rejected, match=reason):
        DRIVER.render(bench.device, bench.wanted, saved)


@pytest.mark.parametrize(
    ("text", "setting", "reason"),
    [
        (f"{ROCE}interfaces {PORT} unit 0 classifiers dscp rdma", "pfc.priorities", "several"),
        (
            f"{ROCE}classifiers dscp rdma forwarding-class RDMA loss-priority low code-points af31",
            "dscp.26",
            "omits this DSCP",
        ),
        (f"interfaces {PORT} forwarding-class-set lan", "ecn.3.enabled", "hierarchically"),
        (f"interfaces {PORT} scheduler-map gone", "queue.3", "not defined"),
        (f"{ROCE}classifiers dscp rdma import rdma", "dscp.26", "not defined"),
    ],
)
def test_what_the_configuration_leaves_open_is_unknown(text, setting, reason):
    assert reason in saved_state("leaf", ROUTED + cos(text)).reading(PORT, setting).reason


def test_lag_members_are_set_on_their_lag():
    bench = switch(
        *(f"delete interfaces et-0/0/{n}" for n in (0, 1)),
        *(f"set interfaces et-0/0/{n} ether-options 802.3ad ae0" for n in (0, 1)),
        "set interfaces ae0 unit 0 family inet address 192.0.2.8/31",
    )
    first = bench.propose().edits[0]
    assert [each.line for each in first.commands] == ["set interfaces ae0 mtu 9216"]
    assert {change.port for change in first.changes} == {"et-0/0/0", "et-0/0/1"}
    between, state = there_and_back(bench)
    assert not any(each.startswith(f"class-of-service interfaces {PORT}") for each in between)
    assert state.ports["et-0/0/1"].addresses == ("192.0.2.8/31",)


def test_values_that_the_switch_rounds_or_exceeds_are_no_drift():
    bench = switch(f"set interfaces {PORT} vlan-tagging")
    bench.wanted[PORT] = {**bench.wanted[PORT], "watchdog.detect_ms": 250, "cable.metres": 200}
    bench.apply()
    assert (value(bench, "mtu"), value(bench, "watchdog.detect_ms")) == (9198, 300)
    assert bench.differences().wrong == bench.differences({PORT: {"cable.metres": 5}}).wrong == []


def test_hash_fields_and_load_balancing():
    bench = switch(
        "set forwarding-options enhanced-hash-key inet no-l4-source-port",
        "set forwarding-options hash-key family inet layer-3",
    )
    assert value(bench, "ecmp.hash", DEVICE) == ("dst-ip", "protocol", "src-ip")
    there_and_back(bench, {DEVICE: {**bench.wanted[DEVICE], "adaptive_routing": True}})
    bench.apply({DEVICE: {"adaptive_routing": True}})
    there_and_back(bench, {DEVICE: {"adaptive_routing": False}})


@pytest.mark.parametrize("then", ["lossy", "pfc-only", "another priority"])
def test_moving_to_another_profile_in_phases_converges_and_undoes(then):
    bench = Bench("junos")
    bench.apply()
    before = bench.model.configuration()
    if then == "another priority":
        old = bench.wanted[PORT]
        new = {s.replace(".3", ".4"): v for s, v in old.items()}
        bench.wanted = {PORT: new | {"dscp.26": 4, "pfc.priorities": (4,)}}
    else:
        bench.wanted = Bench("junos", then).wanted
    plan = plan_device(bench.device, bench.read(), bench.differences().wanted, Classes({26}, {26}))
    assert plan.conflicts == []
    for step in plan.steps:
        bench.commit(step.edits)
    assert bench.differences().wrong == []
    assert bench.model.forwarding(PORT).pfc == set(bench.wanted[PORT]["pfc.priorities"])
    for step in reversed(plan.steps):
        bench.roll_back(step.edits)
    assert bench.model.configuration() == before


def test_the_port_that_carries_a_login_is_management():
    bench = Bench("junos")
    bench.model.state["login_address"] = bench.read().ports[PORT].addresses[0].partition("/")[0]
    assert [name for name, port in bench.read().ports.items() if port.management] == [PORT]
    assert telemetry.ssh_addresses("tcp  0  36 10.0.0.1:22  10.0.0.9:5 ESTABLISHED") == {"10.0.0.1"}


def test_queue_counters_follow_the_priority_not_the_queue_number():
    bench = switch(cos(ROCE.replace("queue-num 3", "queue-num 4")))
    capture = captured(bench, Purpose.AUDIT)
    capture[reading.QUEUES] = Reply(
        f"Physical interface: {PORT}, Enabled\nQueue: 4, Forwarding classes: RDMA\n"
        "  Tail-dropped packets :  5  0 pps\n  ECN-CE packets :  9  0 pps\n"
    )
    text = capture[reading.COUNTERS].out.replace("Priority :  3 ", "Priority :  3  11  12 ", 1)
    capture[reading.COUNTERS] = Reply(text)
    counters = DRIVER.parse(bench.device, capture, Purpose.AUDIT, True).ports[PORT].counters
    assert (
        counters.items() >= {"drops.3": 5, "ecn.marked": 9, "pfc.3.rx": 11, "pfc.3.tx": 12}.items()
    )


def test_an_audit_warns_when_no_policy_balances_load():
    bench = Bench("junos")
    assert bench.read(Purpose.AUDIT).notes == []
    bench.model.active.remove("routing-options forwarding-table export PFE-LB")
    report = audited_for_imbalance(bench, bench.read(Purpose.AUDIT))
    assert ("ecmp-imbalance", "leaf") in [(each.kind, each.component) for each in report.findings]


def test_a_load_balancing_policy_that_may_not_be_seen_is_unchecked():
    bench = Bench("junos")
    capture = captured(bench, Purpose.AUDIT)
    capture |= {each: Reply("/* ACCESS-DENIED */\n") for each in capture if "policy" in each.line}
    report = audited_for_imbalance(bench, DRIVER.parse(bench.device, capture, Purpose.AUDIT, True))
    (gap,) = report.unchecked
    assert gap.component == "leaf" and "load-balancing policy: the account may not" in gap.reason


@pytest.mark.parametrize("text", ["", "error: permission denied\n", "/* ACCESS-DENIED */\n"])
def test_a_configuration_that_the_account_may_not_see_is_unknown(text):
    bench = Bench("junos")
    capture = captured(bench, Purpose.AUDIT)
    capture |= {each: Reply(text) for each in capture if "configuration" in each.line}
    state = DRIVER.parse(bench.device, capture, Purpose.AUDIT, True)
    assert isinstance(state.reading(PORT, "pfc.priorities"), Unknown)
    assert state.ports[PORT].up


def test_an_inherited_value_is_overridden_and_never_deleted():
    bench = switch(f"set interfaces {PORT} mtu 9000")
    capture = captured(bench, Purpose.CHANGE)
    capture[Cli("show configuration interfaces | display set")] = Reply(ROUTED)
    state = DRIVER.parse(bench.device, capture, Purpose.CHANGE, True)
    (edit,) = bench.propose({PORT: {"mtu": 9202}}, state).edits
    assert (edit.changes[0].old, edit.undo) == (8986, (Cli(f"delete interfaces {PORT} mtu"),))


@pytest.mark.parametrize(
    "row",
    [
        "tcp4       0      0  10.0.0.1.22            10.0.0.9.37792       ESTABLISHED",
        "tcp6       0      0 10.0.0.1:22        10.0.0.9:38722     ESTABLISHED 20427/sshd",
    ],
)
def test_our_login_is_found_on_junos_and_on_evolved(row):
    assert telemetry.ssh_addresses(row) == {"10.0.0.1"}
