"""However a command ends, it takes back what it can, and names what it leaves."""

from dataclasses import replace

import pytest

from fabricctl.api._change import unlock_run
from fabricctl.transport.base import Unreachable
from tests.change.bench import Bench, one_host
from tests.change.campaign.oracle import settled
from tests.change.tap import Tap
from tests.change.test_garbled import NOISE, Misreading, instead, on


def in_turn(*troubles):
    """For `Tap`: each is the start of a request, and a reply or an error for the next such one."""
    left = list(troubles)

    def trouble(event):
        if not left or not str(event.request).strip().startswith(left[0][0]):
            return None
        if isinstance(what := left.pop(0)[1], BaseException):
            raise what
        return what

    trouble.left = left
    return trouble


def of_kind(outcome, kind):
    return [finding for finding in outcome.report.findings if finding.kind == kind]


HANG = "no checkpoint fabricctl-before", Unreachable("timed out")
NO_PATCH = "show diff rollback-patch", NOISE


def test_one_garbled_reply_leaves_no_step_open(tmp_path):
    bench = on("nxos", tmp_path)
    old = settled(bench)
    with Tap(bench, troubles := in_turn(HANG, NO_PATCH)):
        outcome = bench.apply(limit="leaf1")
    assert not troubles.left and outcome.status == "failed"
    assert settled(bench) == old and not of_kind(outcome, "step-open")


def test_checkpoints_that_stay_are_named_with_the_command_that_removes_them(tmp_path):
    bench = on("nxos", tmp_path)
    old = settled(bench)
    with Tap(bench, in_turn(HANG, NO_PATCH, NO_PATCH)):
        failed = bench.apply(limit="leaf1")
    assert "gave no patch" in of_kind(failed, "change-failed")[0].evidence[1]
    unlocked = unlock_run(bench.site(), failed.run)
    skipped = bench.rollback(skip="leaf1")
    checkpoints = settled(bench).litter["leaf1"]
    assert len(checkpoints) == 2
    for outcome in failed, unlocked, skipped:
        (left,) = of_kind(outcome, "step-open")
        assert left.component == "leaf1" and all(name in left.evidence[0] for name in checkpoints)
        assert f"`fabricctl rollback {failed.run} --simulate`" in left.fix
        assert ("resume" in left.fix) is (outcome is not skipped)
    assert not bench.rollback().report.findings and settled(bench) == old


@pytest.mark.parametrize("command", ["apply", "resume"])
def test_ctrl_c_while_an_open_step_is_undone_leaves_no_checkpoint(tmp_path, command):
    """That undo is a step too, though no plan has it."""
    bench = on("nxos", tmp_path)
    old, cuts = settled(bench), []
    ctrl_c = "checkpoint fabricctl-after", KeyboardInterrupt()
    if command == "apply":
        with Tap(bench, troubles := in_turn(("copy running-config", NOISE), ctrl_c)):
            outcome = bench.apply(limit="leaf1")
    else:

        def before(event):
            if str(event.request).startswith("copy running-config"):
                cuts.append(bench.checkpoint())

        with Tap(bench, before):
            bench.apply(limit="leaf1")
        cuts[0]()
        with Tap(bench, troubles := in_turn(ctrl_c)):
            outcome = bench.resume()
    assert not troubles.left and outcome.status == "interrupted"
    assert not settled(bench).litter
    # The step of the killed process is as the resume found it.
    assert len(of_kind(outcome, "step-open")) == (command == "resume")
    assert bench.rollback().exit_code == 0 and settled(bench) == old


def test_a_second_ctrl_c_still_names_the_open_step(tmp_path):
    bench = on("nxos", tmp_path)
    presses = ("checkpoint fabricctl-after", KeyboardInterrupt()), ("show", KeyboardInterrupt())
    with Tap(bench, in_turn(*presses)):
        outcome = bench.apply(limit="leaf1")
    (checkpoint,) = settled(bench).litter["leaf1"]
    assert outcome.status == "interrupted"
    assert checkpoint in of_kind(outcome, "step-open")[0].evidence[0]
    assert "may still be in place" in of_kind(outcome, "change-failed")[0].evidence[1]


