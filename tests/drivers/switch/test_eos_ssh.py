"""The EOS driver through netmiko and real SSH, against the served model: banner, paging, enable."""

import threading

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.model.settings import commands_of, undo_of
from fabricctl.model.state import Purpose
from fabricctl.sim.serve import READ_ONLY_USER, Conduct
from fabricctl.snapshot import differences, read_device
from fabricctl.transport.base import Unreachable
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.over_ssh import impatient, serving

TIMER_S = 3600


class Served:
    def __init__(self, bench, conduct, login):
        self.bench, self.conduct, self.login = bench, conduct, login
        self.factory = bench.model.configuration()
        self.transaction = bench.driver.transaction(bench.device, None, "run-1")
        edits = bench.propose().edits
        self.commands, self.undo = commands_of(edits), undo_of(edits)

    def assert_untouched(self):
        model = self.bench.model
        assert {each["state"] for each in model.state["sessions"].values()} <= {"completed"}
        assert (model.configuration(), model.state["flash"]) == (self.factory, [])


@pytest.fixture
def served(monkeypatch):
    monkeypatch.setenv("ENABLE", "s3cret")
    bench, conduct = Bench("eos", ports=3), Conduct(enable_password="s3cret")
    with serving(bench, conduct, enable_env="ENABLE") as login:
        yield Served(bench, conduct, login)


def test_apply_converges_and_rolls_back(served):
    run = served.transaction
    with served.login() as session:
        run.lock(session.batch)
        assert "+   mtu 9214" in run.write(session.batch, served.commands, served.undo, TIMER_S)
    with served.login() as session:
        state = read_device(session, served.bench.device, Purpose.AUDIT)
        left = differences(state, served.bench.device, served.bench.wanted)
        assert (left.wrong, left.unknown, state.unsaved) == ([], [], True)
        run.confirm(session.batch)
        run.save(session.batch)
        run.write(session.batch, served.undo, served.commands, TIMER_S)
        for step in run.confirm, run.save, run.unlock:
            step(session.batch)
    served.assert_untouched()


def test_a_read_only_account_is_told_so(served):
    with served.login(READ_ONLY_USER) as session:
        with pytest.raises(Rejected, match="read-only"):
            served.transaction.lock(session.batch)
        with pytest.raises(Rejected, match="read-only"):
            served.transaction.write(session.batch, served.commands, served.undo, TIMER_S)
    served.assert_untouched()


@pytest.mark.parametrize(("line", "way_out"), [("mtu 9214", "unlock"), ("commit timer", "abort")])
def test_after_a_hang_the_next_login_closes_the_session(served, line, way_out, monkeypatch):
    served.conduct.hang_on = line
    gone = threading.Event()
    monkeypatch.setattr(served.bench.model, "logout", lambda _: gone.set())
    with served.login() as session:
        send = impatient(session, line)
        with pytest.raises(Unreachable, match=r"the reply to `.*` timed out"):
            served.transaction.write(send, served.commands, served.undo, TIMER_S)
    assert gone.wait(60)
    served.conduct.hang_on = None
    assert served.bench.model.state["sessions"]
    with served.login() as session:
        getattr(served.transaction, way_out)(session.batch)
    served.assert_untouched()
