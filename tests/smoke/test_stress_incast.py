"""The incast, on simulated devices that are set by their profile."""

from dataclasses import replace

import pytest

from fabricctl.model.activity import Rise
from fabricctl.model.inventory import Port
from fabricctl.report.text import as_text
from fabricctl.sim.fabric import Surge
from fabricctl.smoke.stress.meters import beyond
from fabricctl.smoke.stress.ramp import loads
from fabricctl.snapshot.visit import Visit
from fabricctl.transport.base import Unreachable
from tests.probe.site import clos
from tests.smoke.bench import named
from tests.smoke.stressed import A, B, C, Stressed, leaf, port, reasons


def stages(report):
    (incast,) = report.incasts
    return incast.ecn, incast.cnp, incast.pfc


def during_steps(bench, at, rates, steps=range(9)):
    """Have a port count more in some steps of the ramp."""
    runs = []

    def before(host, op, args):
        if host == "gpu01" and any(o["do"] == "run" for o in args.get("orders", {}).values()):
            if len(runs) in steps:
                now = bench.fabric.now
                bench.fabric.surges.append(Surge(Port(*at.split(":")), now, now + 1, rates))
            runs.append(op)

    bench.transport.before = before
    return bench


def hide(monkeypatch, *prefixes, on=""):
    count_again = Visit.count_again

    def without(visit, state, **given):
        state = count_again(visit, state, **given)
        for each in state.ports.values() if state.name.startswith(on) else ():
            each.counters = {k: v for k, v in each.counters.items() if not k.startswith(prefixes)}
        return state

    monkeypatch.setattr(Visit, "count_again", without)


def test_marks_then_notifications_then_pauses_and_no_drop():
    report = Stressed(leaf()).run("incast")

    assert (report.status, report.findings, stages(report)) == ("healthy", (), ("acted",) * 3)
    (incast,) = report.incasts
    seen = [
        (s.senders, s.queue_pairs, s.marks > 0, s.cnps_handled > 0, s.pauses > 0, s.drops)
        for s in incast.steps
    ]
    assert seen == [
        (1, 1, False, False, False, 0),
        (2, 1, True, True, False, 0),
        (4, 1, True, True, False, 0),
        (4, 16, True, True, True, 0),
    ]
    assert incast.in_order and report.coverage == {"NICs as receivers": (1, 5)}
    assert "ECN, CNPs and PFC acted. Marks came before pauses." in as_text(report).plain


def test_pfc_that_was_never_needed_is_healthy_and_said_to_be_unproved():
    report = Stressed(leaf(), limit="gpu0[1-3],leaf1").run("incast", allow_disruption=True)

    assert (report.status, stages(report)) == ("healthy", ("acted", "acted", "silent"))
    assert "leaves PFC unproved" in as_text(report).plain


@pytest.mark.parametrize(
    ("component", "kind"),
    [
        (port(1), "ecn-disabled"),
        (A, "ecn-disabled"),
        (C, "ecn-disabled"),
        (A, "cnp-mismatch"),
        (port(2), "pfc-mismatch"),
        (C, "pfc-mismatch"),
        (port(3), "headroom-too-small"),
        (port(2), "dscp-mismatch"),
        (port(4), "trust-mismatch"),
        (B, "trust-mismatch"),
    ],
)
def test_a_fault_shows_in_the_counters_and_is_named_alone(component, kind):
    report = Stressed(leaf(), (component, kind)).run("incast")

    assert (named(report), report.status) == ([(kind, component)], "faulty")
    (finding,) = report.findings
    assert finding.evidence and f"--limit {component.partition(':')[0]}" in finding.fix


def test_a_wrong_setting_that_the_incast_does_not_feel_is_not_its_finding():
    assert Stressed(leaf(), (port(2), "ecn-disabled")).run("incast").findings == ()


@pytest.mark.parametrize(
    ("os", "adapter"),
    [("cumulus", "thor2"), ("eos", "pollara"), ("nxos", "connectx-6"), ("junos", "connectx-7")],
)
def test_each_switch_marks_as_it_is_set_and_each_adapter_counts(os, adapter):
    text, queue = leaf(3, os, adapter), port(1, os)
    report = Stressed(text).run("incast")
    assert (report.status, stages(report)[:2]) == ("healthy", ("acted", "acted")), reasons(report)

    report = Stressed(text, (queue, "ecn-disabled")).run("incast")
    assert named(report) == [("ecn-disabled", queue)]
    assert stages(report) == ("silent", "silent", "acted")


def test_a_lossy_fabric_needs_marks_and_may_drop():
    text = leaf(mode="lossy")
    report = Stressed(text).run("incast")
    assert report.status == "healthy" and report.incasts[0].steps[-1].drops > 0

    assert named(Stressed(text, (port(1), "ecn-disabled")).run("incast")) == [
        ("ecn-disabled", port(1))
    ]
    lone = during_steps(Stressed(text), A, {"gaps": 50}).run("incast")
    assert named(lone) == [("silent-loss", A)]
    paused = during_steps(Stressed(text), port(2), {"tx_pauses": 500}, [3]).run("incast")
    assert named(paused) == [("pfc-mismatch", port(2))]


def test_a_pfc_only_fabric_needs_pauses_and_no_marks():
    text = leaf(3, mode="pfc-only")
    report = Stressed(text).run("incast")
    assert (report.status, stages(report)[1:]) == ("healthy", ("silent", "acted"))

    assert named(Stressed(text, (B, "pfc-mismatch")).run("incast")) == [("pfc-mismatch", B)]


