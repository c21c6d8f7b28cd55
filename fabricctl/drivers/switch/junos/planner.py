"""Wanted settings into edits, one for each port and feature."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

from fabricctl.drivers.base import Conflict, Proposal
from fabricctl.drivers.switch._readings import PRIORITIES, Readings, Values, moved, number, restated
from fabricctl.drivers.switch.junos import forwarding, objects, pausing, scheduling, settings
from fabricctl.drivers.switch.junos.candidate import COS, Candidate, Config, Obstacle
from fabricctl.drivers.switch.junos.classes import Unclear
from fabricctl.drivers.switch.junos.settings import PFC_PROFILE, PortView
from fabricctl.drivers.switch.junos.statements import merged
from fabricctl.model.settings import DEVICE, Edit, Impact, Known, Value, Wanted, show, worst
from fabricctl.model.state import DeviceState


@dataclass(frozen=True, slots=True)
class _Feature:
    settings: tuple[str, ...]
    write: Callable[[Candidate, str, Values], None]
    impact: Impact = Impact.NONE


_FEATURES = (
    _Feature(("mtu",), forwarding.mtu, Impact.BOUNCES_LINK),
    _Feature(("trust", "dscp."), forwarding.classification),
    _Feature(("queue.", "ecn."), scheduling.queues),
    _Feature(("pfc.", "cable.", "watchdog."), pausing.flow_control, Impact.DROPS_PACKETS),
    # Flows move to other paths, and packets in flight are overtaken.
    _Feature(("ecmp.",), forwarding.hash_fields, Impact.DROPS_PACKETS),
    _Feature(("adaptive_routing",), forwarding.adaptive_routing, Impact.DROPS_PACKETS),
)


def effective(state: DeviceState, port: str, setting: str, value: Value) -> Value:
    config, reading = state.native, state.reading(port, setting)
    if not (isinstance(config, Config) and isinstance(reading, Known) and isinstance(value, int)):
        return value
    if reading.value == value:
        return value
    if setting == "cable.metres":
        return max(value, number(reading.value))
    if setting == "mtu":
        return min(value, objects.MAX_MTU - PortView(config, port).overhead)
    if setting == "watchdog.detect_ms":
        poll = pausing.poll_ms(PortView(config, port).pfc_profile)
        return ceil(value / poll) * poll
    if setting.startswith("queue."):
        # A strict queue may reserve a rate, and the shares are of what that leaves.
        schedulers = map(PortView(config, port).scheduler, PRIORITIES)
        reserved = sum(settings.share(each) for each in schedulers if settings.is_strict(each))
        return value * (100 - reserved) // 100
    return value


def propose(state: DeviceState, wanted: Wanted) -> Proposal:
    assert isinstance(state.native, Config)
    planner = _Planner(state, Candidate(state.native))
    edits, conflicts = [], []
    for port, values in wanted.items():
        for feature in _FEATURES:
            own = {s: value for s, value in values.items() if s.startswith(feature.settings)}
            if not (wrong := _wrong(planner.readings[port], own)):
                continue
            try:
                edits.append(planner.edit(port, feature, own))
            except (Obstacle, Unclear) as obstacle:
                reason, fix, *_ = (*obstacle.args, "Set it by hand.")
                conflicts.append(Conflict(port, wrong[0], reason, fix))
                planner.config.discard()
    config = planner.config
    after = restated(state, planner.readings, Config(config.own, config.inherited, config.inactive))
    return Proposal(tuple(edits), after, tuple(conflicts), has_quoting=True)


def _wrong(readings: Readings, values: Values) -> list[str]:
    return [setting for setting, value in values.items() if readings.get(setting) != Known(value)]


class _Planner:
    def __init__(self, state: DeviceState, config: Candidate) -> None:
        self.config = config
        self.readings = {name: port.settings for name, port in state.ports.items()}
        self._holders = {name: settings.lag_of(config, name) or name for name in state.ports}
        self._members = defaultdict(list)
        for name, holder in self._holders.items():
            self._members[holder].append(name)

    def edit(self, port: str, feature: _Feature, values: Values) -> Edit:
        config = self.config
        classes, in_use = merged(config.at(COS, "forwarding-classes")), objects.in_use(config)
        feature.write(config, port, values)
        objects.remove_orphans(config, in_use)
        # Forwarding classes belong to the whole switch.
        everywhere = config.at(COS, "forwarding-classes") != classes
        ports = self._holders if everywhere else self._members[self._holders[port]]
        after = {name: self._read(name) for name in ports}
        for setting in _wrong(after[port], values):
            raise Obstacle(
                f"a group, a wildcard or a shared queue keeps {setting} from becoming "
                f"{show(values[setting])}",
                "See `show configuration | display inheritance`, and set it there.",
            )
        changes = [c for name in after for c in moved(name, self.readings[name], after[name])]
        self.readings |= after
        commands, undo = config.take()
        # Junos blocks a port while its PFC changes, and moves buffers with a class's queue.
        blocks = any(
            PFC_PROFILE in each.line or "forwarding-classes" in each.line for each in commands
        )
        impact = worst((feature.impact, Impact.DROPS_PACKETS if blocks else Impact.NONE))
        return Edit(tuple(changes), commands, undo, impact)

    def _read(self, port: str) -> Readings:
        if port == DEVICE:
            return settings.read_device(self.config)
        return settings.read_port(self.config, port)
