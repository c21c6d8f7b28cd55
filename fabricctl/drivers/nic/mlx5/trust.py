"""Trust and the DSCP map, which are one thing on mlx5: any entry makes it trust DSCP."""

from collections.abc import Iterable, Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target, failure
from fabricctl.drivers.nic.generic import dscp_entries
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Reading, Unknown, Value
from fabricctl.model.state import Purpose

# Written whole when trust turns to DSCP, as the vendor's tool does: a DSCP with no entry keeps
# whatever the firmware last had, which nothing shows.
DEFAULT_MAP = {dscp: dscp >> 3 for dscp in range(64)}


class Trust(Control):
    names = ("trust", "dscp.*")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [dcb.show(nic, "app"), dcb.show(nic, "dcbx")]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        app, dcbx = replies
        if not app.ok:
            return self.without_value(failure("dcb", app))
        return _found(nic, dict(dcb.parse_app(app.out)), dcb.dcbx_owners(dcbx, self.names))

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        dcb.require_host_mode(nic, found, next(iter(wanted)))
        old: dict[int, int] = found.native
        new = _table(old, wanted)
        written = new.items() - old.items()
        # Adding overwrites. Deleting maps a DSCP to 0, so it is only done to the whole table.
        commands = dcb.edit_app(nic, "add", written) if new else [_flush(nic)]
        undo = dcb.edit_app(nic, "add", old.items() - new.items()) if old else [_flush(nic)]
        impact = Impact.NONE if old and new else Impact.DROPS_PACKETS
        yield Step(commands, undo, impact, _found(nic, new, found.owners))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return dcb.edit_app(nic, "add", _table(found.native or {}, wanted).items())


def _table(old: Mapping[int, int], wanted: Mapping[str, Value]) -> dict[int, int]:
    entries, trust = dscp_entries(wanted), wanted.get("trust", "dscp")
    if trust == "dscp":
        return {**(old or DEFAULT_MAP), **entries}
    if trust != "pcp" or entries.items() - DEFAULT_MAP.items():
        reason = "the adapter trusts either DSCP, or PCP with no DSCP map"
        raise CannotSet("trust", reason, "Set trust to dscp.")
    return {}


def _flush(nic: Target) -> Run:
    return Run(("dcb", "app", "flush", "dev", nic.netdev, "dscp-prio"), root=True)


def _found(nic: Target, table: dict[int, int], owners: Mapping[str, str]) -> Found:
    listed = table or DEFAULT_MAP
    settings: dict[str, Reading] = {f"dscp.{dscp}": Known(listed[dscp]) for dscp in listed}
    settings["trust"] = Known("dscp" if table else "pcp")
    settings["dscp.*"] = Unknown(
        "the adapter hides the priority of a DSCP that has no entry: add one with "
        f"`sudo dcb app add dev {nic.netdev} dscp-prio DSCP:PRIORITY`"
    )
    return Found(settings, table, owners)