@pytest.mark.parametrize(
    ("at", "rates", "steps", "in_order", "warns"),
    [
        (port(2), {"tx_pauses": 500}, [0], False, True),
        (B, {"rx_pauses": 9000, "rx_paused_us": 400_000}, [1], None, True),
        (B, {"rx_pauses": 20, "rx_paused_us": 900}, [1], None, False),
    ],
)
def test_the_order_is_observed(at, rates, steps, in_order, warns):
    report = during_steps(Stressed(leaf()), at, rates, steps).run("incast")

    assert report.incasts[0].in_order is in_order
    assert named(report) == [("ecn-disabled", port(1))] * warns


def test_drops_on_the_way_out_are_laid_to_the_way_in_and_stray_discards_to_nothing():
    stray = during_steps(Stressed(leaf()), port(2), {"rx_drops": 3})
    assert stray.run("incast").status == "healthy"

    bench = during_steps(Stressed(leaf(), (port(5), "pfc-mismatch")), port(1), {"tx_drops": 900})
    assert named(bench.run("incast")) == [("pfc-mismatch", port(5))]


def test_loss_that_only_the_receiver_counts_is_found():
    for steps, kind in ([2], "pfc-mismatch"), (range(4), "silent-loss"):
        report = during_steps(Stressed(leaf()), A, {"gaps": 50}, steps).run("incast")
        assert named(report) == [(kind, A)] and report.findings[0].confirm


def test_a_receiver_that_pauses_its_port_is_named():
    report = Stressed(leaf(), (A, "pcie-bottleneck")).run("incast")

    assert named(report) == [("pcie-bottleneck", A)]


def test_an_incast_that_does_not_congest_is_unchecked():
    slow = [(f"gpu0{n}:rail0", "slow-nic", 0.1) for n in range(2, 6)]
    report = Stressed(leaf(), *slow, (port(1), "ecn-disabled")).run("incast")

    assert (report.status, report.incasts[0].congested) == ("incomplete", False)
    assert "did not congest" in reasons(report) and report.coverage["NICs as receivers"][0] == 0


@pytest.mark.parametrize(
    ("hidden", "column", "said"),
    [
        (("ecn.", "cnp."), "marks", "ECN marks"),
        (("cnp.",), "cnps_handled", "CNPs"),
        (("pfc.",), "pauses", "pauses"),
        (("drops.", "roce."), "drops", "drops"),
    ],
)
def test_an_absent_counter_is_not_zero(monkeypatch, hidden, column, said):
    hide(monkeypatch, *hidden)
    report = Stressed(leaf()).run("incast")

    assert (report.status, report.findings) == ("incomplete", ())
    assert f"no counter of {said}" in reasons(report)
    assert {getattr(step, column) for step in report.incasts[0].steps} == {None}


def test_the_nics_counters_are_enough_where_the_switch_may_not_be_read():
    report = Stressed(leaf(), limit="hosts").run("incast")
    assert (report.status, stages(report)) == ("healthy", ("acted",) * 3)

    (finding,) = Stressed(leaf(), (port(1), "ecn-disabled"), limit="hosts").run("incast").findings
    assert finding.places == (port(1), A)


def test_a_switch_that_stops_answering_is_unchecked(monkeypatch):
    count_again = Visit.count_again

    def failing(visit, state, **given):
        if state.name == "leaf1":
            raise Unreachable("the connection was closed")
        return count_again(visit, state, **given)

    monkeypatch.setattr(Visit, "count_again", failing)
    assert "leaf1 its counters: the connection" in reasons(Stressed(leaf()).run("incast"))


def test_a_rank_that_dies_is_named_and_ends_the_ramp():
    report = Stressed(leaf(), ("gpu04", "rank-dies")).run("incast")

    assert named(report) == [("rank-failed", "gpu04")] and len(report.incasts[0].steps) == 2
    assert "the test ended at 4 senders" in reasons(report)


def test_without_a_mode_it_is_judged_by_what_the_ports_are_set_up_for():
    inventory = Stressed(leaf()).fabric.inventory
    bare = replace(inventory.fabrics["compute"], profile=None, mode=None)
    known = replace(inventory, fabrics={"compute": bare})
    report = Stressed(leaf(), (port(2), "pfc-mismatch"), known=known).run("incast")

    assert report.incasts[0].mode == "lossless" and ("pfc-mismatch", port(2)) in named(report)


@pytest.mark.parametrize(
    ("fabric", "what"),
    [
        ({"adapter": "soft-roce", "os": "linux"}, "Soft-RoCE"),
        ({"kind": "infiniband"}, "InfiniBand"),
    ],
)
def test_a_fabric_without_these_mechanisms_says_so(fabric, what):
    os = {"os": "unmanaged"} if "kind" in fabric else {}
    report = Stressed(clos(1, 0, 3, **fabric | os)).run("incast")

    assert report.status == "incomplete" and f"{what} has no ECN" in reasons(report)


def test_the_idle_fabrics_share_is_taken_off():
    idle = Rise(2, {"steady": 400, "more": 400}, frozenset({"cleared"}))
    rise = Rise(3, {"steady": 660, "more": 5600, "new": 1})

    assert beyond(rise, idle, 1) == Rise(1, {"more": 5000, "new": 1}, frozenset({"cleared"}))


def test_the_ramp_doubles_up_to_all_senders():
    assert [[load.senders for load in loads(n)] for n in (2, 7, 16)] == [
        [1, 2, 2],
        [1, 2, 4, 7, 7],
        [1, 2, 4, 8, 16, 16],
    ]
