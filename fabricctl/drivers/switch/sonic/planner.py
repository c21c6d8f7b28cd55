"""Wanted settings into edits of CONFIG_DB, one for each port and feature."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from fabricctl.drivers.base import CannotSet, Conflict, Proposal
from fabricctl.drivers.switch._readings import (
    Readings,
    Values,
    check_range,
    integer,
    moved,
    number,
    restated,
)
from fabricctl.drivers.switch.sonic import buffers, settings
from fabricctl.drivers.switch.sonic.database import ConfigDb
from fabricctl.drivers.switch.sonic.settings import Native
from fabricctl.drivers.switch.sonic.writer import Writer
from fabricctl.model.settings import Edit, Impact, Known, Reading, Value, Wanted
from fabricctl.model.state import DeviceState

# A port, its wanted values, and the settings among them that are wrong.
_Job = tuple[str, tuple[tuple[str, Value], ...], tuple[str, ...]]

_RANGES = {
    "mtu": (68, 9216),
    "detect_ms": (100, 5000),
    "recover_ms": (100, 60000),
    "probability": (0, 100),
}


def effective(state: DeviceState, port: str, setting: str, value: Value) -> Value:
    native, reading = state.native, state.reading(port, setting)
    if not (isinstance(native, Native) and isinstance(reading, Known) and isinstance(value, int)):
        return value
    if setting == "cable.metres":
        return buffers.usable_length(native, port, number(reading.value), value)
    if setting == "headroom.bytes":
        return max(value, number(reading.value))
    if setting in settings.WATCHDOG_FIELDS and value:
        poll = native.tables.get("PFC_WD", {}).get("GLOBAL", {}).get("POLL_INTERVAL")
        return max(value, integer(poll) or 100)
    if setting.startswith("queue.") and value == 0 and reading.value != 0:
        return 1  # The least weight that a scheduler takes.
    return value


def propose(state: DeviceState, wanted: Wanted, *, everything: bool = False) -> Proposal:
    """With `everything`, values that only match a default are written too."""
    assert isinstance(state.native, Native)
    jobs = tuple(
        (
            port,
            tuple(values.items()),
            tuple(s for s, v in values.items() if everything or not _is(state.reading(port, s), v)),
        )
        for port, values in wanted.items()
    )
    edits, readings, native, conflicts = _work_out(state.native, jobs)
    return Proposal(edits, restated(state, readings, native), conflicts)


def _is(reading: Reading, value: Value) -> bool:
    return isinstance(reading, Known) and reading.value == value


@lru_cache(maxsize=256)
def _work_out(
    native: Native, jobs: tuple[_Job, ...]
) -> tuple[tuple[Edit, ...], Mapping[str, Readings], Native, tuple[Conflict, ...]]:
    writer = Writer(native)
    edits: list[Edit] = []
    conflicts: list[Conflict] = []
    readings: dict[str, Readings] = {}
    for port, values, wrong in jobs:
        for feature in _FEATURES:
            if not any(setting.startswith(feature.settings) for setting in wrong):
                continue
            own = {s: value for s, value in values if s.startswith(feature.settings)}
            before = feature.read(writer.db, port)
            try:
                _check_ranges(own)
                feature.write(writer, port, own)
            except CannotSet as refusal:
                conflicts.append(refusal.on(port))
                writer.discard()
                continue
            after = feature.read(writer.db, port)
            readings.setdefault(port, {}).update(after)
            commands, undo = writer.db.take()
            if commands:
                edits.append(
                    Edit(tuple(moved(port, before, after)), commands, undo, feature.impact)
                )
        if "headroom.bytes" in wrong and "cable.metres" not in wrong:
            reason = "SONiC derives headroom from the cable length"
            conflicts.append(Conflict(port, "headroom.bytes", reason, "Raise the link's `metres`."))
    return tuple(edits), readings, replace(native, tables=writer.db.tables), tuple(conflicts)


def _check_ranges(values: Values) -> None:
    """A direct write has no validation but ours."""
    for setting, value in values.items():
        limits = (0, 100) if setting.startswith("queue.") else _RANGES.get(setting.split(".")[-1])
        if limits and isinstance(value, int):
            check_range("SONiC", setting, value, *limits)


@dataclass(frozen=True, slots=True)
class _Feature:
    settings: tuple[str, ...]
    read: Callable[[ConfigDb, str], Readings]
    write: Callable[[Writer, str, Values], None]
    # No direct write takes a port down. Those that resize its buffers can lose what is in them.
    impact: Impact = Impact.NONE


_FEATURES = (
    _Feature(("mtu",), settings.read_mtu, Writer.mtu, Impact.DROPS_PACKETS),
    _Feature(("cable.",), settings.read_cable, Writer.cable, Impact.DROPS_PACKETS),
    _Feature(("queue.",), settings.read_scheduling, Writer.scheduling),
    _Feature(("ecn.",), settings.read_ecn, Writer.ecn),
    _Feature(("pfc.",), settings.read_flow_control, Writer.pfc, Impact.DROPS_PACKETS),
    _Feature(("watchdog.",), settings.read_flow_control, Writer.watchdog),
    _Feature(("trust", "dscp."), settings.read_classification, Writer.classification),
    # Flows move to other paths, and packets in flight are overtaken.
    _Feature(("ecmp.",), settings.read_hash, Writer.hash, Impact.DROPS_PACKETS),
)
