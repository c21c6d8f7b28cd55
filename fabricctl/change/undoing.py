"""Works out, from the live state, how much of a step can be taken back."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from fabricctl.change.guards import unreadable
from fabricctl.change.plan import Phase, Step, component, stored
from fabricctl.drivers.registry import driver_for
from fabricctl.model.findings import Finding, Severity
from fabricctl.model.inventory import Device
from fabricctl.model.requests import Command
from fabricctl.model.settings import Change, Edit, Value, Wanted, show
from fabricctl.model.state import DeviceState

Key = tuple[str, str]


@dataclass
class Reversal:
    # The step that takes it back. It has no edits where nothing can be undone.
    step: Step
    # Values that someone has changed since: `old` is what the run wrote, and `new` is theirs.
    foreign: dict[Key, Change] = field(default_factory=dict)
    # Values that are still the run's, but whose undo would also overwrite a foreign one.
    stranded: dict[Key, Change] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)


def reverse(step: Step, state: DeviceState, *, just_sent: bool = False) -> Reversal:
    """By the step's own undo commands, which restore the configuration exactly.

    With `just_sent` no one else has had the time, so even an odd value is the step's doing.
    """
    ours: dict[Key, list[Value]] = defaultdict(list)
    for change in step.changes:
        ours[change.port, change.setting] += (change.old, change.new)
    found, now = Reversal(step), {}
    for change in step.changes:
        key = change.port, change.setting
        if (value := stored(state, *key)) is None:
            name = f"{component(step.device, change.port)} {change.setting}"
            found.unknown.append(f"{name} {unreadable(state, change)}")
            continue
        now[key] = value
        if value not in ours[key] and not just_sent:
            found.foreign[key] = Change(*key, change.new, value)
    edits = []
    for edit in reversed(step.edits):
        changes = {key: c for c in edit.changes if (key := (c.port, c.setting)) in now}
        back = {key: Change(*key, now[key], change.old) for key, change in changes.items()}
        if not changes.keys().isdisjoint(found.foreign):
            moved = {key: c for key, c in back.items() if c.old != c.new}
            found.stranded |= {key: c for key, c in moved.items() if key not in found.foreign}
        elif any(now[k] == c.new != c.old or now[k] not in ours[k] for k, c in changes.items()):
            edits.append(Edit(tuple(back.values()), edit.undo, edit.commands, edit.impact))
            now |= {key: change.old for key, change in changes.items()}
    found.step = replace(step, edits=tuple(edits))
    return found


def reverse_by_value(step: Step, device: Device, state: DeviceState) -> Reversal:
    """By new commands for the old values, around those that someone has changed since.

    The values come back, but an object that the run made may stay, as something now rests on it.
    """
    found = reverse(step, state)
    found.stranded = {
        key: Change(*key, change.new, change.old)
        for change in step.net
        if stored(state, *(key := (change.port, change.setting))) == change.new != change.old
    }
    found.step = replace(step, edits=())
    wanted: dict[str, dict[str, Value]] = defaultdict(dict)
    for (port, setting), change in found.stranded.items():
        wanted[port][setting] = change.new
    if not wanted or found.unknown:
        return found
    proposal = driver_for(device).propose(device, state, dict(wanted))
    way_back = replace(step, edits=proposal.edits)
    stays_within = all(
        (key := (change.port, change.setting)) in found.stranded
        and change.new == found.stranded[key].new
        for change in way_back.net
    )
    if stays_within and (step.disruptive or not way_back.disruptive):
        found.step = way_back
        for change in way_back.changes:
            found.stranded.pop((change.port, change.setting), None)
    return found


def seemingly_run(step: Step, state: DeviceState) -> Iterator[Command]:
    """Each edit's commands or its undo, where the values are as those would leave them."""
    for edit in step.edits:
        values = [stored(state, change.port, change.setting) for change in edit.changes]
        if values == [change.old for change in edit.changes]:
            yield from edit.undo
        elif values == [change.new for change in edit.changes]:
            yield from edit.commands


def booted_values(step: Step, device: Device, state: DeviceState, goals: Wanted) -> Wanted:
    """Before a step replaces the boot files: what they set, and the run has not moved."""
    found: dict[str, dict[str, Value]] = defaultdict(dict)
    for port, setting in driver_for(device).persisted(state) if step.phase is Phase.PERSIST else ():
        value = stored(state, port, setting)
        if value is not None and setting not in goals.get(port, ()):
            found[port][setting] = value
    return dict(found)


def lapsed(booted: Wanted, device: Device, state: DeviceState) -> tuple[Edit, ...]:
    """Edits that bring back what a reboot has lost, as only the old boot files set it.

    The map of the old DSCP is one: no step changed it, and the old marking needs it.
    """
    driver = driver_for(device)
    still_set = set(driver.persisted(state))
    lost: dict[str, dict[str, Value]] = defaultdict(dict)
    for port, values in booted.items():
        for setting, value in values.items():
            key = port, setting
            if key not in still_set and stored(state, *key) not in (None, value):
                lost[port][setting] = value
    return driver.propose(device, state, dict(lost)).edits if lost else ()


def left_alone(
    device: str, foreign: Iterable[Change], stranded: Iterable[Change]
) -> Iterator[Finding]:
    for change in foreign:
        yield Finding(
            "changed-since",
            Severity.WARNING,
            component(device, change.port),
            f"{change.setting} is {show(change.new)}, and the run wrote {show(change.old)}: "
            "someone has changed it since, so it was left alone",
        )
    for change in stranded:
        yield Finding(
            "not-restored",
            Severity.ERROR,
            component(device, change.port),
            f"{change.setting} is still {show(change.old)}: it cannot go back to "
            f"{show(change.new)} without overwriting what someone has changed since",
            fix="Set it by hand.",
        )
