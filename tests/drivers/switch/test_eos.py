"""Reading and planning on EOS switches that are already in use."""

import pytest

from fabricctl.drivers.switch.eos.rendering import saved_config, state_of
from fabricctl.model.requests import Cli
from fabricctl.model.settings import DEVICE, Impact, Known, Unknown
from fabricctl.model.state import Purpose
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.eos_sites import DOG, PORT, SECOND, THEIRS, in_use, typed

POLICY = """
class-map type qos match-any VOICE
   match dscp {}
policy-map type quality-of-service EDGE
   class VOICE
      set traffic-class 5
interface Ethernet1/1
   service-policy type qos input EDGE
"""


def there_and_back(bench, wanted=None):
    """Gives the running configuration while the change stood."""
    with bench.applied(wanted):
        return bench.model.configuration()["running"]


def test_an_equivalent_profile_under_another_name_is_compliant():
    bench = in_use(THEIRS, ports=2)
    left = bench.differences()
    assert (left.wrong, left.unknown) == ([], [])
    assert bench.propose().edits == ()


def test_a_shared_profile_is_copied_with_all_that_is_not_ours():
    bench = in_use(f"""
qos profile SITE
   qos cos 2
   shape rate 80 percent
   uc-tx-queue 3
      shape rate 40 percent
   mc-tx-queue 1
      no priority
interface {PORT}
   service-profile SITE
interface Ethernet3/1
   service-profile SITE
""")
    site = bench.model.configuration()["running"]["qos profile SITE"]
    during = there_and_back(bench)
    assert during["qos profile SITE"] == site
    assert "service-profile SITE" in during["interface Ethernet3/1"]
    (name,) = (x.split()[1] for x in during[f"interface {PORT}"] if x.startswith("service-p"))
    copy = during[f"qos profile {name}"]
    assert {"qos cos 2", "shape rate 80 percent", "priority-flow-control on"} <= copy.keys()
    assert "shape rate 40 percent" in copy["uc-tx-queue 3"]
    assert copy["mc-tx-queue 1"] == {"no priority": {}}


def test_ports_share_one_profile_and_an_unused_one_of_ours_is_removed():
    bench = Bench("eos")
    bench.apply()
    during = there_and_back(bench, {port: {"ecn.3.probability": 20} for port in bench.ports[:-1]})
    assert len([line for line in during if line.startswith("qos profile")]) == 1


def test_lines_on_the_port_that_overrule_its_profile_are_removed_and_put_back():
    bench = in_use(f"""
qos map dscp 18 26 28 to traffic-class 4 drop-precedence 2
{DOG} action notify-only
{DOG} default polling-interval 1.000
platform trident mmu queue profile SITE
   ingress threshold 1/8
   ingress headroom 1000
platform trident mmu queue profile SITE apply
interface {PORT}
   no qos trust
   no priority-flow-control
   no {DOG}
   {DOG} port timer timeout 5 polling-interval auto recovery-time 9 forced
   priority-flow-control priority 5 no-drop
   flowcontrol receive on
   uc-tx-queue 3
      bandwidth percent 20
      random-detect ecn minimum-threshold 1 mbytes maximum-threshold 2 mbytes weight 3
   uc-tx-queue 6
      no priority
""")
    during = there_and_back(bench)
    assert "qos map dscp 18 28 to traffic-class 4 drop-precedence 2" in during
    assert {f"{DOG} action drop", f"{DOG} default polling-interval 0.100"} <= during.keys()
    assert "ingress threshold 1/8" in during["platform trident mmu queue profile SITE"]
    assert not [line for line in during[f"interface {PORT}"] if "flow" in line or "queue" in line]


@pytest.mark.parametrize(
    ("text", "setting", "reason"),
    [
        ("priority-flow-control all off", "pfc.priorities", "all off"),
        ("qos map cos 3 to traffic-class 2", "pfc.priorities", "qos map cos"),
        ("qos map traffic-class 6 to tx-queue 2", "queue.6", "queue 3 is round robin"),
        (POLICY.format("26 46"), "dscp.26", "policy-map EDGE"),
        (f"interface {PORT}\n uc-tx-queue 7\n  no priority", "queue.6", "queue 7 is round robin"),
        (f"interface {PORT}\n uc-tx-queue 2\n  bandwidth percent 30", "queue.0", "up to 130%"),
        (
            f"interface {PORT}\n uc-tx-queue 3\n  random-detect drop minimum-threshold 1 kbytes",
            "ecn.3.enabled",
            "drops early",
        ),
        (
            f"interface Port-Channel1\n no switchport\ninterface {PORT}\n channel-group 1 mode on",
            "mtu",
            "from Port-Channel1",
        ),
        (
            f"interface Port-Channel1\ninterface {PORT}\n channel-group 1 mode on",
            "trust",
            "from Port-Channel1",
        ),
    ],
)
def test_what_someone_else_set_up_is_a_conflict(text, setting, reason):
    (conflict,) = in_use(text, ports=2).propose().conflicts
    assert (conflict.port, conflict.setting) == (PORT, setting)
    assert reason in conflict.reason


