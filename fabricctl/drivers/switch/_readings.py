"""Bookkeeping of readings that every switch driver needs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from fabricctl.drivers.base import CannotSet, Conflict, Driver, Rejected
from fabricctl.model.settings import DEVICE, Change, Known, Reading, Unknown, Value, Wanted
from fabricctl.model.state import DeviceState

Readings: TypeAlias = dict[str, Reading]
Values: TypeAlias = Mapping[str, Value]

PRIORITIES = range(8)
DSCPS = range(64)


def integer(value: object) -> int | None:
    """A whole number that a device or a profile gave, perhaps as text."""
    try:
        return int(value) if isinstance(value, int | str) else None
    except ValueError:
        return None


def number(value: Value) -> int:
    """A wanted value that the vocabulary defines as a number."""
    assert isinstance(value, int), value
    return value


def numbers(value: Value) -> tuple[int, ...]:
    assert isinstance(value, tuple), value
    return tuple(map(int, value))


def check_range(system: str, setting: str, value: int, low: int, high: int) -> None:
    if not low <= value <= high:
        reason = f"{system} takes {low} to {high}, not {value}"
        raise CannotSet(setting, reason, "Choose a value in that range.")


def known_number(text: object, what: str) -> Reading:
    value = integer(text)
    return Unknown(f"{what} is {text!r}, not a number") if value is None else Known(value)


def moved(port: str, before: Mapping[str, Reading], after: Mapping[str, Reading]) -> list[Change]:
    """What an edit changed, found by reading the port before and after it."""
    return [
        Change(port, setting, old.value, new.value)
        for setting, new in after.items()
        if isinstance(old := before.get(setting), Known)
        and isinstance(new, Known)
        and old.value != new.value
    ]


def restated(state: DeviceState, readings: Mapping[str, Readings], native: object) -> DeviceState:
    """A copy of `state` with these readings laid over its own."""
    ports = dict(state.ports)
    for name, settings in readings.items():
        ports[name] = replace(ports[name], settings=ports[name].settings | settings)
    return replace(state, ports=ports, native=native)


def writable(driver: Driver[Any], state: DeviceState, wanted: Wanted) -> tuple[Wanted, list[str]]:
    """For `render`: `wanted` as `propose` takes it, and a line for each setting left out."""
    kept: dict[str, dict[str, Value]] = {}
    left_out: dict[str, str] = {}
    for port, settings in wanted.items():
        if port not in state.ports:
            raise Rejected(f"the saved configuration has no port {port}")
        for setting, value in settings.items():
            reading = state.reading(port, setting)
            if isinstance(reading, Known):
                kept.setdefault(port, {})[setting] = driver.effective(state, port, setting, value)
            elif isinstance(reading, Unknown):
                raise Rejected(f"{_naming(port, setting)}: {reading.reason}")
            else:
                left_out[setting] = f"{setting} is left out: {reading.reason}"
    return kept, list(left_out.values())


def refuse_conflicts(conflicts: Iterable[Conflict]) -> None:
    for first in conflicts:
        raise Rejected(f"{_naming(first.port, first.setting)}: {first.reason}. {first.fix}")


def _naming(port: str, setting: str) -> str:
    return setting if port == DEVICE else f"{port} {setting}"
