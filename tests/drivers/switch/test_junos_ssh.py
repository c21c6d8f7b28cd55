"""The Junos driver through netmiko and real SSH, against the served model."""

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

HOUR = 3600


class Remote(Bench):
    def __init__(self):
        super().__init__("junos", ports=2)
        self.conduct = Conduct()
        self.factory = self.model.configuration()
        self.run = self.driver.transaction(self.device, None, "run-1")
        edits = self.propose().edits
        self.there, self.back = commands_of(edits), undo_of(edits)

    def is_as_found(self):
        left = self.model.editor, self.model.state["due"], self.model.state["files"]
        return left == (None, None, []) and self.model.configuration() == self.factory


@pytest.fixture
def remote():
    remote = Remote()
    with serving(remote, remote.conduct) as remote.login:
        yield remote


def test_apply_converges_and_rolls_back_behind_a_banner_and_paging(remote):
    with remote.login() as session:
        remote.run.lock(session.batch)
        assert "mtu 9216" in remote.run.write(session.batch, remote.there, remote.back, HOUR)
    with remote.login() as session:
        state = read_device(session, remote.device, Purpose.AUDIT)
        left = differences(state, remote.device, remote.wanted)
        assert (left.wrong, left.unknown) == ([], [])
        assert state.ports[remote.port].optics["rx_dbm"] == (0.4,) * 4
        remote.run.confirm(session.batch)
        remote.run.write(session.batch, remote.back, remote.there, HOUR)
        remote.run.confirm(session.batch)
        remote.run.unlock(session.batch)
        assert remote.is_as_found()


def test_a_read_only_account_is_told_so(remote):
    with remote.login(READ_ONLY_USER) as session:
        with pytest.raises(Rejected, match="read-only"):
            remote.run.lock(session.batch)
        assert remote.is_as_found()


@pytest.mark.parametrize("line", ["mtu 9216", "commit confirmed"])
def test_a_hang_leaves_no_candidate_and_nothing_that_abort_cannot_undo(remote, line):
    remote.conduct.hang_on = line
    model, gone = remote.model, threading.Event()
    logout = model.logout
    model.logout = lambda login: (logout(login), gone.set())
    with remote.login() as session:
        send = impatient(session, line)
        with pytest.raises(Unreachable, match=r"the reply to `.*` timed out"):
            remote.run.write(send, remote.there, remote.back, HOUR)
    assert gone.wait(60)
    assert model.editor is None
    remote.conduct.hang_on = None
    remote.do("abort")
    assert remote.is_as_found()
