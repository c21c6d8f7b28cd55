"""Wanted settings into `nv set` and `nv unset` commands, one edit for each port and feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from fabricctl.drivers.base import CannotSet, Conflict, Proposal
from fabricctl.drivers.switch._readings import (
    Readings,
    Values,
    check_range,
    moved,
    number,
    restated,
)
from fabricctl.drivers.switch.cumulus import settings
from fabricctl.drivers.switch.cumulus.settings import (
    Native,
)
from fabricctl.drivers.switch.cumulus.tree import (
    Tree,
)
from fabricctl.drivers.switch.cumulus.writer import Writer
from fabricctl.model.settings import DEVICE, Edit, Impact, Known, Value, Wanted
from fabricctl.model.state import DeviceState

_RANGES = {
    "mtu": (552, 9216),
    "metres": (0, 100_000),
    "probability": (0, 100),
    "detect_ms": (100, 5_000_000),
}
_MOST_POLLS = 1000


def effective(state: DeviceState, port: str, setting: str, wanted: Value) -> Value:
    native, reading = state.native, state.reading(port, setting)
    if not (isinstance(native, Native) and isinstance(reading, Known) and isinstance(wanted, int)):
        return wanted
    if setting == "cable.metres":
        # Headroom for a longer cable is safe, and resizing it is not.
        return max(wanted, number(reading.value))
    if setting == "watchdog.detect_ms":
        interval = settings.watchdog_timing(native.tree)[0]
        return interval * min(max(1, round(wanted / interval)), _MOST_POLLS)
    return wanted


def propose(state: DeviceState, wanted: Wanted) -> Proposal:
    assert isinstance(state.native, Native)
    writer = Writer(state.native, wanted)
    config, features = writer.config, _features(state.native)
    edits: list[Edit] = []
    conflicts: list[Conflict] = []
    readings: dict[str, Readings] = {}
    for port, values in wanted.items():
        for feature in features:
            own = {s: each for s, each in values.items() if s.startswith(feature.settings)}
            wrong = [s for s, each in own.items() if state.reading(port, s) != Known(each)]
            if not wrong:
                continue
            before = config.tree
            try:
                _check(before, port, own, wrong[0])
                feature.write(writer, port, own)
            except CannotSet as refusal:
                conflicts.append(refusal.on(port))
                config.discard()
                continue
            changes = []
            for name in state.cabled_ports() if feature.every_port else [port]:
                if feature.every_port and not isinstance(state.reading(name, wrong[0]), Known):
                    continue
                after = feature.read(config.tree, name)
                readings.setdefault(name, {}).update(after)
                changes += moved(name, feature.read(before, name), after)
            commands, undo = config.take()
            if commands:
                only_watchdog = {change.setting for change in changes} == {"watchdog.enabled"}
                impact = Impact.NONE if only_watchdog else feature.impact
                edits.append(Edit(tuple(changes), commands, undo, impact))
    native = replace(state.native, tree=config.tree)
    return Proposal(tuple(edits), restated(state, readings, native), tuple(conflicts))


def _check(tree: Tree, port: str, values: Values, first: str) -> None:
    if port != DEVICE and not settings.is_managed(tree, port):
        raise CannotSet(
            first,
            "NVUE does not manage this port, and would replace whatever does",
            f"Configure it with NVUE first (`nv set interface {port}`).",
        )
    for setting, each in values.items():
        limits = _RANGES.get(setting.rpartition(".")[2])
        if limits and isinstance(each, int):
            check_range("NVUE", setting, each, *limits)


@dataclass(frozen=True, slots=True)
class _Feature:
    settings: tuple[str, ...]
    read: Callable[[Tree, str], Readings]
    write: Callable[[Writer, str, Values], None]
    # NVUE reloads switchd, which loses packets only where it resizes buffers or moves flows.
    impact: Impact = Impact.NONE
    every_port: bool = False


def _features(native: Native) -> tuple[_Feature, ...]:
    def read_adaptive(tree: Tree, _: str) -> Readings:
        return settings.read_adaptive(tree, native.gbps)

    return (
        _Feature(("mtu",), settings.read_mtu, Writer.mtu, Impact.DROPS_PACKETS),
        _Feature(("queue.",), settings.read_scheduling, Writer.scheduling),
        _Feature(("ecn.",), settings.read_ecn, Writer.ecn),
        _Feature(
            ("pfc.", "pause", "cable.", "watchdog.enabled"),
            settings.read_flow_control,
            Writer.flow_control,
            Impact.DROPS_PACKETS,
        ),
        _Feature(
            ("watchdog.detect",),
            settings.read_watchdog_timing,
            Writer.watchdog_timing,
            every_port=True,
        ),
        _Feature(("trust", "dscp."), settings.read_classification, Writer.classification),
        _Feature(("ecmp.",), settings.read_hash, Writer.hash, Impact.DROPS_PACKETS),
        _Feature(("adaptive_routing",), read_adaptive, Writer.adaptive, Impact.DROPS_PACKETS),
    )
