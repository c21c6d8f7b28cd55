"""The output and commands of `dcb`, and of `ethtool` for global pause."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic.base import Found, Target, as_root
from fabricctl.model.requests import Reply, Run
from fabricctl.model.settings import Value

FIRMWARE_OWNER = "firmware-dcbx"
_SIZE = re.compile(r"(\d+)([KM]?)b")


class Pause(NamedTuple):
    rx: bool
    tx: bool


class Buffers(NamedTuple):
    of_priority: tuple[int, ...]
    sizes: tuple[int, ...]
    total: int


class Classes(NamedTuple):
    of_priority: tuple[int, ...]
    algorithms: tuple[str, ...]
    shares: tuple[int, ...]
    most: int = 8


def show(nic: Target, table: str) -> Run:
    if table == "app":
        return Run(("dcb", "-N", "app", "show", "dev", nic.netdev, "dscp-prio"))
    return Run(("dcb", table, "show", "dev", nic.netdev))


def show_pause(nic: Target) -> Run:
    return Run(("ethtool", "-a", nic.netdev))


def parse_app(text: str) -> frozenset[tuple[int, int]]:
    """Each entry's DSCP and priority. An empty table prints nothing."""
    label, *words = text.split() or ["dscp-prio"]
    if label != "dscp-prio":
        raise ValueError(f"dcb app printed {label!r}")
    return frozenset((int(dscp), int(prio)) for dscp, prio in (w.split(":") for w in words))


def parse_pfc(text: str) -> tuple[tuple[int, ...], int]:
    """The paused priorities, and the delay."""
    flags = [_flag(word) for word in _eight(text, "prio-pfc")]
    return tuple(p for p, on in enumerate(flags) if on), int(_after(text, "delay"))


def parse_ets(text: str) -> Classes:
    of_priority, shares = (tuple(map(int, _eight(text, row))) for row in ("prio-tc", "tc-bw"))
    return Classes(of_priority, _eight(text, "tc-tsa"), shares, int(_after(text, "ets-cap")) or 8)


def parse_buffers(text: str) -> Buffers:
    sizes = tuple(map(_bytes, _eight(text, "buffer-size")))
    of_priority = tuple(map(int, _eight(text, "prio-buffer")))
    return Buffers(of_priority, sizes, _bytes(_after(text, "total-size")))


def parse_pause(text: str) -> Pause:
    return Pause(_flag(_after(text, "RX:")), _flag(_after(text, "TX:")))


def dcbx_owners(dcbx: Reply, names: Iterable[str]) -> dict[str, str]:
    """Firmware negotiates with the switch unless the mode is `host`."""
    by_firmware = dcbx.ok and "host" not in dcbx.out.split()
    return dict.fromkeys(names, FIRMWARE_OWNER) if by_firmware else {}


def require_host_mode(nic: Target, found: Found, setting: str) -> None:
    """`dcb` can take a port from its firmware, and cannot give it back: so there is no undo."""
    if FIRMWARE_OWNER in found.owners.values():
        fix = f"Take the port first: sudo dcb dcbx set dev {nic.netdev} host ieee"
        raise CannotSet(setting, "the adapter's firmware takes its QoS from the switch (DCBX)", fix)


def edit_app(nic: Target, verb: str, entries: Iterable[tuple[int, int]]) -> list[Run]:
    """`add` or `del`. Never `replace`, which exits with 0 when it fails."""
    words = [f"{dscp}:{priority}" for dscp, priority in sorted(entries)]
    return [as_root("dcb", "app", verb, "dev", nic.netdev, "dscp-prio", *words)] if words else []


def set_pfc(nic: Target, priorities: Sequence[int] | None, delay: int | None = None) -> Run:
    mask = [] if priorities is None else ["prio-pfc", "all:off", *(f"{p}:on" for p in priorities)]
    length = [] if delay is None else ["delay", delay]
    return as_root("dcb", "pfc", "set", "dev", nic.netdev, *mask, *length)


def set_ets(nic: Target, classes: Classes) -> Run:
    # mlx5 reports 100% for a class that has no share, and `dcb` refuses to write that back.
    pairs = zip(classes.algorithms, classes.shares, strict=True)
    shares = [share if algorithm == "ets" else 0 for algorithm, share in pairs]
    rows = {"prio-tc": classes.of_priority, "tc-tsa": classes.algorithms, "tc-bw": shares}
    return _set(nic, "ets", rows)


def set_buffers(nic: Target, buffers: Buffers) -> Run:
    return _set(nic, "buffer", {"prio-buffer": buffers.of_priority, "buffer-size": buffers.sizes})


def set_pause(nic: Target, pause: Pause) -> Run:
    rx, tx = ("on" if flag else "off" for flag in pause)
    return as_root("ethtool", "-A", nic.netdev, "rx", rx, "tx", tx)


def numbered(wanted: Mapping[str, Value], prefix: str) -> dict[int, Value]:
    """Settings such as "dscp.26" or "buffer.3.bytes", by their number."""
    return {int(k.split(".")[1]): v for k, v in wanted.items() if k.startswith(f"{prefix}.")}


def priorities_in(value: Value) -> tuple[int, ...]:
    return tuple(map(int, value)) if isinstance(value, tuple) else ()


def _set(nic: Target, table: str, rows: Mapping[str, Sequence[object]]) -> Run:
    words = []
    for label, values in rows.items():
        usual = max(values, key=values.count)
        words += [label, f"all:{usual}", *(f"{n}:{v}" for n, v in enumerate(values) if v != usual)]
    return as_root("dcb", table, "set", "dev", nic.netdev, *words)


def _after(text: str, label: str) -> str:
    words = text.split()
    if label not in words[:-1]:
        raise ValueError(f"there is no {label!r} in the output")
    return words[words.index(label) + 1]


def _eight(text: str, label: str) -> tuple[str, ...]:
    found = re.search(rf"(?m)^[ \t]*{label}" + "".join(rf" +{n}:(\S+)" for n in range(8)), text)
    if found is None:
        raise ValueError(f"there is no full {label!r} line in the output")
    return found.groups()


def _flag(word: str) -> bool:
    if word not in ("on", "off"):
        raise ValueError(f"{word!r} is neither on nor off")
    return word == "on"


def _bytes(word: str) -> int:
    found = _SIZE.fullmatch(word)
    if found is None:
        raise ValueError(f"{word!r} is not a size")
    return int(found[1]) * {"": 1, "K": 2**10, "M": 2**20}[found[2]]
