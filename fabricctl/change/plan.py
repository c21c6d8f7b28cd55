"""A plan: ordered phases of steps, each of them one device's edits."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from fabricctl.model.findings import Finding, Unchecked
from fabricctl.model.requests import Command
from fabricctl.model.settings import Change, Edit, Impact, Known, Value, commands_of, undo_of, worst
from fabricctl.model.state import DeviceState


class Phase(StrEnum):
    """In the order in which they run."""

    PREPARE = "prepare"
    PFC = "pfc"
    REMAP = "remap"
    MARKING = "marking"
    RETIRE = "retire"
    MTU_DOWN = "host-mtu-down"
    MTU_SWITCHES = "switch-mtu"
    MTU_UP = "host-mtu-up"
    FIRMWARE = "firmware"
    PERSIST = "persist"

    @property
    def heading(self) -> str:
        return _HEADINGS[self]

    @property
    def moves_traffic(self) -> bool:
        return self not in (Phase.FIRMWARE, Phase.PERSIST)


_HEADINGS = {
    Phase.PREPARE: "Add the class",
    Phase.PFC: "Turn on PFC at both ends",
    Phase.REMAP: "Move the DSCP map",
    Phase.MARKING: "Move host marking",
    Phase.RETIRE: "Remove the old class",
    Phase.MTU_DOWN: "Lower the MTU on hosts",
    Phase.MTU_SWITCHES: "Set the MTU on switches",
    Phase.MTU_UP: "Raise the MTU on hosts",
    Phase.FIRMWARE: "Write firmware settings",
    Phase.PERSIST: "Keep the settings over a reboot",
}


@dataclass(frozen=True, slots=True)
class Step:
    """What one device does in one phase. It is sent, read back and confirmed as one."""

    phase: Phase
    device: str
    edits: tuple[Edit, ...]

    @property
    def changes(self) -> Iterator[Change]:
        return (change for edit in self.edits for change in edit.changes)

    @property
    def net(self) -> list[Change]:
        """Each setting once, from its first old value to its last new one."""
        return net_changes([self])[self.device]

    @property
    def commands(self) -> list[Command]:
        return commands_of(self.edits)

    @property
    def undo(self) -> list[Command]:
        return undo_of(self.edits)

    @property
    def impact(self) -> Impact:
        return worst(edit.impact for edit in self.edits)

    @property
    def disruptive(self) -> bool:
        return any(edit.impact is not Impact.NONE for edit in self.edits)


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...] = ()
    # The serial number or machine id of each device that has a step.
    identities: Mapping[str, str | None] = field(default_factory=dict)
    simulated: bool = False
    limit: str | None = None
    # Why it may not be applied as things stand.
    refusals: tuple[Finding, ...] = ()
    notes: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()

    @property
    def impact(self) -> Impact:
        return worst(step.impact for step in self.steps)

    @property
    def change_count(self) -> int:
        return sum(len(edit.changes) for step in self.steps for edit in step.edits)

    def exit_code(self, *, check: bool = False) -> int:
        if self.refusals:
            return 2
        if check and self.steps:
            return 1
        return 3 if self.unchecked else 0


def stored(state: DeviceState, port: str, setting: str) -> Value | None:
    """The value as last written, which for firmware is the one of the next boot."""
    reading = state.reading(port, setting)
    if not isinstance(reading, Known):
        return None
    return reading.value if reading.next_boot is None else reading.next_boot


def net_changes(steps: Iterable[Step]) -> dict[str, list[Change]]:
    """By device, each setting's value before the first of the steps and after the last."""
    devices: dict[str, dict[tuple[str, str], Change]] = {}
    for step in steps:
        known = devices.setdefault(step.device, {})
        for change in step.changes:
            key = change.port, change.setting
            first = known.get(key)
            known[key] = change if first is None else Change(*key, first.old, change.new)
    return {name: list(known.values()) for name, known in devices.items()}


def component(device: str, port: str) -> str:
    return f"{device}:{port}" if port else device
