"""DSCP entries, scheduling, PFC and marking, which rest on traffic classes with fixed roles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import _tables, dcb
from fabricctl.drivers.nic._tables import Entries, Tables
from fabricctl.drivers.nic.base import Control, Found, Step, Target, as_root, failure
from fabricctl.drivers.nic.bnxt.registers import CNP_DSCP, CNP_PRIORITY, ROCE_DSCP, Registers
from fabricctl.drivers.nic.ets import ONE_CLASS, queues
from fabricctl.drivers.nic.generic import dscp_entries
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Files, Reply, Request, Run
from fabricctl.model.settings import Impact, Unknown, Value, show
from fabricctl.model.state import Purpose

OTHER_CLASS, ROCE_CLASS, CNP_CLASS = range(3)
BY_PORT, ROCE_PORT = "dgram-port-prio", 4791
# The vendor's udev rule applies this file at each driver load, over anything else.
VENDOR_CONF, VENDOR_OWNER = "/etc/bnxt_re/bnxt_re.conf", "bnxt_re.conf"

_MARKS = {"roce.dscp": (ROCE_DSCP, ROCE_CLASS), "cnp.dscp": (CNP_DSCP, CNP_CLASS)}
_WHOLE_PROFILE = "Apply the whole profile, which sets the classes up."
_TAKE_THE_PORT = "Turn the firmware's LLDP and DCBX agents off with niccli, and reboot."


class Port(NamedTuple):
    tables: Tables
    # The priorities that entries give to RoCE's UDP port.
    roce: frozenset[int]
    # The DSCPs that the firmware marks with, by register. Empty where they cannot be read.
    marks: Mapping[str, int]

    def members(self, tc: int) -> set[int]:
        return {p for p, its in enumerate(self.tables.classes.of_priority) if its == tc}

    def dscps(self, tc: int) -> set[int]:
        members = self.members(tc)
        return {dscp for dscp, priority in self.tables.entries if priority in members}


class TrafficClasses(Control):
    names = ("dscp.*", "queue.*", "pfc.priorities", "roce.priority", "cnp.priority", *_MARKS)

    def __init__(self, registers: Registers) -> None:
        self.registers = registers

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        by_port = Run(("dcb", "-N", "app", "show", "dev", nic.netdev, BY_PORT))
        conf = Files((VENDOR_CONF,))
        return [*_tables.reads(nic), by_port, conf, *self.registers.reads(nic, purpose)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        tables = _tables.parse(replies)
        by_port, conf, *registers = replies[_tables.COUNT :]
        if not isinstance(tables, Tables):
            return self.without_value(tables)
        if not by_port.ok:
            return self.without_value(failure("dcb", by_port))
        if by_port.out.split()[:1] not in ([], [BY_PORT]):
            raise ValueError(f"dcb app printed {by_port.out.split()[0][:40]!r}")
        roce = frozenset(map(int, re.findall(rf"\b{ROCE_PORT}:(\d)", by_port.out)))
        owners = _vendor_owners(conf, self.names) | _tables.owners(replies, self.names)
        values = self.registers.parse(nic, registers)
        if not isinstance(values, Mapping):
            port = Port(tables, roce, {})
            return Found(dict.fromkeys(_MARKS, values), None, owners).having(_settings(port), port)
        port = Port(tables, roce, {name: values[name] for name, _ in _MARKS.values()})
        found = Found({}, None, owners).having(_settings(port), port)
        cnp, used = port.members(CNP_CLASS), values.get(CNP_PRIORITY)
        # Firmware without service profiles has a CNP class of its own, whatever the tables say.
        if purpose is Purpose.AUDIT and cnp and used is not None and used not in cnp:
            doubt = Unknown(f"the firmware uses priority {used} whatever `dcb` says: update it")
            return Found({**found.settings, "cnp.priority": doubt}, port, owners)
        return found

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        wrong = next(name for name, value in wanted.items() if found.value(name) != value)
        _tables.require_host_mode(found, wrong, _TAKE_THE_PORT)
        old = found.native
        new = _with(old, wanted)
        after = found.having(_settings(new), new)
        for name, value in wanted.items():
            if after.value(name) != value:
                reason = "it does not fit the adapter's one class for RoCE and one for CNPs"
                raise CannotSet(name, reason, _WHOLE_PROFILE)
        commands, undo = self._between(nic, old, new), self._between(nic, new, old)
        yield Step(commands, undo, Impact.DROPS_PACKETS, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        classes = found.native.tables.classes if found.native else ONE_CLASS
        port = _with(Port(Tables(frozenset(), classes, ()), frozenset(), {}), wanted)
        yield dcb.set_ets(nic, port.tables.classes)
        if "pfc.priorities" in wanted:
            yield dcb.set_pfc(nic, port.tables.paused)
        yield from _tables.replace_entries(nic, BY_PORT, [(ROCE_PORT, p) for p in port.roce])
        yield from _tables.replace_entries(nic, "dscp-prio", _cnp_last(port, port.tables.entries))
        yield from self.registers.writes(nic, port.marks)

    def _between(self, nic: Target, old: Port, new: Port) -> list[Run]:
        was, now = old.tables, new.tables
        commands = self._unmapped_marks(nic, old, new)
        # Only a few classes may be lossless, so a priority is paused only while in RoCE's.
        paused = tuple(priority for priority in was.paused if priority in now.paused)
        if paused != was.paused:
            commands.append(dcb.set_pfc(nic, paused))
        if now.classes != was.classes:
            commands.append(dcb.set_ets(nic, now.classes))
        if paused != now.paused:
            commands.append(dcb.set_pfc(nic, now.paused))
        for verb, priorities in (("del", old.roce - new.roce), ("add", new.roce - old.roce)):
            for priority in sorted(priorities):
                entry = f"{ROCE_PORT}:{priority}"
                commands.append(as_root("dcb", "app", verb, "dev", nic.netdev, BY_PORT, entry))
        commands += dcb.edit_app(nic, "del", was.entries - now.entries)
        for added in _cnp_last(new, now.entries - was.entries):
            commands += dcb.edit_app(nic, "add", [added])
        return commands + self.registers.writes(nic, _marks_to_write(old, new))

    def _unmapped_marks(self, nic: Target, old: Port, new: Port) -> list[Run]:
        """To undo to a DSCP outside its class, which is refused, it is put inside for a moment."""
        commands = []
        for register, tc in _MARKS.values():
            dscp = new.marks.get(register)
            if dscp is None or dscp == old.marks[register] or dscp in new.dscps(tc):
                continue
            write = self.registers.writes(nic, {register: dscp})
            if dscp not in old.dscps(tc):
                own = [entry for entry in old.tables.entries if entry[0] == dscp]
                lent = [(dscp, min(old.members(tc) & old.roce or old.members(tc)))]
                write = [*_swap(nic, own, lent), *write, *_swap(nic, lent, own)]
            commands += write
        return commands


def _swap(nic: Target, old: Iterable[tuple[int, int]], new: Iterable[tuple[int, int]]) -> list[Run]:
    return dcb.edit_app(nic, "del", old) + dcb.edit_app(nic, "add", new)


def _vendor_owners(conf: Reply, names: Iterable[str]) -> dict[str, str]:
    there = VENDOR_CONF in conf.files or conf.unreadable.get(VENDOR_CONF, "ENOENT") != "ENOENT"
    off = re.search(r"""(?m)^[ \t]*ENABLE_FC=["']?0\b""", conf.files.get(VENDOR_CONF, ""))
    return dict.fromkeys(names, VENDOR_OWNER) if there and not off else {}


