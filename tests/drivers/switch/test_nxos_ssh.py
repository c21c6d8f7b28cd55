"""The NX-OS driver through real netmiko, against the model served with a banner and paging."""

import pytest

from fabricctl.drivers.base import Rejected
from fabricctl.model.requests import Cli
from fabricctl.sim.serve import READ_ONLY_USER, Conduct
from fabricctl.transport.base import Unreachable
from tests.drivers.switch.over_ssh import OverSsh, serving


@pytest.fixture
def bench():
    bench = OverSsh("nxos", ports=2)
    bench.conduct = Conduct()
    with serving(bench, bench.conduct) as bench.login:
        yield bench


def test_apply_converges_and_rolls_back(bench):
    with bench.applied():
        assert bench.model.forwarding(bench.port).pfc == {3}
    assert bench.model.state["checkpoints"] == {}


def test_a_read_only_account_is_told_so(bench):
    factory = bench.model.configuration()
    bench.user = READ_ONLY_USER
    with pytest.raises(Rejected, match=r"read-only.*Permission denied for the role"):
        bench.write(bench.propose().edits)
    assert (bench.model.configuration(), bench.model.state["checkpoints"]) == (factory, {})


def test_a_hang_in_mid_change_is_undone_by_the_next_login(bench):
    factory = bench.model.configuration()
    bench.conduct.hang_on = "no-reply"
    lines = [Cli(f"interface {bench.port}"), Cli("mtu 9216"), Cli("no-reply", timeout=0.3)]
    with pytest.raises(Unreachable, match="reply to `no-reply` timed out"):
        bench.do("write", lines, [], None)
    assert bench.model.forwarding(bench.port).mtu == 9216
    bench.do("abort")
    assert (bench.model.configuration(), bench.model.state["checkpoints"]) == (factory, {})
