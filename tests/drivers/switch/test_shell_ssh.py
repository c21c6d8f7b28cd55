"""The drivers that send plain commands, over real SSH, against models served with a banner."""

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.drivers.posix import SCRIPT
from fabricctl.model.requests import Run
from fabricctl.model.state import Purpose
from fabricctl.sim.serve import READ_ONLY_USER, Conduct
from fabricctl.transport.base import Unreachable
from tests.drivers.switch.bench import TIMER_S
from tests.drivers.switch.over_ssh import OverSsh, serving

MTU = {"mtu": 9050}


@pytest.fixture(params=["sonic", "cumulus"])
def bench(request):
    bench = OverSsh(request.param, ports=2)
    with serving(bench, Conduct(hang_on="never-ends")) as bench.login:
        yield bench


def test_apply_converges_and_rolls_back(bench):
    with bench.applied():
        assert bench.model.forwarding(bench.port).pfc == {3}


def test_a_read_only_account_can_audit_and_is_told_why_it_cannot_write(bench):
    factory = bench.model.configuration()
    bench.user = READ_ONLY_USER
    state = bench.read(Purpose.AUDIT)
    assert state.ports[bench.port].neighbour.system == "spine"
    assert state.ports[bench.port].counters["errors.crc"] == 0
    with pytest.raises(Rejected, match="the account is read-only"):
        bench.write(bench.propose(state=state).edits)
    assert bench.model.configuration() == factory


def test_a_write_whose_reply_never_ends_is_undone_and_leaves_nothing_open(bench):
    factory = bench.model.configuration()
    (edit,) = bench.propose({bench.port: MTU}).edits
    seen = []

    def hanging_after_a_write(send):
        def relay(requests):
            replies = send(requests)
            if SCRIPT in requests[0].argv or bench.model.configuration() == factory:
                return replies
            seen.append(bench.model.forwarding(bench.port).mtu)
            return send([Run(("never-ends",), timeout=0.3)])

        return relay

    with pytest.raises((Rejected, Unreachable), match="timed out"):
        bench.do("write", edit.commands, edit.undo, TIMER_S, relay=hanging_after_a_write)
    bench.do("abort")
    assert (seen, bench.model.configuration()) == ([MTU["mtu"]], factory)
