"""The sysctls that keep each rail's ARP and reverse path to itself."""

from collections.abc import Iterable, Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic.base import Control, Found, Step, Target
from fabricctl.drivers.nic.table import number_in, require_within
from fabricctl.model.requests import Files, Reply, Request, Run, write_file
from fabricctl.model.settings import Impact, Known, Reading, Value
from fabricctl.model.state import Purpose

_SYSCTLS = {
    "arp.ignore": ("arp_ignore", range(9)),
    "arp.announce": ("arp_announce", range(3)),
    "arp.rp_filter": ("rp_filter", range(3)),
}


class Arp(Control):
    """The kernel acts on the larger of an interface's value and that under `all`.

    `all` is never written: it also covers the interface that carries our connection.
    """

    names = tuple(_SYSCTLS)
    level = "address"

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [Files(tuple(_path(at, name) for at in ("all", nic.netdev) for name in self.names))]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        settings: dict[str, Reading] = {}
        floor_and_own = {}
        for name in self.names:
            match [number_in(replies[0], _path(at, name)) for at in ("all", nic.netdev)]:
                case [Known(int(floor)), Known(int(own))]:
                    settings[name], floor_and_own[name] = Known(max(floor, own)), (floor, own)
                case both:
                    settings[name] = next(each for each in both if not isinstance(each, Known))
        return Found(settings, floor_and_own)

    def effective(self, found: Found, setting: str, value: Value) -> Value:
        # 2 is 1 with one more condition, and prevents ARP flux as well.
        stricter = (setting, value, found.value(setting)) == ("arp.ignore", 1, 2)
        return 2 if stricter else value

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        for name, value in wanted.items():
            if found.value(name) == value:
                continue
            sysctl, values = _SYSCTLS[name]
            floor, own = found.native[name]
            if require_within(name, value, values) < floor:
                key = f"net.ipv4.conf.all.{sysctl}"
                reason = f"{key} is {floor}, and the kernel takes the larger of the two"
                raise CannotSet(name, reason, f"Lower {key}, which covers every interface.")
            found = found.having({name: value}, found.native | {name: (floor, value)})
            yield Step([_write(nic, name, value)], [_write(nic, name, own)], Impact.NONE, found)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [_write(nic, name, value) for name, value in wanted.items()]


def _path(interface: str, setting: str) -> str:
    return f"/proc/sys/net/ipv4/conf/{interface}/{_SYSCTLS[setting][0]}"


def _write(nic: Target, setting: str, value: Value) -> Run:
    return write_file(_path(nic.netdev, setting), f"{value}\n")


ARP = Arp()