def _settings(port: Port) -> dict[str, Value]:
    highest = dict(sorted(port.tables.entries))
    settings: dict[str, Value] = {f"dscp.{dscp}": highest.get(dscp, 0) for dscp in range(64)}
    settings |= queues(port.tables.classes)
    settings["pfc.priorities"] = port.tables.paused
    settings["roce.priority"] = _one(port.roce if port.roce <= port.members(ROCE_CLASS) else ())
    settings["cnp.priority"] = _one(port.members(CNP_CLASS))
    for setting, (register, tc) in _MARKS.items():
        # The firmware takes only a DSCP that an entry puts in the class.
        if register in port.marks:
            settings[setting] = _one({port.marks[register]} & port.dscps(tc))
    return settings


def _one(numbers: Iterable[int]) -> Value:
    found = tuple(sorted(numbers))
    return found[0] if len(found) == 1 else found or "none"


def _with(old: Port, wanted: Mapping[str, Value]) -> Port:
    paused = dcb.priorities_in(wanted.get("pfc.priorities", old.tables.paused))
    roce = old.roce
    if "roce.priority" in wanted:
        roce = frozenset({require_within("roce.priority", wanted["roce.priority"], range(1, 8))})
    classes = _classes(old, wanted, {*roce, *paused})
    entries = _tables.remapped(old.tables.entries, dscp_entries(wanted))
    new = Port(Tables(entries, classes, paused), roce, old.marks)
    for setting, (register, tc) in _MARKS.items():
        dscps = new.dscps(tc)
        if setting in wanted:
            new = _marking(new, setting, wanted[setting])
        elif old.marks and len(dscps) == 1 and dscps != old.dscps(tc):
            # Firmware may follow its class's only entry by itself, so the step says so.
            new = new._replace(marks={**new.marks, register: min(dscps)})
    return new