@pytest.mark.parametrize(("presses", "locked"), [(1, []), (2, ["leaf1"])])
def test_ctrl_c_while_locks_are_released_leaves_none_unnamed(tmp_path, presses, locked):
    bench = on("sonic", tmp_path)
    left = [KeyboardInterrupt()] * presses

    def before(event):
        if (event.device, event.kind) == ("leaf1", "unlock") and left:
            raise left.pop()

    with Tap(bench, before):
        outcome = bench.apply(pause_after_canary=True)
    assert outcome.status == "interrupted" and list(bench.locks()) == locked
    assert [
        name for f in of_kind(outcome, "lock-left") for name in (f.component, *f.also)
    ] == locked


def test_an_eos_session_whose_abort_is_ignored_is_aborted_again(tmp_path):
    bench = on("eos", tmp_path)
    cuts = []

    def after(event):
        if str(event.request).startswith("show session-config") and not cuts:
            cuts.append(bench.checkpoint())

    with Tap(bench, after=after):
        run = bench.apply(limit="leaf1", pause_after_canary=True).run
    cuts[0]()
    with Tap(bench, instead("configure session")):
        assert "could not be aborted" in unlock_run(bench.site(), run).report.unchecked[0].reason
    assert unlock_run(bench.site(), run).exit_code == 0 and not settled(bench).litter


def test_no_step_rests_on_one_reading(tmp_path):
    bench = on("nxos", tmp_path)
    bench.apply(limit="leaf1")
    new = settled(bench)
    bench.rollback()
    asked = iter(range(99))

    def spoil(reply):
        return replace(reply, out=reply.out.replace("Ethernet1/1\n", "Ethernet1/1\n  mtu 2000\n"))

    # The first two are for the plan and the lock. Of the rest, every other one precedes a step.
    last_step = 2 * len(bench.plan(limit="leaf1").steps)
    words = "show running-config interface"
    with Misreading(bench, words, spoil, lambda: next(asked) == last_step) as tap:
        assert bench.apply(limit="leaf1").exit_code == 0
    assert tap.spoil is None and settled(bench) == new


@pytest.mark.parametrize("trouble", [NOISE, KeyboardInterrupt()])
def test_an_undo_whose_save_is_lost_is_saved_and_the_failed_step_is_not_sent_again(
    tmp_path, trouble
):
    bench = on("nxos", tmp_path)
    old, save = settled(bench), "copy running-config"
    # The step is saved, but its login drops. So its undo has to be saved too.
    dropped = in_turn((save, Unreachable("connection reset")))
    spoiled = in_turn((save, trouble))
    with Tap(bench, lambda event: None if dropped.left else spoiled(event), dropped) as tap:
        outcome = bench.apply(limit="leaf1")
    assert not spoiled.left and not of_kind(outcome, "step-open")
    assert [str(event.request) for event in tap.events].count("configure terminal") == 2
    assert settled(bench) == old


def test_a_value_that_a_reboot_restores_during_a_rollback_is_blamed_on_no_one(tmp_path):
    """The run moves it twice, so its old value is neither end of the later step."""
    earlier = ", mode: lossy, settings: {data.priority: 4, data.dscp: 34}"
    bench = Bench(tmp_path, one_host(adapter="thor", fabric=earlier).replace("training", "storage"))
    bench.apply()
    old = settled(bench)
    bench.rewrite(one_host(adapter="thor", fabric=", mode: lossy").replace("training", "hpc"))
    bench.apply()

    def after(event):
        if (event.kind, event.step) == ("confirm", 1):
            bench.fabric.device("gpu01").reboot()

    with Tap(bench, after=after):
        outcome = bench.rollback()
    assert outcome.status == "rolled-back" and not outcome.report.findings
    assert settled(bench).rebooted == old.rebooted