def test_a_policy_for_other_traffic_stays():
    during = there_and_back(in_use(POLICY.format(46)))
    assert "service-policy type qos input EDGE" in during[f"interface {PORT}"]


def test_ports_cannot_disagree_on_a_value_of_the_whole_switch():
    (conflict,) = Bench("eos").propose({PORT: {"dscp.26": 4}, SECOND: {"dscp.26": 5}}).conflicts
    assert (conflict.port, conflict.setting) == (SECOND, "dscp.26")


@pytest.mark.parametrize(
    "values", [{"mtu": 9216}, {"watchdog.detect_ms": 70000}, {"ecn.3.enabled": True}]
)
def test_a_value_that_eos_would_refuse_is_never_sent(values):
    proposal = Bench("eos").propose({PORT: values})
    assert proposal.edits == () and len(proposal.conflicts) == 1


def test_a_new_dscp_is_declared_on_every_port_and_best_effort_is_class_1():
    bench = Bench("eos")
    (edit,) = bench.propose({PORT: {"dscp.26": 0}}).edits
    assert edit.commands == (Cli("qos map dscp 26 to traffic-class 1"),)
    assert edit.undo == (Cli("qos map dscp 26 to traffic-class 3"),)
    assert {change.port for change in edit.changes} == set(bench.ports)


def test_impacts():
    edits = Bench("eos").propose().edits
    impacts = {change.setting: edit.impact for edit in edits for change in edit.changes}
    assert impacts["headroom.bytes"] == Impact.BOUNCES_LINK
    assert impacts["mtu"] == impacts["pfc.priorities"] == Impact.DROPS_PACKETS
    assert impacts["watchdog.detect_ms"] == Impact.NONE
    (edit,) = Bench("eos").propose({PORT: {"queue.3": 50}}).edits
    assert edit.impact == Impact.NONE


def test_rounding_is_not_drift():
    bench = in_use(THEIRS)
    close = {"ecn.3.min_bytes": 150 * 1024, "watchdog.detect_ms": 195, "headroom.bytes": 170000}
    assert bench.differences({PORT: close}).wrong == []
    assert bench.differences({PORT: {"ecn.3.min_bytes": 151000}}).wrong


def test_adaptive_routing():
    during = there_and_back(Bench("eos"), {DEVICE: {"adaptive_routing": True}})
    assert "ip hardware fib load-balance distribution dynamic" in during


def test_a_switched_port_has_the_mtu_of_its_vlan_only_where_that_routes():
    text = "interface Ethernet1\n switchport access vlan 7\n mtu 1400\ninterface Vlan7\n mtu 4200\n"
    for more, mtu in ("", 9214), (" ip address 10.0.0.1/24", 4200):
        assert state_of("s", saved_config(text + more)).reading("Ethernet1", "mtu") == Known(mtu)


def test_a_port_on_whose_subnet_we_log_in_is_management():
    bench = Bench("eos")
    typed(bench, "configure", f"interface {SECOND}", "ip address 192.0.2.0/31")
    ports = bench.read().cabled_ports()
    assert {name for name in ports if ports[name].management} == {SECOND, "Management1"}
    assert ports[SECOND].aliases == ("Et2/1", "Eth2/1")


@pytest.mark.parametrize("reply", ["% Invalid input (privileged mode required)\n", "hostname a\n"])
def test_a_refused_or_partial_configuration_is_unknown(reply, monkeypatch):
    bench = Bench("eos")
    monkeypatch.setattr(bench.model, "_listing", lambda *_: reply)
    state = bench.read(Purpose.AUDIT)
    assert isinstance(state.reading(PORT, "pfc.priorities"), Unknown)
    assert state.ports[PORT].up
