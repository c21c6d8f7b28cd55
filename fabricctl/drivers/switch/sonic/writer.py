"""How each feature is written in CONFIG_DB.

A map or profile may serve other ports, so none is ever edited. A port is bound to one that already
has the right content, or to a copy of its present one with our values laid over it.
"""

import zlib

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._readings import DSCPS, Readings, Values, integer, number, numbers
from fabricctl.drivers.switch.sonic import buffers, settings
from fabricctl.drivers.switch.sonic.database import ConfigDb, Entry
from fabricctl.drivers.switch.sonic.settings import ECN_FIELDS, HASH_FIELDS, Native
from fabricctl.model.settings import Known, Unknown

OURS = "FABRICCTL_"
# What SONiC's own template gives, for a profile that turns marking on and names no thresholds.
_STOCK_ECN = {
    "green_min_threshold": "1048576",
    "green_max_threshold": "2097152",
    "green_drop_probability": "5",
}
_STOCK_WATCHDOG_MS = 200


class Writer:
    def __init__(self, native: Native) -> None:
        self.db = ConfigDb(native.tables)
        self.lookup = native.lookup

    def discard(self) -> None:
        for command in self.db.take()[1]:
            self.db.replay(command)
        self.db.take()

    def mtu(self, port: str, values: Values) -> None:
        if lag := settings.lag_of(self.db, port):
            fix = f"Set it for all members with `config interface mtu {lag} {values['mtu']}`."
            raise CannotSet("mtu", f"the port takes its MTU from {lag}", fix)
        self.db.put("PORT", port, {"mtu": str(values["mtu"])})

    def classification(self, port: str, values: Values) -> None:
        db, trust = self.db, values.get("trust", "dscp")
        if trust != "dscp":
            db.remove("PORT_QOS_MAP", port, "dscp_to_tc_map")
            if trust == "none":
                db.remove("PORT_QOS_MAP", port, "dot1p_to_tc_map")
            if settings.read_classification(db, port)["trust"] != Known(trust):
                reason = f"trust `{trust}` needs a change to maps that other ports use"
                raise CannotSet("trust", reason, "Trust DSCP, or edit PORT_QOS_MAP yourself.")
            return
        classes = dict(db.entry("DSCP_TO_TC_MAP", settings.dscp_map_name(db, port) or ""))
        classes = classes or {str(dscp): "0" for dscp in DSCPS}
        classes |= {s.removeprefix("dscp."): str(v) for s, v in values.items() if s != "trust"}
        self._bind("PORT_QOS_MAP", port, "dscp_to_tc_map", "DSCP_TO_TC_MAP", classes)

    def pfc(self, port: str, values: Values) -> None:
        db, paused = self.db, numbers(values["pfc.priorities"])
        buffers.require_own_groups(db, port, sorted(set(paused) - set(self._listed(port))))
        if settings.has_dynamic_buffers(db):
            buffers.add_dynamic_groups(db, port, paused)
        watching = settings.read_flow_control(db, port)["watchdog.enabled"] == Known(True)
        if watching and not set(paused) <= set(self._listed(port, "pfcwd_sw_enable")):
            self._restart_watchdog(port, db.entry("PFC_WD", port), paused)
        length = settings.read_cable(db, port)["cable.metres"]
        metres = number(length.value) if isinstance(length, Known) else 0
        with buffers.regrouping(db, self.lookup, port, paused, metres, "pfc.priorities"):
            db.put("PORT_QOS_MAP", port, {"pfc_enable": ",".join(map(str, paused))})

    def watchdog(self, port: str, values: Values) -> None:
        if values.get("watchdog.enabled") is False:
            self.db.remove("PFC_WD", port)
            return
        poll = integer(self.db.entry("PFC_WD", "GLOBAL").get("POLL_INTERVAL")) or 0
        stock = str(max(_STOCK_WATCHDOG_MS, poll))
        entry = {"action": "drop", "detection_time": stock, "restoration_time": stock}
        entry |= self.db.entry("PFC_WD", port)
        if entry["action"] == "alert" and values.get("watchdog.enabled"):
            entry["action"] = "drop"
        for setting, name in settings.WATCHDOG_FIELDS.items():
            entry[name] = str(values.get(setting, entry[name]))
        self._restart_watchdog(port, entry, self._listed(port))

    def _restart_watchdog(self, port: str, entry: Entry, paused: tuple[int, ...]) -> None:
        """As `pfcwd start` does: the queues to watch are taken only when an entry is made."""
        self.db.remove("PFC_WD", port)
        if watched := sorted({*paused, *self._listed(port, "pfcwd_sw_enable")}):
            self.db.put("PORT_QOS_MAP", port, {"pfcwd_sw_enable": ",".join(map(str, watched))})
        self.db.put("PFC_WD", port, entry)

    def cable(self, port: str, values: Values) -> None:
        db, metres = self.db, number(values["cable.metres"])
        with buffers.regrouping(db, self.lookup, port, self._listed(port), metres, "cable.metres"):
            db.put("CABLE_LENGTH", settings.cable_table(db, port), {port: f"{metres}m"})

    def scheduling(self, port: str, values: Values) -> None:
        for setting, share in values.items():
            priority = int(setting.partition(".")[2])
            # Shapers and anything else on the present scheduler are kept.
            scheduler = self._queue_object(port, priority, "SCHEDULER")
            if share == "strict":
                if scheduler.get("type") == "STRICT":
                    continue
                scheduler.pop("weight", None)
                scheduler["type"] = "STRICT"
            elif share:
                kind = "WRR" if scheduler.get("type") == "WRR" else "DWRR"
                scheduler |= {"type": kind, "weight": str(share)}
            else:
                continue
            self._bind_queue(port, priority, "scheduler", "SCHEDULER", scheduler)
        self._require(settings.read_scheduling(self.db, port), values)

    def ecn(self, port: str, values: Values) -> None:
        for priority in sorted({int(setting.split(".")[1]) for setting in values}):
            present = self._queue_object(port, priority, "WRED_PROFILE")
            enabled = values.get(f"ecn.{priority}.enabled", settings.marks(present))
            profile = present | {
                name: str(values[f"ecn.{priority}.{setting}"])
                for setting, name in ECN_FIELDS.items()
                if f"ecn.{priority}.{setting}" in values
            }
            if enabled and not settings.marks(present):
                profile = _STOCK_ECN | profile | {"ecn": "ecn_all", "wred_green_enable": "true"}
            elif not enabled and settings.marks(present):
                # Without marking, WRED would drop at the same thresholds.
                switches = [name for name in profile if name.endswith("_enable")]
                profile |= dict.fromkeys(switches, "false") | {"ecn": "ecn_none"}
            if profile == present:
                continue
            low, high = (int(profile.get(f"green_{end}_threshold", 0)) for end in ("min", "max"))
            if low > high:
                reason = f"marking would start at {low} bytes, above its end at {high}"
                raise CannotSet(f"ecn.{priority}.min_bytes", reason, "Set both thresholds.")
            self._bind_queue(port, priority, "wred_profile", "WRED_PROFILE", profile)
        self._require(settings.read_ecn(self.db, port), values)

    def hash(self, _: str, values: Values) -> None:
        chosen = values["ecmp.hash"]
        assert isinstance(chosen, tuple)
        present = self.db.entry("SWITCH_HASH", "GLOBAL").get("ecmp_hash@", "").split(",")
        fields = [each for each in present if each and each not in HASH_FIELDS]
        fields += [theirs for theirs, ours in HASH_FIELDS.items() if ours in chosen]
        self.db.put("SWITCH_HASH", "GLOBAL", {"ecmp_hash@": ",".join(fields)})

    def _listed(self, port: str, field: str = "pfc_enable") -> tuple[int, ...]:
        return settings.priorities_in(self.db.entry("PORT_QOS_MAP", port).get(field, "")) or ()

    def _queue_object(self, port: str, priority: int, table: str) -> dict[str, str]:
        found = settings.queue_objects(self.db, port, table)[priority]
        assert not isinstance(found, Unknown)
        return dict(found)

    @staticmethod
    def _require(readings: Readings, values: Values) -> None:
        for setting, value in values.items():
            if readings[setting] != Known(value):
                reason = "its priority shares a queue with another that needs a different value"
                raise CannotSet(setting, reason, "Give each its own queue in TC_TO_QUEUE_MAP.")

    def _bind_queue(self, port: str, priority: int, field: str, table: str, content: Entry) -> None:
        db, queue = self.db, settings.queues_of(self.db, port)[priority]
        for key, covered in settings.spans(db, "QUEUE", port):
            if queue in covered and len(covered) > 1:
                shared = db.entry("QUEUE", key)
                db.remove("QUEUE", key)
                for each in covered:
                    db.put(
                        "QUEUE", f"{port}|{each}", {**shared, **db.entry("QUEUE", f"{port}|{each}")}
                    )
        self._bind("QUEUE", f"{port}|{queue}", field, table, content)

    def _bind(self, referrer: str, key: str, field: str, table: str, content: Entry) -> None:
        db = self.db
        old = db.entry(referrer, key).get(field, "")
        if db.entry(table, old) == content:
            return
        name = min((name for name, each in db.table(table).items() if each == content), default="")
        if not name:
            digest = zlib.crc32(repr(sorted(content.items())).encode())
            while (name := f"{OURS}{digest:08X}") in db.table(table):
                digest += 1
            db.put(table, name, content)
        db.put(referrer, key, {field: name})
        if old.startswith(OURS) and not db.in_use(table, old):
            db.remove(table, old)
