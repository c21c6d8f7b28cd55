"""DSCP mode, scheduling, PFC and pause, each of which resets or hides another in the ice driver."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import _tables, dcb
from fabricctl.drivers.nic._tables import Tables
from fabricctl.drivers.nic.base import Control, Found, Step, Target, failure
from fabricctl.drivers.nic.ets import arranged, queues
from fabricctl.drivers.nic.generic import dscp_entries
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Value, show
from fabricctl.model.state import Purpose

# Of a DSCP with no entry: DSCP / 8 at first, DSCP % 8 once an entry is deleted, and never shown.
UNMAPPED = "default"
PFC = "pfc.priorities"
_NO_PAUSE = dcb.Pause(rx=False, tx=False)
_ALL_TO_THE_FIRST = (100, *[0] * 7)


class Port(NamedTuple):
    tables: Tables
    # None where it could not be read.
    pause: dcb.Pause | None


class Qos(Control):
    names = ("trust", "dscp.*", "queue.*", PFC, "pause")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [*_tables.reads(nic), dcb.show_pause(nic)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        tables, pause = _tables.parse(replies), replies[-1]
        if not isinstance(tables, Tables):
            return self.without_value(tables)
        port = Port(tables, dcb.parse_pause(pause.out) if pause.ok else None)
        unread = {} if pause.ok else {"pause": failure("ethtool", pause)}
        owners = _tables.owners(replies, self.names[:-1])
        return Found(unread, owners=owners).having(_settings(port), port)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        old = found.native
        new = _with(old, wanted)
        if new.tables != old.tables:
            fix = f"Take the port first: sudo ethtool --set-priv-flags {nic.netdev} "
            _tables.require_host_mode(found, next(iter(wanted)), f"{fix}fw-lldp-agent off")
        # DCB restarts the port's queues, and pause restarts autonegotiation.
        impact = Impact.DROPS_PACKETS if new.pause == old.pause else Impact.BOUNCES_LINK
        after = found.having(_settings(new), new)
        yield Step(_between(nic, old, new), _between(nic, new, old), impact, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        most = found.native.tables.classes.most if found.native else 8
        fresh = Port(Tables(frozenset(), _vlan_mode(most), ()), _NO_PAUSE)
        tables, pause = _with(fresh, wanted)
        if "pause" in wanted and pause and not tables.paused:
            yield dcb.set_pause(nic, pause)
        yield from _tables.replace_entries(nic, "dscp-prio", sorted(tables.entries))
        if dcb.numbered(wanted, "queue"):
            yield dcb.set_ets(nic, tables.classes)
        if PFC in wanted:
            yield dcb.set_pfc(nic, tables.paused)


def _settings(port: Port) -> dict[str, Value]:
    mapped = dict(port.tables.entries)
    settings: dict[str, Value] = {f"dscp.{dscp}": mapped.get(dscp, UNMAPPED) for dscp in range(64)}
    settings |= queues(port.tables.classes)
    settings |= {"trust": "dscp" if mapped else "pcp", PFC: port.tables.paused}
    if port.pause is not None:
        settings["pause"] = any(port.pause)
    return settings


def _vlan_mode(most: int) -> dcb.Classes:
    """What the driver starts with, and goes back to when the last entry is deleted."""
    return dcb.Classes((0,) * 8, ("ets", *["strict"] * 7), _ALL_TO_THE_FIRST, most)


def _dscp_mode(old: dcb.Classes) -> dcb.Classes:
    """What the first entry installs. From then on each priority has the class of its number."""
    most = old.most
    return dcb.Classes(
        (*range(most), *old.of_priority[most:]),
        (*["ets"] * most, *old.algorithms[most:]),
        (*_ALL_TO_THE_FIRST[:most], *old.shares[most:]),
        most,
    )


def _with(old: Port, wanted: Mapping[str, Value]) -> Port:
    was = old.tables
    entries, classes = _entries(was, wanted), was.classes
    if bool(entries) != bool(was.entries):
        classes = _dscp_mode(classes) if entries else _vlan_mode(classes.most)
    if asked := dcb.numbered(wanted, "queue"):
        classes = arranged(classes, asked)
    paused = dcb.priorities_in(wanted.get(PFC, was.paused))
    if paused != was.paused and len({classes.of_priority[p] for p in paused}) > 1:
        reason = f"the E810 pauses one traffic class, and priorities {show(paused)} are in several"
        raise CannotSet(PFC, reason, "Pause one priority.")
    pause = old.pause
    if pause is not None and wanted.get("pause", any(pause)) != any(pause):
        pause = dcb.Pause(bool(wanted["pause"]), bool(wanted["pause"]))
    if paused and wanted.get("pause"):
        raise CannotSet("pause", "the E810 has no global pause while PFC is on", "Turn PFC off.")
    return Port(Tables(entries, classes, paused), _NO_PAUSE if paused and pause else pause)


def _entries(was: Tables, wanted: Mapping[str, Value]) -> _tables.Entries:
    trust = wanted.get("trust")
    if trust not in (None, "dscp", "pcp"):
        raise CannotSet("trust", "the E810 trusts either dscp or pcp", "Use dscp.")
    if trust == "pcp":
        return frozenset()
    unmapped = {dscp for dscp, value in dcb.numbered(wanted, "dscp").items() if value == UNMAPPED}
    mapped = dscp_entries({name: value for name, value in wanted.items() if value != UNMAPPED})
    for dscp, priority in mapped.items():
        if priority >= was.classes.most:
            reason = f"the port has {was.classes.most} traffic classes, one for each priority"
            raise CannotSet(f"dscp.{dscp}", reason, f"Choose a priority below {was.classes.most}.")
    kept = frozenset(entry for entry in was.entries if entry[0] not in unmapped)
    entries = _tables.remapped(kept, mapped)
    # Only an entry turns DSCP mode on, and this one says what is so anyway.
    return frozenset({(0, 0)}) if trust and not entries else entries


def _between(nic: Target, old: Port, new: Port) -> list[Run]:
    entries, classes, paused = old.tables
    goal = new.tables
    # Only leaving DSCP mode gives a DSCP its first priority back.
    gone = entries if dict(entries).keys() - dict(goal.entries).keys() else entries - goal.entries
    kept = entries - gone
    commands = dcb.edit_app(nic, "del", gone) + dcb.edit_app(nic, "add", goal.entries - kept)
    if gone and not kept:
        classes, paused = _vlan_mode(classes.most), ()
    if goal.entries and not kept:
        classes = _dscp_mode(classes)
    if classes != goal.classes:
        commands.append(dcb.set_ets(nic, goal.classes))
    pfc = [dcb.set_pfc(nic, goal.paused)] if paused != goal.paused else []
    pause = [dcb.set_pause(nic, new.pause)] if new.pause and new.pause != old.pause else []
    # The driver refuses to touch pause while PFC is on.
    return commands + (pause + pfc if goal.paused else pfc + pause)
