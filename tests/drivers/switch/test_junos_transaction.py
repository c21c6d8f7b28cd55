"""Junos commits, beside other people's work and the timer."""

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.drivers.switch.junos import DRIVER
from fabricctl.model.requests import Cli, Reply
from tests.drivers.switch.bench import TIMER_S, Bench
from tests.drivers.switch.junos_sites import PORT, value


def test_someone_s_uncommitted_changes_are_neither_committed_nor_discarded():
    bench = Bench("junos")
    factory = bench.model.configuration()
    bench.do("lock")
    bench.send(Cli("configure"), Cli(f"set interfaces {PORT} disable"))
    with pytest.raises(Rejected, match="uncommitted changes"):
        bench.write(bench.propose().edits)
    assert bench.model.configuration() == factory
    assert f"interfaces {PORT} disable" in bench.model.state["shared"]


def test_someone_s_exclusive_session_is_named():
    bench = Bench("junos")
    with bench.session() as theirs:
        theirs.login.user = "alice"
        theirs.batch([Cli("configure exclusive")])
        with pytest.raises(Rejected, match="locked by: alice"):
            bench.do("lock")


def test_someone_s_timed_commit_is_neither_confirmed_nor_undone():
    bench = Bench("junos")
    bench.send(*map(Cli, ("configure", f"set interfaces {PORT} disable", "commit confirmed 9")))
    theirs = bench.model.configuration()
    with pytest.raises(Rejected, match="awaits confirmation"):
        bench.write(bench.propose().edits)
    bench.do("abort")
    assert bench.model.configuration() == theirs and bench.model.state["due"]


def test_a_commit_after_ours_is_not_rolled_back():
    bench = Bench("junos")
    assert f"+  interfaces {PORT} mtu 9216" in bench.write(bench.propose().edits)
    bench.model.type(f"set interfaces {PORT} description theirs")
    theirs = bench.model.configuration()
    with pytest.raises(Rejected, match="someone has committed"):
        bench.do("confirm")
    bench.do("abort")
    assert bench.model.configuration() == theirs


@pytest.mark.parametrize(("verb", "line"), [("abort", "rollback 1"), ("confirm", "commit comment")])
def test_a_timer_that_fires_at_the_last_moment_is_noticed(verb, line):
    bench = Bench("junos")
    factory, run = bench.model.configuration(), DRIVER.transaction(bench.device, None, "run-1")
    bench.write(bench.propose().edits)
    with bench.session() as session:

        def late(asked):
            if asked[0].line.startswith(line):
                bench.fabric.advance(TIMER_S)
            return session.batch(asked)

        if verb == "abort":
            run.abort(late)
        else:
            with pytest.raises(Rejected, match="timer undid"):
                run.confirm(late)
        assert bench.model.editor is None
    assert bench.model.configuration() == factory


def test_a_failed_commit_gives_the_reason_and_leaves_configuration_mode():
    bench = Bench("junos")
    dangling = [Cli(f"set class-of-service interfaces {PORT} scheduler-map gone")]
    with bench.session() as session:
        with pytest.raises(Rejected, match="scheduler-maps gone is not defined"):
            DRIVER.transaction(bench.device, None, "run-1").write(session.batch, dangling, [], 60)
        assert bench.model.editor is None


def test_a_rollback_spares_the_objects_on_which_someone_has_since_built():
    bench = Bench("junos")
    factory, edits = bench.model.configuration(), bench.apply()
    binding = next(each for each in bench.model.active if f"{PORT} scheduler-map" in each)
    bench.model.type("set " + binding.replace(PORT, bench.bystander))
    bench.roll_back(edits)
    assert (value(bench, "queue.3"), value(bench, "queue.3", bench.bystander)) == (0, 90)
    left = {each.split()[1] for each in set(bench.model.configuration()) - set(factory)}
    assert "classifiers" not in left and {"drop-profiles", "forwarding-classes"} <= left


def test_an_account_that_may_not_list_files_is_told_which_permission_it_lacks():
    bench = Bench("junos", ports=2)
    run = bench.driver.transaction(bench.device, None, "run-1")
    with pytest.raises(Rejected, match="lacks the `maintenance` permission"):
        run.lock(lambda _: [Reply("          ^\nunknown command.\n")])
