"""What a lossy link's counters and optics say of the cause: its cable, a setting or a switch."""

from collections.abc import Iterator
from dataclasses import replace
from enum import Enum
from typing import NamedTuple

from fabricctl.model.activity import rise
from fabricctl.model.findings import Finding, Report
from fabricctl.model.inventory import Inventory, Port
from fabricctl.model.state import PortState, Snapshot
from fabricctl.model.vocabulary import BAD_FRAMES
from fabricctl.model.words import listing

SENDER_DROPS = ("drops.tx", *(f"drops.{priority}" for priority in range(8)), "watchdog.fired")
# Of a finding and its alternatives.
MOST_LINKS = 8
# A lane with less light is not in use.
DARK_DBM = -30.0


class Cause(Enum):
    CABLE = "Drain the link. Clean and reseat its cable; if that fails, replace it and its modules"
    SETTING = (
        "The cable is sound, and a port discards packets. Check PFC, headroom and ECN at both "
        "ends: fabricctl audit --limit {devices}"
    )
    SWITCH = (
        "The cable is sound, so the packets vanish inside a device. Drain the link; if the loss "
        "moves to its other ports, drain {inside}"
    )


class Testimony(NamedTuple):
    # None where too little could be read to say.
    cause: Cause | None
    evidence: list[str]


def devices_to_ask(report: Report, inventory: Inventory) -> set[str]:
    """Those at the ends of the lossy links that were named."""
    links = (link for finding in report.findings for link in _links(finding, inventory).values())
    ends = {port.device for link in links for port in link}
    return ends and ends & {device.name for device in inventory.managed()}


def witnessed(report: Report, before: Snapshot, after: Snapshot) -> Report:
    """`after` was read for an audit once the probes were done. `before` may have no counters."""
    return replace(report, findings=tuple(_heard(f, before, after) for f in report.findings))


def _links(finding: Finding, inventory: Inventory) -> dict[str, tuple[Port, Port]]:
    names = (finding.component, *finding.alternatives)
    if finding.kind != "silent-loss" or len(names) > MOST_LINKS:
        return {}
    peers, links = inventory.peers(), {}
    for name in names:
        near, _, far = name.partition("->")
        port = Port.parse(near)
        if str(peers.get(port)) == far and inventory.fabric_of(port).kind != "infiniband":
            links[name] = port, peers[port]
    return links


def _heard(finding: Finding, before: Snapshot, after: Snapshot) -> Finding:
    links = _links(finding, before.inventory)
    if finding.component not in links:
        return finding
    said = {name: _testimony(*ends, before, after) for name, ends in links.items()}
    # Where probes cannot choose between links, the one whose counters show it comes first.
    name = next((n for n in said if said[n].cause in (Cause.CABLE, Cause.SETTING)), None)
    name = name or finding.component
    (cause, evidence), fix = said[name], finding.fix
    others = tuple(each for each in (finding.component, *finding.alternatives) if each != name)
    if cause is Cause.SWITCH and others:
        cause = None
    if cause:
        devices = [port.device for port in links[name]]
        inside = [each for each in devices if each in before.inventory.switches] or devices
        fix = cause.value.format(devices=",".join(devices), inside=" or ".join(inside))
    return replace(
        finding,
        component=name,
        alternatives=others,
        evidence=(*finding.evidence, *evidence),
        summary=finding.summary + ", and no counter shows it" * (cause is Cause.SWITCH),
        fix=fix,
    )


def _testimony(sender: Port, receiver: Port, before: Snapshot, after: Snapshot) -> Testimony:
    def risen(port: Port, *names: str) -> list[str]:
        earlier, state = before.port(port), after.port(port)
        moved = dict(state.recent.by) if state and state.recent else {}
        if earlier and state:
            moved |= rise(earlier.counters, state.counters, None).by
        return [f"{name} rose by {moved[name]:,} at {port}" for name in names if name in moved]

    sending, receiving = after.port(sender), after.port(receiver)
    damage = [
        *risen(receiver, *BAD_FRAMES, "link.flaps"),
        *_poor_light(receiver, receiving, "rx_dbm"),
        *_poor_light(sender, sending, "tx_dbm"),
    ]
    if damage:
        return Testimony(Cause.CABLE, damage)
    if drops := [*risen(sender, *SENDER_DROPS), *risen(receiver, "drops.rx")]:
        return Testimony(Cause.SETTING, drops)
    needed = ((sender, sending, SENDER_DROPS), (receiver, receiving, BAD_FRAMES))
    unread = [str(port) for port, state, names in needed if not _was_read(state, names)]
    if unread or not (sending and receiving):
        return Testimony(None, [f"The counters of {listing(unread)} could not be read"])
    # An idle link spoils and drops no frames, so between two readings after the probes none rise.
    earlier = before.port(receiver), before.port(sender)
    if not all(state and state.counters for state in earlier):
        totals = ((receiver, receiving, (*BAD_FRAMES, "drops.rx")), (sender, sending, SENDER_DROPS))
        if old := [
            f"{name} is {state.counters[name]:,} at {port}, and did not rise after the probes"
            for port, state, names in totals
            for name in names
            if state.counters.get(name)
        ]:
            return Testimony(None, [*old, "To compare them across a run: fabricctl diagnose"])
    return Testimony(Cause.SWITCH, ["No error or drop counter rose at either end"])


def _was_read(state: PortState | None, names: tuple[str, ...]) -> bool:
    if state is None or state.recent is None:
        return False
    return any(name in state.counters and name not in state.recent.lost for name in names)


def _poor_light(port: Port, state: PortState | None, sensor: str) -> Iterator[str]:
    if state and sensor in state.optics_limits:
        _, low, high, _ = state.optics_limits[sensor]
        for lane, level in enumerate(state.optics.get(sensor, ()), 1):
            if level > DARK_DBM and not low <= level <= high:
                way = "receives" if sensor == "rx_dbm" else "sends"
                yield f"Lane {lane} of {port} {way} {level:g} dBm, outside {low:g} to {high:g}"
