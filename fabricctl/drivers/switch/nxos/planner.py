"""Turns wanted settings into edits. Each is the difference between two configurations."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from fabricctl.drivers.base import CannotSet, Conflict, Proposal
from fabricctl.drivers.switch._indented import Block, at, find
from fabricctl.drivers.switch._readings import Readings, moved, number, numbers, restated
from fabricctl.drivers.switch.nxos import policies, settings
from fabricctl.drivers.switch.nxos.balancing import balancing, hash_fields
from fabricctl.drivers.switch.nxos.config import (
    ATTACH,
    DEFAULT_MTU,
    DEFAULTS,
    OURS,
    SYSTEM,
    WATCHDOG,
    Kind,
    Native,
    attachment,
    commands,
    home,
    in_force,
    name_in,
    policy_header,
)
from fabricctl.drivers.switch.nxos.policies import without
from fabricctl.drivers.switch.nxos.settings import KBYTE, PFC_MODE
from fabricctl.drivers.switch.nxos.syntax import PLAIN
from fabricctl.model.requests import Cli
from fabricctl.model.settings import DEVICE, Change, Edit, Impact, Known, Value, Wanted, show
from fabricctl.model.state import DeviceState

PFC = "pfc.priorities"
# By the header of the section that holds them.
Part = dict[str, dict[str, Value]]


def effective(state: DeviceState, port: str, setting: str, value: Value) -> Value:
    if setting == "ecmp.hash" and isinstance(value, tuple):
        # No mode names the protocol, and all RoCE has the same one.
        return tuple(str(field) for field in value if field != "protocol")
    if re.fullmatch(r"ecn\.\d\.m.._bytes", setting) and state.reading(port, setting) != Known(
        value
    ):
        return -(-number(value) // KBYTE) * KBYTE
    return value


def propose(state: DeviceState, wanted: Wanted) -> Proposal:
    if not isinstance(state.native, Native):
        return Proposal((), state)
    return _Planner(state, state.native, wanted).run()


class _Planner:
    def __init__(self, state: DeviceState, native: Native, wanted: Wanted) -> None:
        self.state, self.native, self.wanted = state, native, wanted
        self.edits: list[Edit] = []
        self.conflicts: list[Conflict] = []
        self.members: dict[str, list[str]] = defaultdict(list)
        for port in state.cabled_ports():
            self.members[home(self.config, port)].append(port)

    @property
    def config(self) -> Block:
        return self.native.config

    def run(self) -> Proposal:
        for header, values in self._wrong("mtu").items():
            self._step(self._mtu, {header: values})
        self._step(self._classification, self._wrong("trust", "dscp."))
        self._step(self._queuing, self._wrong("queue.", "ecn."))
        # A port takes global pause or PFC, never both.
        pause = self._wrong("pause")
        self._step(self._pause, {header: v for header, v in pause.items() if not v["pause"]})
        self._step(self._pfc, self._wrong(PFC))
        self._step(self._pause, {header: v for header, v in pause.items() if v["pause"]})
        self._step(self._watchdog, self._wrong("watchdog."))
        self._load_balancing(self.wanted.get(DEVICE, {}))
        return Proposal(tuple(self.edits), self.state, tuple(self.conflicts))

    def _wrong(self, *prefixes: str) -> Part:
        """All of these wanted settings, for each section in which one of them is wrong."""
        found: Part = {}
        for header, ports in self.members.items():
            values: dict[str, Value] = {}
            with self._conflicts_on(header):
                for port in ports:
                    for setting, value in self.wanted.get(port, {}).items():
                        if (
                            setting.startswith(prefixes)
                            and values.setdefault(setting, value) != value
                        ):
                            reason = f"the members of {name_in(header)} share one {setting}"
                            raise CannotSet(setting, reason, "Give them all the same value.")
                if any(self.state.reading(ports[0], s) != Known(v) for s, v in values.items()):
                    found[header] = values
        return found

    @contextmanager
    def _conflicts_on(self, header: str) -> Iterator[None]:
        try:
            yield
        except CannotSet as problem:
            self.conflicts += [problem.on(p) for p in self.members[header] if p in self.wanted]

    def _step(self, build: Callable[[Part], Block], part: Part) -> None:
        """One edit, since the ports of a step share the maps that it makes."""
        if not part:
            return
        try:
            self._record(policies.pruned(self.config, build(part)), next(iter(part.values())))
        except CannotSet as problem:
            ports = (port for header in part for port in self.members[header])
            self.conflicts += [problem.on(port) for port in ports if port in self.wanted]

    def _record(self, new: Block, asked: Iterable[str]) -> None:
        old, native = self.config, replace(self.native, config=new)
        forward, back = commands(old, new), commands(new, old)
        if odd := next((line for line in forward + back if not PLAIN.fullmatch(line)), None):
            reason = f"the configuration has a line that cannot be typed safely: {odd.strip()!a}"
            raise CannotSet(next(iter(asked)), reason, "Rename or remove it.")
        touched = {header for header in old | new if old.get(header) != new.get(header)}
        headers = touched if touched <= self.members.keys() else self.members.keys()
        view = settings.View(native)
        after: dict[str, Readings] = {
            port: view.port(port)
            for h, ports in self.members.items()
            if h in headers
            for port in ports
        }
        if fields := hash_fields(new):
            after[DEVICE] = {"ecmp.hash": fields}
        changes = [
            c for p, now in after.items() for c in moved(p, self.state.ports[p].settings, now)
        ]
        if changes:
            impact = self._impact(changes, at(old, SYSTEM), at(new, SYSTEM))
            self.edits.append(
                Edit(tuple(changes), tuple(map(Cli, forward)), tuple(map(Cli, back)), impact)
            )
            self.native, self.state = native, restated(self.state, after, native)

    def _impact(self, changes: list[Change], old: Block, new: Block) -> Impact:
        def disrupts(change: Change) -> bool:
            if change.setting.startswith(("dscp.", "trust")):
                # Between one policy and the next, lossless traffic is in the default queue.
                section = at(self.config, home(self.config, change.port))
                lossless = self.state.reading(change.port, PFC) != Known(())
                return lossless and attachment(section, "qos") is not None
            if change.setting.startswith("queue."):
                return change.new == 0
            return change.setting in ("mtu", "pause", PFC, "ecmp.hash")

        if any(change.setting == "pause" for change in changes):
            return Impact.BOUNCES_LINK
        recarved = len({in_force({SYSTEM: each}, {}, "network-qos") for each in (old, new)}) > 1
        return Impact.DROPS_PACKETS if recarved or any(map(disrupts, changes)) else Impact.NONE

    def _policy(self, header: str, kind: Kind) -> tuple[str, Block]:
        name = in_force(self.config, at(self.config, header), kind) or ""
        return name, at(self.config, policy_header(kind, name))

    def _mtu(self, part: Part) -> Block:
        ((header, values),) = part.items()
        mtu = number(values["mtu"])
        line = None if mtu == DEFAULT_MTU else f"mtu {mtu}"
        config = _set(self.config, header, r"mtu \d+", line)
        paused = self.state.reading(self.members[header][0], PFC)
        if isinstance(paused, Known) and paused.value:
            return self._pausing(config, frozenset(numbers(paused.value)), mtu)
        return config

    def _classification(self, part: Part) -> Block:
        config = self.config
        for header, values in part.items():
            with self._conflicts_on(header):
                old = self._policy(header, "qos")[1]
                grown, policy = policies.classifying(config, old, values)
                name = None
                if policy or attachment(at(config, SYSTEM), "qos"):
                    grown, name = policies.defined(grown, "qos", policy, next(iter(values)))
                config = _attached(grown, header, "qos", name)
        return config

    def _queuing(self, part: Part) -> Block:
        config, built = self.config, {}
        for header, values in part.items():
            with self._conflicts_on(header):
                policy = policies.scheduling(*self._policy(header, "queuing"), values)
                config, built[header] = policies.defined(
                    config, "queuing", policy, next(iter(values))
                )
        following = [h for h in self.members if not attachment(at(config, h), "queuing")]
        shared = self._policy(SYSTEM, "queuing")[0]
        if self._may_replace(shared, following, built):
            shared = Counter(built[h] for h in following if h in built).most_common(1)[0][0]
            config = _attached(config, SYSTEM, "queuing", shared)
        for header, name in built.items():
            config = _attached(config, header, "queuing", None if name == shared else name)
        return config

    def _may_replace(self, shared: str, following: list[str], built: dict[str, str]) -> bool:
        """The switch-wide policy, unless it is the site's or a port must stay as it is."""
        staying = [port for h in following if h not in built for port in self.members[h]]
        return (
            (shared == DEFAULTS["queuing"] or shared.startswith(OURS))
            and any(header in built for header in following)
            and not any(p in self.wanted or self.state.ports[p].management for p in staying)
        )

    def _pause(self, part: Part) -> Block:
        config = self.config
        for header, values in part.items():
            both = ("flowcontrol receive on", "flowcontrol send on") if values["pause"] else ()
            config = _set(config, header, settings.GLOBAL_PAUSE, *both)
        return config

    def _pfc(self, part: Part) -> Block:
        config = self.config
        for header, values in part.items():
            mode = find(config[header], PFC_MODE)
            new = "on" if values[PFC] else "off"
            if not mode or mode[1] != new:
                config = _set(config, header, PFC_MODE, f"priority-flow-control mode {new}")
        asked = {numbers(w[PFC]) for w in self.wanted.values() if w.get(PFC)}
        if not asked:
            return config
        if len(asked) > 1:
            sets = " and ".join(map(show, sorted(asked)))
            reason = f"a switch pauses one set of priorities, not {sets}"
            raise CannotSet(PFC, reason, "Give every port that has PFC the same priorities.")
        paused = frozenset(asked.pop())
        for header, ports in self.members.items():
            now = self.state.reading(ports[0], PFC)
            if (
                header not in part
                and isinstance(now, Known)
                and (lost := set(numbers(now.value)) - paused)
            ):
                raise CannotSet(
                    PFC,
                    f"the network-qos policy {self._policy(SYSTEM, 'network-qos')[0]} is "
                    f"switch-wide, and {ports[0]} relies on it to pause priority {min(lost)}",
                    f"Put {ports[0]} in the fabric, or set `priority-flow-control mode off` on it.",
                )
        return self._pausing(config, paused, max(settings.mtu_in(config[h]) for h in part))

    def _pausing(self, config: Block, paused: frozenset[int], mtu: int) -> Block:
        name, old = self._policy(SYSTEM, "network-qos")
        if policy_header("network-qos", name) not in config:
            reason = f"the policy {name} is attached, and its definition is missing"
            raise CannotSet(PFC, reason, "Check `show policy-map`.")
        classes = settings.no_drop_classes(config, old)
        fits = all(settings.mtu_in(old[line]) >= mtu for line in classes)
        if fits and frozenset().union(*classes.values()) == paused:
            return config
        policy = policies.pausing(config, name, old, paused)
        config, name = policies.defined(config, "network-qos", policy, PFC)
        return _attached(config, SYSTEM, "network-qos", name)

    def _watchdog(self, part: Part) -> Block:
        config = self.config
        for header, values in part.items():
            line = WATCHDOG if values["watchdog.enabled"] else None
            config = _set(config, header, rf"{WATCHDOG}.*", line) | ({line: {}} if line else {})
        return config

    def _load_balancing(self, wanted: Mapping[str, Value]) -> None:
        for setting, value in wanted.items():
            try:
                now = self.state.reading(DEVICE, setting)
                if isinstance(now, Known) and value != (
                    now.value if now.next_boot is None else now.next_boot
                ):
                    self._record(balancing(self.config, setting, value), [setting])
            except CannotSet as problem:
                self.conflicts.append(problem.on(DEVICE))


def _set(config: Block, header: str, pattern: str, *new: str | None) -> Block:
    section: Block = without(at(config, header), pattern) | {line: {} for line in new if line}
    return config | {header: section}


def _attached(config: Block, header: str, kind: Kind, name: str | None) -> Block:
    old = attachment(at(config, header), kind)
    line = name and f"{ATTACH[kind]} {name}{old[2] if old else ''}"
    return _set(config, header, rf"{ATTACH[kind]} .*", line)
