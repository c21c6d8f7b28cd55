"""How each feature is written in NVUE's tree.

A profile may serve other ports, so none is ever edited. A port is bound to one that already has
the right content, or to a copy of its present one with our values laid over it.
"""

import zlib

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._readings import Readings, Values, integer, number, numbers
from fabricctl.drivers.switch.cumulus import settings
from fabricctl.drivers.switch.cumulus.settings import (
    ADAPTIVE,
    ECN_FIELDS,
    GLOBAL,
    HASH,
    OURS,
    Native,
)
from fabricctl.drivers.switch.cumulus.tree import (
    NOTHING,
    Candidate,
    Path,
    Tree,
    at,
    leaves,
    paths,
    replaced,
    value,
)
from fabricctl.model.settings import Known, Wanted

_TRUST_WORDS = {"dscp": "l3", "pcp": "l2", "none": "port"}


class Writer:
    def __init__(self, native: Native, wanted: Wanted) -> None:
        self.config = Candidate(native.tree)
        self.native = native
        self.wanted = wanted

    @property
    def tree(self) -> Tree:
        return self.config.tree

    def mtu(self, port: str, values: Values) -> None:
        if bond := settings.bond_of(self.tree, port):
            fix = f"Set it for all members with `nv set interface {bond} link mtu {values['mtu']}`."
            raise CannotSet("mtu", f"the port takes its MTU from {bond}", fix)
        if port in self.native.stray_mtu:
            reason = f"its MTU was set to {self.native.stray_mtu[port]} outside NVUE"
            raise CannotSet("mtu", reason, "Undo that, or give NVUE the same value.")
        self.config.set(("interface", port, "link", "mtu"), values["mtu"])

    def classification(self, port: str, values: Values) -> None:
        mapping = settings.port_profile(self.tree, port, "mapping")
        for setting, each in values.items():
            if setting != "trust":
                path = ("dscp", setting.removeprefix("dscp."))
                mapping = replaced(mapping, path, leaves({"switch-priority": each}))
            elif settings.TRUST[value(mapping, "trust")] != each:
                mapping = {**mapping, **leaves({"trust": _TRUST_WORDS[str(each)]})}
        self._bind(port, "mapping", mapping)

    def flow_control(self, port: str, values: Values) -> None:
        """PFC, link pause and the watchdog, which NVUE takes only in some combinations."""
        present = settings.paused(self.tree, port)
        paused = numbers(values.get("pfc.priorities", present))
        if values.get("pause") is False and settings.has_link_pause(self.tree, port):
            self.config.put(settings.binding(port, "link-pause"), None)
        pause = settings.has_link_pause(self.tree, port)
        if pause != values.get("pause", pause) or (pause and paused):
            reason = (
                "link pause and PFC exclude each other, and the port's link pause cannot be set"
            )
            raise CannotSet("pause", reason, "Change it under `nv set qos link-pause`.")
        pfc = dict(settings.port_profile(self.tree, port, "pfc"))
        if paused and not present:
            self._reserve_buffer()
        if paused:
            pfc |= leaves({"tx": "enable", "rx": "enable"})
            pfc["switch-priority"] = dict.fromkeys(map(str, paused), NOTHING)
        if metres := values.get("cable.metres"):
            pfc |= leaves({"cable-length": metres})
        elif "cable.metres" in values:
            pfc.pop("cable-length", None)
        if not paused and (present or pfc != settings.port_profile(self.tree, port, "pfc")):
            pfc |= leaves({"tx": "disable", "rx": "disable"})
        self._bind(port, "pfc", pfc)
        watching = settings.read_flow_control(self.tree, port)["watchdog.enabled"] == Known(True)
        watch = values.get("watchdog.enabled", watching and bool(paused or pause))
        if watch and not (paused or pause):
            raise CannotSet("watchdog.enabled", "it needs PFC on the port", "Turn PFC on too.")
        if watch != watching:
            branch = leaves({"state": "enable"}) if watch else None
            self.config.put(settings.binding(port, "pfc-watchdog"), branch)

    def _reserve_buffer(self) -> None:
        """PFC needs a lossless pool, and the stock configuration has none."""
        tree = self.tree
        if settings.has_lossless_pool(tree):
            return
        if settings.roce_mode(tree):
            fix = "Run `nv set qos roce mode lossless`, which turns PFC on for every port."
            raise CannotSet("pfc.priorities", "`qos roce mode lossy` has no lossless buffer", fix)
        if at(tree, "qos", "traffic-pool"):
            fix = "Make room for one: `nv set qos traffic-pool default-lossless memory-percent 50`."
            raise CannotSet("pfc.priorities", "none of the traffic pools is lossless", fix)
        for pool in "default-lossless", "default-lossy":
            self.config.put(("qos", "traffic-pool", pool), leaves({"memory-percent": 50}))

    def watchdog_timing(self, _: str, values: Values) -> None:
        name = "watchdog.detect_ms"
        if any(each.get(name, values[name]) != values[name] for each in self.wanted.values()):
            raise CannotSet(name, "all ports share one watchdog time", "Give them the same.")
        interval, polls = settings.watchdog_timing(self.tree)
        if (needed := number(values[name]) // interval) != polls:
            self.config.set(("qos", "pfc-watchdog", "robustness"), needed)

    def scheduling(self, port: str, values: Values) -> None:
        kind = "egress-scheduler"
        classes = dict(at(settings.port_profile(self.tree, port, kind), "traffic-class"))
        ours = {
            settings.class_of(self.tree, int(setting.partition(".")[2])): share
            for setting, share in values.items()
        }
        newcomer = any(queue not in classes and share != "strict" for queue, share in ours.items())
        for queue, share in ours.items():
            classes[queue] = settings.STRICT if share == "strict" else settings.dwrr(share)
        name, others = settings.profile_name(self.tree, port, kind), sorted(classes.keys() - ours)
        if _total(classes) > 100 and name.startswith(OURS) and newcomer and others:
            # Data moves to another class, and takes along the share that we gave the old one.
            del classes[max(others, key=lambda queue: _total({queue: classes[queue]}))]
        if _total(classes) > 100 and not at(self.tree, "qos", kind, name):
            # The stock shares were nobody's choice, so they make room.
            classes = {
                n: each for n, each in classes.items() if n in ours or each == settings.STRICT
            }
        if (total := _total(classes)) > 100:
            raise CannotSet(
                next(iter(values)),
                f"with the shares that other classes have, the port's would come to {total}%",
                "Lower those in the port's `qos egress-scheduler` profile, or set the shares in "
                "the inventory to what the port has.",
            )
        classes = {n: each for n, each in classes.items() if each != settings.dwrr(0)}
        self._bind(port, kind, {"traffic-class": classes})
        _require(settings.read_scheduling(self.tree, port), values)

    def ecn(self, port: str, values: Values) -> None:
        kind = "congestion-control"
        classes = dict(at(settings.port_profile(self.tree, port, kind), "traffic-class"))
        for priority in sorted({int(setting.split(".")[1]) for setting in values}):
            queue, prefix = settings.class_of(self.tree, priority), f"ecn.{priority}."
            entry = dict(classes.get(queue) or {**settings.STOCK_ECN, **leaves({"ecn": "disable"})})
            given = {
                name: values[prefix + s] for s, name in ECN_FIELDS.items() if prefix + s in values
            }
            entry |= leaves(given)
            if prefix + "enabled" in values:
                entry |= leaves({"ecn": "enable" if values[prefix + "enabled"] else "disable"})
            low, high = (integer(value(entry, f"{end}-threshold")) or 0 for end in ("min", "max"))
            if value(entry, "ecn") == "disable" and not (high and (given or queue in classes)):
                classes.pop(queue, None)
            elif 0 < low <= high:
                classes[queue] = entry
            else:
                reason = f"marking would start at {low} bytes and be complete at {high}"
                raise CannotSet(prefix + "min_bytes", reason, "Set both thresholds, in that order.")
        self._bind(port, kind, {"traffic-class": classes})
        _require(settings.read_ecn(self.tree, port), values)

    def hash(self, _: str, values: Values) -> None:
        chosen, present = values["ecmp.hash"], settings.read_hash(self.tree, "")["ecmp.hash"]
        assert isinstance(chosen, tuple) and isinstance(present, Known)
        assert isinstance(present.value, tuple)
        words = ("disabled", "enabled") if self._renamed else ("off", "on")
        for name, ours in settings.HASH_FIELDS.items():
            if (ours in chosen) != (ours in present.value):
                self.config.set((*HASH, name), words[ours in chosen])

    def adaptive(self, _: str, values: Values) -> None:
        on = values["adaptive_routing"] is True
        if on:
            ports = settings.adaptive_ports(self.tree, self.native.gbps or {})
        else:
            interfaces = at(self.tree, "interface").items()
            ports = [port for port, each in interfaces if settings.is_on(each, *ADAPTIVE)]
        if not ports or not isinstance(values["adaptive_routing"], bool):
            reason = "it is set on every routed port at 200G or 400G in the default VRF, or on none"
            raise CannotSet("adaptive_routing", reason, "Set it by hand, or leave it off.")
        for path in (ADAPTIVE, *(("interface", port, *ADAPTIVE) for port in ports)):
            self._switch(path, on)

    @property
    def _renamed(self) -> bool:
        return self.native.release >= settings.RENAMING

    def _switch(self, path: Path, on: bool) -> None:
        if self._renamed:
            self.config.set((*path, "state"), "enabled" if on else "disabled")
        else:
            self.config.set((*path, "enable"), "on" if on else "off")

    def _bind(self, port: str, kind: str, content: Tree) -> None:
        tree, old = self.tree, settings.profile_name(self.tree, port, kind)
        if settings.profile(tree, kind, old) == content:
            return
        known = at(tree, "qos", kind)
        equal = (n for n in known if n != GLOBAL and settings.profile(tree, kind, n) == content)
        name = min(equal, default="")
        if not name:
            digest = zlib.crc32(repr(list(paths(content))).encode())
            while (name := f"{OURS}{digest:08x}") in known:
                digest += 1
            self.config.put(("qos", kind, name), {k: v for k, v in content.items() if v})
        self.config.put(settings.binding(port, kind), leaves({"profile": name}))
        if old.startswith(OURS) and not settings.in_use(self.tree, kind, old):
            self.config.put(("qos", kind, old), None)


def _total(classes: Tree) -> int:
    return sum(integer(value(each, "bw-percent")) or 0 for each in classes.values())


def _require(readings: Readings, values: Values) -> None:
    for setting, each in values.items():
        if readings[setting] != Known(each):
            raise CannotSet(
                setting,
                "its priority shares a traffic class with another that needs a different value",
                "Give each its own under `nv set qos egress-queue-mapping default-global`.",
            )
