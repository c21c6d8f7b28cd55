"""Any adapter, through the kernel's generic interfaces. What a change costs is not known, so
the worst is assumed."""

from collections.abc import Iterable, Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, NicDriver, Step, Target, failure
from fabricctl.drivers.nic.ets import Ets
from fabricctl.drivers.nic.rdma_cm import RDMA_CM
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Unsupported, Value
from fabricctl.model.state import Purpose


class DscpEntries(Control):
    """The kernel's table of DSCP entries. A DSCP that has none gets priority 0."""

    names = ("trust", "dscp.*")

    def __init__(self, impact: Impact) -> None:
        self.impact = impact

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [dcb.show(nic, "app"), dcb.show(nic, "dcbx")]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        app, dcbx = replies
        if not app.ok:
            return self.without_value(failure("dcb", app))
        entries = dcb.parse_app(app.out)
        trust = Unsupported("the kernel does not show what this adapter trusts")
        found = Found({"trust": trust}, owners=dcb.dcbx_owners(dcbx, self.names))
        return found.having(_priorities(entries), entries)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        dcb.require_host_mode(nic, found, next(iter(wanted)))
        new = dscp_entries({k: v for k, v in wanted.items() if found.value(k) != v})
        old = {entry for entry in found.native if entry[0] in new}
        entries = found.native - old | set(new.items())
        yield Step(
            dcb.edit_app(nic, "del", old) + dcb.edit_app(nic, "add", new.items()),
            dcb.edit_app(nic, "del", new.items()) + dcb.edit_app(nic, "add", old),
            self.impact,
            found.having(_priorities(entries), entries),
        )

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return dcb.edit_app(nic, "add", dscp_entries(wanted).items())


class Pfc(Control):
    names = ("pfc.priorities",)

    def __init__(self, impact: Impact) -> None:
        self.impact = impact

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [dcb.show(nic, "pfc"), dcb.show(nic, "dcbx")]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        pfc, dcbx = replies
        if not pfc.ok:
            return self.without_value(failure("dcb", pfc))
        priorities, _ = dcb.parse_pfc(pfc.out)
        owners = dcb.dcbx_owners(dcbx, self.names)
        return Found({"pfc.priorities": Known(priorities)}, priorities, owners)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        dcb.require_host_mode(nic, found, "pfc.priorities")
        after = found.having(wanted, wanted["pfc.priorities"])
        undo = [dcb.set_pfc(nic, found.native)]
        yield Step(list(self.at_boot(nic, found, wanted)), undo, self.impact, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [dcb.set_pfc(nic, dcb.priorities_in(wanted["pfc.priorities"]))]


class GlobalPause(Control):
    names = ("pause",)

    def __init__(self, impact: Impact) -> None:
        self.impact = impact

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [dcb.show_pause(nic)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        (reply,) = replies
        if not reply.ok:
            return self.without_value(failure("ethtool", reply))
        pause = dcb.parse_pause(reply.out)
        return Found({"pause": Known(any(pause))}, pause)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        new = dcb.Pause(bool(wanted["pause"]), bool(wanted["pause"]))
        undo = [dcb.set_pause(nic, found.native)]
        yield Step([dcb.set_pause(nic, new)], undo, self.impact, found.having(wanted, new))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [dcb.set_pause(nic, dcb.Pause(bool(wanted["pause"]), bool(wanted["pause"])))]


def dscp_entries(wanted: Mapping[str, Value]) -> dict[int, int]:
    entries = {}
    for dscp, priority in dcb.numbered(wanted, "dscp").items():
        if dscp not in range(64):
            raise CannotSet(f"dscp.{dscp}", "there is no such DSCP", "Choose one from 0 to 63.")
        entries[dscp] = require_within(f"dscp.{dscp}", priority, range(8))
    return entries


def _priorities(entries: Iterable[tuple[int, int]]) -> dict[str, Value]:
    # Of several entries for one DSCP, the highest priority counts.
    highest = dict(sorted(entries))
    return {f"dscp.{dscp}": highest.get(dscp, 0) for dscp in range(64)}


_WORST = Impact.BOUNCES_LINK
_CONTROLS = (DscpEntries(_WORST), Ets(_WORST), GlobalPause(_WORST), Pfc(_WORST), RDMA_CM)

ADAPTER = NicDriver(
    ids={},
    controls=lambda nic: _CONTROLS,
    lacks="no driver knows this adapter, and the kernel has no generic interface to the setting",
)
