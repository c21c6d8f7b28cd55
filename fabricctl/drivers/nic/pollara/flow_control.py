"""PFC and global pause, which share the port's one pause type."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target, failure
from fabricctl.drivers.nic.pollara import nicctl
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Value
from fabricctl.model.state import Purpose

PFC = "pfc.priorities"
_BOTH_WAYS, _OFF = dcb.Pause(rx=True, tx=True), dcb.Pause(rx=False, tx=False)


class Flow(NamedTuple):
    port: str
    by_priority: bool
    ways: dcb.Pause
    no_drop: tuple[int, ...]


class FlowControl(Control):
    names = (PFC, "pause")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [nicctl.CARDS, nicctl.PORTS, nicctl.QOS, dcb.show_pause(nic)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        *shown, pause = replies
        if unread := nicctl.trouble(shown):
            return self.without_value(unread)
        port, qos = nicctl.port_and_qos(nic, shown)
        if port.pause_type == "pfc":
            flow = Flow(port.id, True, dcb.Pause(port.rx_pause, port.tx_pause), qos.no_drop)
        # AMD documents no other type's name, so the kernel is asked what it does.
        elif pause.ok:
            flow = Flow(port.id, False, dcb.parse_pause(pause.out), qos.no_drop)
        else:
            return self.without_value(failure("ethtool", pause))
        return Found({}).having(_settings(flow), flow)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        old = found.native
        new = _with(old, wanted)
        same_type = (new.by_priority, new.ways) == (old.by_priority, old.ways)
        impact = Impact.DROPS_PACKETS if same_type else Impact.BOUNCES_LINK
        after = found.having(_settings(new), new)
        yield Step(_between(nic, old, new), _between(nic, new, old), impact, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        new = _with(found.native or Flow("", True, _BOTH_WAYS, ()), wanted)
        yield from _pausing(nic, new, _BOTH_WAYS)
        if PFC in wanted:
            # Some cards start with priority 0 lossless.
            yield from _no_drop(new, sorted({0, *new.no_drop}))


def _settings(flow: Flow) -> dict[str, Value]:
    lossless = flow.by_priority and all(flow.ways)
    return {PFC: flow.no_drop if lossless else (), "pause": not flow.by_priority and any(flow.ways)}


def _with(old: Flow, wanted: Mapping[str, Value]) -> Flow:
    now = _settings(old)
    paused, new = dcb.priorities_in(wanted.get(PFC, now[PFC])), old
    if paused and wanted.get("pause"):
        raise CannotSet("pause", "Pollara has no global pause while PFC is on", "Turn PFC off.")
    if wanted.get("pause", now["pause"]) != now["pause"]:
        new = new._replace(by_priority=False, ways=_BOTH_WAYS if wanted["pause"] else _OFF)
    if paused != now[PFC]:
        new = new._replace(no_drop=paused)
    return new._replace(by_priority=True, ways=_BOTH_WAYS) if paused else new


def _between(nic: Target, old: Flow, new: Flow) -> list[Run]:
    commands = _no_drop(new, sorted(set(old.no_drop) - set(new.no_drop)))
    if (new.by_priority, new.ways) != (old.by_priority, old.ways):
        commands += _pausing(nic, new, old.ways)
    # Those that stay are named too: a reboot may have lost them before an undo is sent.
    return commands + _no_drop(new, sorted(new.no_drop) if new.no_drop != old.no_drop else ())


def _pausing(nic: Target, goal: Flow, ways: dcb.Pause) -> list[Run]:
    if goal.by_priority:
        rx, tx = map(_word, goal.ways)
        options = ("--pause-type", "pfc", "--rx-pause", rx, "--tx-pause", tx)
        return [
            nicctl.nicctl("update", "port", *(nicctl.on_port(goal.port) or ["--all"]), *options)
        ]
    # ethtool sets the type to global pause, but only when it changes a direction.
    detour = [_OFF if any(ways) else _BOTH_WAYS] if goal.ways == ways else []
    return [dcb.set_pause(nic, each) for each in (*detour, goal.ways)]


def _no_drop(goal: Flow, priorities: Iterable[int]) -> list[Run]:
    command = ("update", "qos", *nicctl.on_port(goal.port), "pfc", "--priority")
    return [nicctl.nicctl(*command, p, "--no-drop", _word(p in goal.no_drop)) for p in priorities]


def _word(on: bool) -> str:
    return "enable" if on else "disable"
