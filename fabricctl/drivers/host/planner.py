"""From a host's configuration and the wanted values, to edits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet, Conflict
from fabricctl.drivers.host import etc, memlock, mtu
from fabricctl.drivers.host.configuration import Configuration, group_for, stored
from fabricctl.drivers.host.hardware import LIMITS
from fabricctl.drivers.host.layout import Attachment, Binding, Group, Layout
from fabricctl.drivers.nic.base import Step
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Run
from fabricctl.model.settings import DEVICE, Change, Edit, Impact, Value, Wanted, show, worst

FrozenWanted = tuple[tuple[str, tuple[tuple[str, Value], ...]], ...]
MTUS = range(68, 65536)


class Outcome(NamedTuple):
    edits: tuple[Edit, ...]
    after: Configuration
    conflicts: tuple[Conflict, ...]


def freeze(wanted: Wanted) -> FrozenWanted:
    return tuple([(port, tuple(settings.items())) for port, settings in wanted.items()])


def by_binding(
    layout: Layout, wanted: Wanted
) -> tuple[dict[Binding, dict[str, Value]], list[Conflict]]:
    """What is wanted of each object, and where NICs that share one disagree."""
    parts: dict[Binding, dict[str, Value]] = {}
    first_to_ask: dict[tuple[Binding, str], str] = {}
    conflicts = []
    for name, nic in layout.nics.items():
        for setting, value in wanted.get(name, {}).items():
            for binding in group_for(nic, setting):
                other = first_to_ask.setdefault((binding, setting), name)
                if (theirs := parts.setdefault(binding, {}).setdefault(setting, value)) != value:
                    reason = f"it is one setting with that of {other}, which wants {show(theirs)}"
                    conflicts.append(Conflict(name, setting, reason, "Give both the same value."))
    return parts, conflicts


@lru_cache(maxsize=1024)
def plan(before: Configuration, frozen: FrozenWanted) -> Outcome:
    wanted = {port: dict(settings) for port, settings in frozen}
    planner = _Planner(before)
    planner.set_controls(wanted)
    planner.set_mtus(wanted)
    if "memlock" in wanted.get(DEVICE, ()):
        planner.set_memlock(wanted[DEVICE]["memlock"])
    return Outcome(tuple(planner.edits), planner.now, tuple(dict.fromkeys(planner.conflicts)))


class _Planner:
    def __init__(self, before: Configuration) -> None:
        self.now = before
        self.nics = before.layout.nics
        self.edits: list[Edit] = []
        self.conflicts: list[Conflict] = []

    def set_controls(self, wanted: Wanted) -> None:
        parts, conflicts = by_binding(self.now.layout, wanted)
        self.conflicts += conflicts
        for name, nic in self.nics.items():
            for group in nic.groups if name in wanted else ():
                try:
                    steps = [(b, s) for b in group for s in self._steps(b, parts.pop(b, {}))]
                except CannotSet as refusal:
                    self.conflicts.append(refusal.on(name))
                    continue
                # A bond's setting has its value only once every member has it.
                for together in [steps] if len(group) > 1 and steps else ([s] for s in steps):
                    self._take(together)

    def set_mtus(self, wanted: Wanted) -> None:
        sizes = {name: wanted[name]["mtu"] for name in self.nics if "mtu" in wanted.get(name, ())}
        # Uppers first, as the kernel would lower them with what they rest on.
        for name in sorted(sizes, key=lambda name: -len(self.nics[name].stack)):
            nic = self.nics[name]
            try:
                size = require_within("mtu", sizes[name], MTUS)
                resizing = mtu.resize(self.now.layout.hardware, nic, self.now.mtus, size)
            except CannotSet as refusal:
                self.conflicts.append(refusal.on(name))
                continue
            if resizing.commands:
                after = replace(self.now, mtus=resizing.after)
                changes = _mtu_changes(self.nics, self.now.mtus, after.mtus)
                # Drivers reopen their queues. What else an unknown one does cannot be told.
                impact = Impact.DROPS_PACKETS if nic.adapter else Impact.BOUNCES_LINK
                self._add(after, tuple(changes), resizing.commands, resizing.undo, impact)

    def set_memlock(self, value: Value) -> None:
        old = self.now.memlock
        if (was := stored(old.reading)) is None or was == value:
            return
        try:
            new = memlock.changed(old, value)
        except CannotSet as refusal:
            self.conflicts.append(refusal.on(DEVICE))
            return
        files = {} if old.ours is None else {memlock.FILE: old.ours}
        commands, undo = etc.rewrite(files, {memlock.FILE: new.ours or ""}, self.now.existing)
        after = replace(self.now, memlock=new, made=self.now.made | {LIMITS})
        self._add(after, (Change(DEVICE, "memlock", was, value),), commands, undo, Impact.NONE)

    def _steps(self, binding: Binding, wanted: Mapping[str, Value]) -> list[Step]:
        if not wanted:
            return []
        found = self.now.found[binding]
        if all(stored(found.settings.get(name)) == value for name, value in wanted.items()):
            return []
        return list(binding.control.steps(binding.target, found, wanted))

    def _take(self, steps: Sequence[tuple[Binding, Step]]) -> None:
        moved = {binding: step.after for binding, step in steps}
        after = replace(self.now, found={**self.now.found, **moved})
        changes = tuple(
            change
            for name, nic in self.nics.items()
            for group in nic.groups
            if not moved.keys().isdisjoint(group)
            for change in self._changes(name, group, after)
        )
        commands = [command for _, step in steps for command in step.commands]
        undo = [command for _, step in reversed(steps) for command in step.undo]
        self._add(after, changes, commands, undo, worst(step.impact for _, step in steps))

    def _changes(self, port: str, group: Group, after: Configuration) -> Iterator[Change]:
        before = self.now.group_settings(group)
        for setting, reading in after.group_settings(group).items():
            old, new = stored(before.get(setting)), stored(reading)
            if old is not None and new is not None and old != new:
                yield Change(port, setting, old, new)

    def _add(
        self,
        after: Configuration,
        changes: tuple[Change, ...],
        commands: Sequence[Run],
        undo: Sequence[Run],
        impact: Impact,
    ) -> None:
        self.edits.append(Edit(changes, tuple(commands), tuple(undo), impact))
        self.now = after


def _mtu_changes(nics: Mapping[str, Attachment], old: mtu.Mtus, new: mtu.Mtus) -> Iterator[Change]:
    for name, nic in nics.items():
        if nic.is_ethernet and nic.top:
            was, becomes = stored(mtu.reading(nic, old)), stored(mtu.reading(nic, new))
            if was is not None and becomes is not None and was != becomes:
                yield Change(name, "mtu", was, becomes)