def _marking(port: Port, setting: str, value: Value) -> Port:
    register, tc = _MARKS[setting]
    dscp, members = require_within(setting, value, range(64)), port.members(tc)
    if not members:
        reason = f"no priority is in the adapter's traffic class {tc}, to which it belongs"
        raise CannotSet(setting, reason, _WHOLE_PROFILE)
    entries = port.tables.entries
    if dscp not in port.dscps(tc):
        entries = _tables.remapped(entries, {dscp: min(members & port.roce or members)})
    if tc == ROCE_CLASS:
        # RoCE's class takes one DSCP.
        entries = frozenset((d, p) for d, p in entries if d == dscp or p not in members)
    return Port(port.tables._replace(entries=entries), port.roce, {**port.marks, register: dscp})


def _classes(old: Port, wanted: Mapping[str, Value], carrying: set[int]) -> dcb.Classes:
    """A priority stays in RoCE's class for as long as it is paused or carries RoCE."""
    was = old.tables.classes
    asked = {p: value for p, value in dcb.numbered(wanted, "queue").items() if p}
    shared = {p: value for p, value in asked.items() if value != "strict"}
    roce = old.members(ROCE_CLASS) - old.roce - set(old.tables.paused)
    roce = (set() if "roce.priority" in wanted else roce) | carrying | shared.keys()
    strict = asked.keys() - shared.keys()
    if "cnp.priority" in wanted:
        strict = {require_within("cnp.priority", wanted["cnp.priority"], range(1, 8))}
    cnp = strict or old.members(CNP_CLASS) - roce
    if clash := roce & cnp:
        reason = f"priority {min(clash)} still carries RoCE, and cannot be in the CNP class too"
        raise CannotSet(f"queue.{min(clash)}", reason, "Move RoCE first, and CNPs in a second run.")
    if cnp and was.most <= CNP_CLASS:
        reason = f"the adapter has {was.most} traffic classes, and CNPs need a third"
        raise CannotSet(f"queue.{min(cnp)}", reason, "Update the adapter's firmware.")
    of_priority = [tc if tc > CNP_CLASS else OTHER_CLASS for tc in was.of_priority]
    for tc, members in ((ROCE_CLASS, roce - {0}), (CNP_CLASS, cnp)):
        for priority in members:
            of_priority[priority] = tc
    algorithms, shares = list(was.algorithms), list(was.shares)
    if cnp:
        algorithms[CNP_CLASS], shares[CNP_CLASS] = "strict", 0
    if shared or "queue.0" in wanted:
        share = _roce_share(shared, wanted)
        algorithms[:CNP_CLASS], shares[:CNP_CLASS] = ("ets", "ets"), (100 - share, share)
        _refuse_other_shares(algorithms, shares)
    return dcb.Classes(tuple(of_priority), tuple(algorithms), tuple(shares), was.most)


def _roce_share(shared: Mapping[int, Value], wanted: Mapping[str, Value]) -> int:
    if not shared:
        return 100 - require_within("queue.0", wanted["queue.0"], range(1, 100))
    setting = f"queue.{min(shared)}"
    if len(set(shared.values())) > 1:
        reason = f"the adapter has one class for RoCE, and so one share: {show(tuple(shared))}"
        raise CannotSet(setting, reason, "Give these priorities the same share.")
    return require_within(setting, shared[min(shared)], range(1, 100))


def _refuse_other_shares(algorithms: Sequence[str], shares: Sequence[int]) -> None:
    for tc in range(CNP_CLASS + 1, 8):
        if algorithms[tc] == "ets" and shares[tc]:
            reason = f"traffic class {tc} has a share of {shares[tc]}%, which would make over 100%"
            raise CannotSet("queue.0", reason, "Take its share away with `dcb ets set`.")


def _cnp_last(port: Port, entries: Entries) -> list[tuple[int, int]]:
    """The order in which the firmware needs them."""
    cnp = port.members(CNP_CLASS)
    return sorted(entries, key=lambda e: (e[1] in cnp, e[0] == port.marks.get(CNP_DSCP), e))


def _marks_to_write(old: Port, new: Port) -> dict[str, int]:
    """Also one that stays while its class's entries change, after which it must be set again."""
    marks = {}
    for register, tc in _MARKS.values():
        dscp, dscps = new.marks.get(register), new.dscps(tc)
        if dscp is None or dscp not in dscps:
            continue
        if dscp != old.marks[register] or (dscps != old.dscps(tc) and len(new.members(tc)) == 1):
            marks[register] = dscp
    return marks
