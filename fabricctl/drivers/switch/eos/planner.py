"""Wanted settings into edits: the switch-wide ones first, then each port's."""

from collections.abc import Iterator
from contextlib import contextmanager

from fabricctl.drivers.base import CannotSet, Conflict, Proposal
from fabricctl.drivers.switch._readings import Readings, Values, moved, number, restated
from fabricctl.drivers.switch.eos import settings, syntax
from fabricctl.drivers.switch.eos.config import Config
from fabricctl.drivers.switch.eos.features import FEATURES, Needs, former_shares, require_range
from fabricctl.drivers.switch.eos.profiles import rebind
from fabricctl.drivers.switch.eos.switchwide import SWITCH_WIDE, Move, move, with_line
from fabricctl.drivers.switch.eos.syntax import PORT, Marking
from fabricctl.model.settings import DEVICE, Edit, Impact, Known, Value, Wanted, show
from fabricctl.model.state import DeviceState

_TIMES = ("watchdog.detect_ms", "watchdog.recover_ms")


def effective(state: DeviceState, port: str, setting: str, value: Value) -> Value:
    config, reading = state.native, state.reading(port, setting)
    if not (isinstance(config, Config) and isinstance(reading, Known) and isinstance(value, int)):
        return value
    if setting == "headroom.bytes" or (setting == "mtu" and not settings.mtu_source(config, port)):
        return max(value, number(reading.value))
    if setting in _TIMES:
        return -(-value // 10) * 10
    if setting.startswith("ecn.") and setting.endswith("_bytes"):
        queue = config.queue(int(setting.split(".")[1]))
        if marking := Marking.of(config.lines(port).get((queue, syntax.ECN), "")):
            threshold = marking.low if setting.endswith("min_bytes") else marking.high
            # No source says how many bytes EOS counts in a kbyte, so either is accepted.
            if value == syntax.in_bytes(threshold, 1024):
                return reading.value
    return value


def propose(state: DeviceState, wanted: Wanted, *, everything: bool = False) -> Proposal:
    """With `everything`, values that only match a default are written too."""
    planner = _Planner(state, everything)
    for port, values in wanted.items():
        planner.policy(port, _part(values, "dscp."))
    for start in SWITCH_WIDE:
        planner.switch_wide(start, wanted)
    for port, values in wanted.items():
        if port != DEVICE:
            planner.interface(port, values)
            planner.qos(port, values)
    after = restated(state, planner.readings, planner.config)
    return Proposal(tuple(planner.edits), after, tuple(planner.conflicts))


class _Planner:
    def __init__(self, state: DeviceState, everything: bool) -> None:
        assert isinstance(state.native, Config)
        self.config = state.native
        self.everything = everything
        self.edits: list[Edit] = []
        self.conflicts: list[Conflict] = []
        self.readings: dict[str, Readings] = {
            name: port.settings
            for name, port in state.ports.items()
            if name == DEVICE or PORT.fullmatch(name)
        }

    def policy(self, port: str, values: Values) -> None:
        """Take an input policy off the port if it is wrong, and holds nothing but our DSCPs."""
        config, name = self.config, settings.policy_of(self.config, port)
        line, dscps = f"service-policy type qos input {name}", {int(s[5:]): s for s in values}
        if (
            name
            and line in config.interface(port)
            and settings.only_classifies(config, name, dscps)
        ):
            given = {s: settings.by_policy(config, name, dscp) for dscp, s in dscps.items()}
            if any(given[s] not in (None, Known(value)) for s, value in values.items()):
                after = config.having((f"interface {port}", line), None)
                self._record(move(config, after), [port], Impact.NONE)

    def switch_wide(self, start: str, wanted: Wanted) -> None:
        asking = {port: own for port, values in wanted.items() if (own := _part(values, start))}
        wrong = {port: self._wrong(port, values) for port, values in asking.items()}
        if not any(wrong.values()):
            return
        chosen: dict[str, Value] = {}
        for port, values in asking.items():
            for setting, value in values.items():
                with self._refusals(port):
                    # A DSCP needs no other's line, and a watchdog's times go with its action.
                    if start != "dscp." or any(setting in each for each in wrong.values()):
                        self._choose(chosen, port, setting, value)
        write, impact = SWITCH_WIDE[start]
        with self._refusals(next(port for port in wrong if wrong[port])):
            self._record(write(self.config, chosen), list(self.readings), impact)

    def _choose(self, chosen: dict[str, Value], port: str, setting: str, value: Value) -> None:
        policy = setting.startswith("dscp.") and settings.policy_of(self.config, port)
        if policy and (given := settings.by_policy(self.config, policy, int(setting[5:]))):
            if given != Known(value):
                reason = f"policy-map {policy} gives it another traffic class"
                raise CannotSet(setting, reason, "Change that policy, or take it off the port.")
        elif setting in ("headroom.bytes", "watchdog.enabled"):
            chosen[setting] = max(number(value), number(chosen.get(setting, value)))
        elif chosen.setdefault(setting, value) != value:
            reason = (
                f"it is one value for the switch, and another port wants {show(chosen[setting])}"
            )
            raise CannotSet(setting, reason, "Give all of the switch's ports the same value.")

    def interface(self, port: str, values: Values) -> None:
        header, wrong = f"interface {port}", self._wrong(port, values)
        lines = self.config.interface(port)
        if "mtu" in wrong:
            with self._refusals(port):
                mtu = require_range("mtu", values["mtu"], 68, settings.LARGEST_MTU)
                source = settings.mtu_source(self.config, port)
                if source is None:
                    reason = "a switched port always forwards the largest frames that it can"
                    raise CannotSet("mtu", reason, "Ask for a smaller MTU.")
                if source != port:
                    fix = f"Set it there: `interface {source}`, then `mtu {mtu}`."
                    raise CannotSet("mtu", f"the port takes its MTU from {source}", fix)
                lines = with_line(lines, "mtu", f"mtu {mtu}")
        if "pause" in wrong:
            for words in "flowcontrol send", "flowcontrol receive":
                lines = with_line(lines, words, f"{words} on" if values["pause"] else None)
        step = move(self.config, self.config.having((header,), lines))
        self._record(step, [port], Impact.DROPS_PACKETS)

    def qos(self, port: str, values: Values) -> None:
        config, lines, wrong = self.config, self.config.lines(port), self._wrong(port, values)
        needs: Needs = {}
        for start, feature in FEATURES.items():
            own = _part(values, start)
            # Switch-wide lines may have just mended it, and the profile should still say so.
            starts_pausing = start == "watchdog." and "pfc.priorities" in wrong
            if _part(wrong, start) or (starts_pausing and own.get("watchdog.enabled")):
                with self._refusals(port):
                    freed = former_shares(config, port, own) if start == "queue." else {}
                    others = {key: line for key, line in lines.items() if key not in freed}
                    its_needs = freed | feature(config, others, own)
                    self._require(port, own, needs | its_needs)
                    needs |= its_needs
        if needs:
            step = rebind(config, port, needs)
            before = self.readings[port]["pfc.priorities"]
            pauses = settings.of_port(step.after, port)["pfc.priorities"] != before
            self._record(step, [port], Impact.DROPS_PACKETS if pauses else Impact.NONE)

    def _require(self, port: str, values: Values, needs: Needs) -> None:
        """Try the lines out, since a LAG or a shared queue may keep them from taking effect."""
        after = settings.of_port(rebind(self.config, port, needs).after, port)
        for setting, value in values.items():
            # A switch-wide time has had its own conflict.
            if after[setting] == Known(value) or setting in _TIMES:
                continue
            if lag := self.config.lag(port):
                raise CannotSet(setting, f"the port takes it from {lag}", f"Set it on {lag}.")
            reason = "its queue also serves a priority that needs another value, or it is off"
            raise CannotSet(setting, reason, "Check `qos map traffic-class` and the profile.")

    def _wrong(self, port: str, values: Values) -> dict[str, Value]:
        readings = self.readings[port]
        return {s: v for s, v in values.items() if self.everything or readings[s] != Known(v)}

    def _record(self, step: Move, ports: list[str], impact: Impact) -> None:
        if not step.commands:
            return
        self.config, changes = step.after, []
        for port in ports:
            after = (
                settings.of_switch(self.config)
                if port == DEVICE
                else settings.of_port(self.config, port)
            )
            changes += moved(port, self.readings[port], after)
            self.readings[port] = after
        commands, undo = tuple(syntax.typed(step.commands)), tuple(syntax.typed(step.undo))
        self.edits.append(Edit(tuple(changes), commands, undo, impact))

    @contextmanager
    def _refusals(self, port: str) -> Iterator[None]:
        try:
            yield
        except CannotSet as refusal:
            self.conflicts.append(refusal.on(port))


def _part(values: Values, start: str) -> dict[str, Value]:
    return {setting: value for setting, value in values.items() if setting.startswith(start)}
