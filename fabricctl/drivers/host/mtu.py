"""The MTU of a stack of netdevs: none can be larger than the one beneath it."""

from collections.abc import Mapping
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.host.hardware import NET, Hardware
from fabricctl.drivers.host.layout import Attachment
from fabricctl.drivers.nic.base import as_root
from fabricctl.model.requests import Run
from fabricctl.model.settings import Known, Reading, Unknown
from fabricctl.model.words import listing

Mtus = Mapping[str, int]


class Resizing(NamedTuple):
    commands: list[Run]
    undo: list[Run]
    after: Mtus


def reading(nic: Attachment, mtus: Mtus) -> Reading:
    if unread := [name for name in nic.stack if name not in mtus]:
        return Unknown(f"{NET}/{unread[0]}/mtu could not be read")
    return Known(min(mtus[name] for name in nic.stack))


def set_mtu(netdev: str, size: object) -> Run:
    return as_root("ip", "link", "set", "dev", netdev, "mtu", size)


def settable(host: Hardware, nic: Attachment) -> list[str]:
    """From the bottom up. A bond sets its members' itself."""
    names = [name for name in reversed(nic.stack) if host.bond_of(name) == name]
    return sorted(names, key=lambda name: (name in host.beneath(nic.top), len(host.beneath(name))))


def resize(host: Hardware, nic: Attachment, mtus: Mtus, size: int) -> Resizing:
    """What lies beneath is raised where it must be, and never lowered: others may rest on it."""
    if size < mtus[nic.top]:
        uppers = [name for name in host.above(nic.top) if mtus.get(name, 0) > size]
        if uppers:
            reason = f"lowering it on {nic.top} would lower it on {listing(uppers)} too"
            raise CannotSet("mtu", reason, "Lower theirs first, or declare them as NICs.")
    commands: list[Run] = []
    undo: list[Run] = []
    after = dict(mtus)
    for name in settable(host, nic):
        members = host.netdevs[name].lowers if host.netdevs[name].is_bond else ()
        goal = size if name == nic.top else max(size, mtus[name])
        if mtus[name] != goal:
            commands.append(set_mtu(name, goal))
            odd = (
                set_mtu(member, mtus[member]) for member in members if mtus[member] != mtus[name]
            )
            undo[:0] = [set_mtu(name, mtus[name]), *odd]
            after |= dict.fromkeys((name, *members), goal)
        # The kernel ignores a bond being given the MTU that it has, so an odd member is set itself.
        for member in members:
            if after[member] < size:
                commands.append(set_mtu(member, goal))
                undo.insert(0, set_mtu(member, mtus[member]))
                after[member] = goal
    return Resizing(commands, undo, after)
