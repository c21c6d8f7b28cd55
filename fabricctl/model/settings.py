"""Values of settings: what is read, what is wanted, and the edits between the two."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from fabricctl.model.findings import Finding
from fabricctl.model.inventory import Mode
from fabricctl.model.requests import Command

Value: TypeAlias = bool | int | str | tuple[int, ...] | tuple[str, ...]

# The port name under which a device's own settings (memlock, the ECMP hash) are kept.
DEVICE = ""

# One device's settings: port name, then setting name (see `vocabulary`).
Wanted: TypeAlias = Mapping[str, Mapping[str, Value]]


@dataclass(frozen=True, slots=True)
class Known:
    value: Value
    # A firmware value that is written, and waits for a reboot.
    next_boot: Value | None = None


@dataclass(frozen=True, slots=True)
class Unknown:
    """Could not be read. It reaches `unchecked`, and is never written."""

    reason: str


@dataclass(frozen=True, slots=True)
class Unsupported:
    """The device has no such setting, or it is out of scope. It is reported as `info`."""

    reason: str


Reading: TypeAlias = Known | Unknown | Unsupported


def show(value: Value) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return str(value)


class Impact(StrEnum):
    """In rising order."""

    NONE = "none"
    DROPS_PACKETS = "drops-packets"
    BOUNCES_LINK = "bounces-link"
    NEEDS_REBOOT = "needs-reboot"


def worst(impacts: Iterable[Impact]) -> Impact:
    return max(impacts, key=list(Impact).index, default=Impact.NONE)


@dataclass(frozen=True, slots=True)
class Change:
    port: str
    setting: str
    old: Value
    new: Value


@dataclass(frozen=True, slots=True)
class Edit:
    """Changes on one device that are made, and undone, as one.

    `changes` lists every setting that the commands move, side effects and other ports that
    share the edited object included. `undo` restores the configuration exactly.
    """

    changes: tuple[Change, ...]
    commands: tuple[Command, ...]
    undo: tuple[Command, ...]
    impact: Impact = Impact.NONE


def commands_of(edits: Sequence[Edit]) -> list[Command]:
    return [command for edit in edits for command in edit.commands]


def undo_of(edits: Sequence[Edit]) -> list[Command]:
    """The last edit is undone first."""
    return [command for edit in reversed(edits) for command in edit.undo]


@dataclass(frozen=True, slots=True)
class Intent:
    """What a profile comes to on one fabric. NIC and switch settings both derive from it."""

    profile: str
    mode: Mode
    data_dscp: int
    data_priority: int
    cnp_dscp: int
    cnp_priority: int
    tos: int
    mtu: int


@dataclass(frozen=True, slots=True)
class SubnetIntent:
    """What a profile comes to on an InfiniBand fabric, whose subnet manager sets it."""

    profile: str
    routing: str
    service_level: int
    # Of a busy link, in percent.
    share: int


@dataclass(frozen=True)
class Desired:
    """The resolved profiles. Equal ports share one mapping, so none may be edited."""

    devices: Mapping[str, Wanted] = field(default_factory=dict)
    # By fabric. A fabric with no profile has none.
    intents: Mapping[str, Intent] = field(default_factory=dict)
    notes: tuple[Finding, ...] = ()
    subnets: Mapping[str, SubnetIntent] = field(default_factory=dict)
