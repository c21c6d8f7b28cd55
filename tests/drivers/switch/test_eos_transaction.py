"""EOS configuration sessions, beside other people's work and the timer, and whole runs."""

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.model.requests import Cli, Reply
from fabricctl.model.settings import DEVICE
from tests.change import bench as rollout
from tests.drivers.switch.bench import TIMER_S, Bench
from tests.drivers.switch.eos_sites import PORT, SECOND, typed


def sessions(bench):
    return {name: each["state"] for name, each in bench.model.state["sessions"].items()}


def test_the_diff_is_returned_and_only_our_session_is_committed():
    bench = Bench("eos")
    typed(bench, "configure session theirs", f"interface {PORT}", "shutdown")
    assert "+   mtu 9214" in bench.write(bench.propose().edits)
    bench.do("confirm")
    bench.do("unlock", force=True)
    assert bench.model.forwarding(PORT).up
    assert sessions(bench) == {"theirs": "pending", "fabricctl-run-1-1": "completed"}
    assert bench.model.state["flash"] == []


def test_someone_else_s_commit_timer_is_left_to_run():
    bench = Bench("eos")
    edits = bench.propose().edits
    typed(bench, "configure session theirs", "hostname other", "commit timer 00:10:00")
    assert bench.read().unsaved is True
    for verb, *args in ("lock",), ("write", edits[0].commands, (), TIMER_S), ("save",):
        with pytest.raises(Rejected, match="theirs"):
            bench.do(verb, *args)
    bench.do("abort")
    assert sessions(bench) == {"theirs": "pendingCommitTimer"}


def test_nothing_is_committed_whose_undo_is_refused():
    bench = Bench("eos")
    factory = bench.model.configuration()
    with pytest.raises(Rejected, match="no such thing"):
        bench.do("write", bench.propose().edits[0].commands, [Cli("no such thing")], TIMER_S)
    assert (bench.model.configuration(), sessions(bench)) == (factory, {})


def test_an_earlier_step_does_not_pass_for_one_that_timed_out():
    bench = Bench("eos")
    bench.apply({PORT: {"mtu": 9000}})
    bench.write(bench.propose().edits)
    bench.fabric.advance(TIMER_S)
    with pytest.raises(Rejected, match="ran out"):
        bench.do("confirm")


def test_a_full_list_of_sessions_is_reported():
    bench = Bench("eos")
    typed(bench, *(f"configure session s{n}" for n in range(5)))
    with pytest.raises(Rejected, match="Maximum number of pending sessions"):
        bench.write(bench.propose().edits)
    assert len(sessions(bench)) == 5


def test_a_run_s_name_cannot_become_a_command():
    with pytest.raises(Rejected, match="name of a run"):
        Bench("eos").do("lock", run="a | bash")


def test_rollback_spares_a_profile_that_another_port_has_taken_since():
    bench = Bench("eos")
    edits = bench.apply()
    (name,) = (line.split()[2] for line in bench.model.running if line.startswith("qos profile"))
    typed(bench, "configure", f"interface {bench.bystander}", f"service-profile {name}")
    bench.roll_back(edits)
    assert bench.model.forwarding(PORT).pfc == set()
    assert bench.model.forwarding(bench.bystander).pfc == {3}


def test_a_whole_run_with_hosts_goes_there_and_back(tmp_path):
    rollout.Bench(tmp_path, rollout.small_fabric("eos", "Ethernet[1-2]/1")).assert_round_trip()


@pytest.mark.parametrize(
    "later", [", mode: lossy", ", mode: pfc-only", ", settings: {data.priority: 4, data.dscp: 20}"]
)
def test_a_fabric_moves_to_another_intent_and_back(tmp_path, later):
    bench = rollout.Bench(tmp_path, rollout.small_fabric("eos", "Ethernet[1-2]/1"))
    bench.apply()
    bench.rewrite(rollout.small_fabric("eos", "Ethernet[1-2]/1", fabric=later))
    bench.assert_round_trip()


@pytest.mark.parametrize("port", [PORT, SECOND])
def test_rollback_leaves_a_value_that_someone_has_changed_since(tmp_path, port):
    bench = rollout.Bench(tmp_path, rollout.small_fabric("eos", "Ethernet[1-2]/1"))
    bench.apply()
    leaf = bench.fabric.device("leaf1")
    leaf.misconfigure(port, "pfc-mismatch")
    findings = bench.rollback().report.findings
    assert [f.component for f in findings if f.kind == "changed-since"] == [f"leaf1:{port}"]
    for name in PORT, SECOND:
        after = leaf.forwarding(name)
        assert (after.pfc, after.mtu) == ({4} if name == port else set(), 1500)
    named = {x.split()[1] for lines in leaf.running.values() for x in lines if "service-pro" in x}
    assert all(f"qos profile {name}" in leaf.running for name in named)


@pytest.mark.parametrize(
    "ignored",
    [
        "no service-profile",
        "no priority-flow-control pause watchdog default timeout",
        "no priority-flow-control pause watchdog action",
        "no platform trident mmu",
        "no ip hardware fib",
    ],
)
def test_nothing_is_committed_whose_undo_the_switch_takes_without_effect(ignored, monkeypatch):
    bench = Bench("eos")
    before, handle = bench.model.configuration(), bench.model.handle
    edits = bench.propose(bench.wanted | {DEVICE: {"adaptive_routing": True}}).edits

    def deaf(request, login):
        return Reply() if request.line.strip().startswith(ignored) else handle(request, login)

    monkeypatch.setattr(bench.model, "handle", deaf)
    with pytest.raises(Rejected, match=f"`{ignored}.*` has no effect"):
        bench.write(edits)
    assert (bench.model.configuration(), bench.model.state["sessions"]) == (before, {})
