"""Community SONiC: its Redis databases, and the few programs that we run on it.

Like Redis, it stores whatever it is given. A port acts on the entries that make sense.
"""

import fnmatch
import re
import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any

from fabricctl.files.fast_json import compact
from fabricctl.model.errors import FabricctlError
from fabricctl.model.inventory import Port
from fabricctl.model.requests import Reply, Run
from fabricctl.sim import counters
from fabricctl.sim.device import Forwarding, Login
from fabricctl.sim.switch._shell import ShellSwitch, as_json, failure
from fabricctl.sim.switch.sonic import daemons, factory, telemetry
from fabricctl.sim.switch.sonic.factory import Database

_LOOKUP = f"/usr/share/sonic/device/{factory.PLATFORM}/{factory.HWSKU}/pg_profile_lookup.ini"


class SonicSwitch(ShellSwitch):
    def factory_state(self) -> dict[str, Any]:
        db = factory.config_db(self.fabric, self.name)
        # Switches have mostly the same keys, and ports the same entries. What is saved is only
        # ever replaced whole, so alike entries are one there.
        db = dict(zip(map(sys.intern, db), db.values(), strict=True))
        alike: dict[object, dict[str, str]] = {}
        saved = {key: alike.setdefault(tuple(e.items()), dict(e)) for key, e in db.items()}
        return {"running": db, "saved": saved}

    @property
    def db(self) -> Database:
        running: Database = self.state["running"]
        return running

    def run(self, request: Run, login: Login) -> Reply | None:
        match [word for word in request.argv if word != "--"]:
            case ["sonic-db-cli", *words] if "--" not in request.argv and (
                option := next((word for word in words if word.startswith("-")), None)
            ):
                return failure(f"Command line parse failed: Unknown argument:{option}", 255)
            case ["sonic-db-cli", database, "EVAL", script, "0", *patterns] if "HGETALL" in script:
                return self._dump(database, patterns)
            case ["sonic-db-cli", "CONFIG_DB", verb, key, *words]:
                return self._write(verb, key, words)
            case ["config", "save", "-y"]:
                if not (request.root or login.user == "root"):
                    return failure("Root privileges are required for this operation")
                self.state["saved"] = deepcopy(self.db)
                return Reply()
            case ["python3", "-c", _, "/etc/sonic/config_db.json", "sonic-cfggen", "-d", _]:
                saved = self.state["saved"]
                keys = (key for key in saved | self.db if saved.get(key) != self.db.get(key))
                return as_json(sorted({key.partition("|")[0] for key in keys}))
            case ["show", "runningconfiguration", "all"]:
                return as_json(self._config_db_json())
            case ["show", "version"]:
                return Reply(f"\nSONiC Software Version: SONiC.202411.0\nHwSKU: {factory.HWSKU}\n")
            case ["show", "interfaces", "transceiver", "eeprom"]:
                return Reply("".join(f"{p}: SFP EEPROM detected\n" for p in self._cabled()))
            case ["docker", "exec", "lldp", "lldpctl", "-f", "json"]:
                if login.read_only:
                    return failure("permission denied while trying to connect to the Docker daemon")
                return self.lldpctl(self._cabled())
            case ["cat", path]:
                missing = failure(f"cat: {path}: No such file or directory")
                return Reply(daemons.lookup_file()) if path == _LOOKUP else missing
        return None

    def forwarding(self, port: str) -> Forwarding:
        qos, entry = self.db.get(f"PORT_QOS_MAP|{port}", {}), self.db.get(f"PORT|{port}", {})
        fallback = {} if "dot1p_to_tc_map" in qos else self.db.get("PORT_QOS_MAP|global", {})
        classes = self.db.get(f"DSCP_TO_TC_MAP|{(fallback | qos).get('dscp_to_tc_map')}", {})
        return Forwarding(
            up=entry.get("admin_status") == "up" and self.has_link(port),
            mtu=int(entry.get("mtu", 9100)),
            priorities=tuple(int(classes.get(str(dscp), 0)) for dscp in range(64)),
            pfc=frozenset(map(int, re.findall(r"\d", qos.get("pfc_enable", "")))),
        )

    def configuration(self) -> object:
        return deepcopy({name: self.state[name] for name in ("running", "saved")})

    def reboot(self) -> None:
        super().reboot()
        self.state["running"] = {key: dict(entry) for key, entry in self.state["saved"].items()}

    def lldp_port(self, port: str) -> tuple[str, str]:
        entry = self.db.get(f"PORT|{port}", {})
        return entry.get("alias", port), entry.get("description", port)

    def marks(self, port: str, priority: int) -> bool:
        profile = self.db.get(f"QUEUE|{port}|{priority}", {}).get("wred_profile")
        return bool(self.db.get(f"WRED_PROFILE|{profile}", {}).get("ecn", "ecn_none") != "ecn_none")

    def misconfigure(self, port: str, kind: str) -> None:
        db, qos = self.db, self.db[f"PORT_QOS_MAP|{port}"]
        paused = min(self.forwarding(port).pfc, default=3)
        if kind == "mtu-mismatch":
            db[f"PORT|{port}"]["mtu"] = "1500"
        elif kind == "pfc-mismatch":
            qos["pfc_enable"] = "3" if paused == 4 else "4"
        elif kind == "dscp-mismatch":
            classes = db[f"DSCP_TO_TC_MAP|{qos.get('dscp_to_tc_map', 'AZURE')}"]
            stock = self.state["saved"].get("DSCP_TO_TC_MAP|AZURE", {})
            lossless = [dscp for dscp in classes if classes[dscp] == str(paused)]
            data = max(lossless, key=lambda d: (stock.get(d) != classes[d], int(d)), default="26")
            db[f"DSCP_TO_TC_MAP|TEST_{port}"] = classes | {data: "0"}
            qos["dscp_to_tc_map"] = f"TEST_{port}"
        elif kind == "trust-mismatch":
            db["DOT1P_TO_TC_MAP|TEST"] = {str(n): str(n) for n in range(8)}
            qos.pop("dscp_to_tc_map", None)
            qos["dot1p_to_tc_map"] = "TEST"
        elif kind == "ecn-disabled":
            queue = db[f"QUEUE|{port}|{paused}"]
            profile = db.get(f"WRED_PROFILE|{queue.get('wred_profile')}", {})
            db[f"WRED_PROFILE|TEST_{port}"] = profile | {"ecn": "ecn_none"}
            queue["wred_profile"] = f"TEST_{port}"
        elif kind == "watchdog-disabled":
            db.pop(f"PFC_WD|{port}", None)
        else:
            raise FabricctlError(f"A SONiC port cannot have the fault {kind}.")

    def _cabled(self) -> list[str]:
        return self.fabric.ports(self.name)

    def _ports(self) -> list[str]:
        return [key[5:] for key in self.db if key.startswith("PORT|")]

    def _write(self, verb: str, key: str, words: list[str]) -> Reply:
        old = self.db.get(key, {})
        if verb == "HSET" and words and len(words) % 2 == 0:
            new = old | dict(zip(words[::2], words[1::2], strict=True))
        elif verb == "HDEL" and words:
            new = {field: value for field, value in old.items() if field not in words}
        elif verb == "DEL" and not words:
            new = {}
        else:
            return failure(f"ERR wrong number of arguments for '{verb.lower()}' command")
        if new:
            self.db[key] = new
        else:
            self.db.pop(key, None)
        if self.db["DEVICE_METADATA|localhost"].get("buffer_model") != "dynamic":
            table, _, name = key.partition("|")
            for field in (field for field in new if new[field] != old.get(field)):
                if table == "CABLE_LENGTH" or field == "pfc_enable":
                    daemons.manage_static_buffers(self.db, name if field == "pfc_enable" else field)
        return Reply(f"{abs(len(new) - len(old))}\n")

    def _dump(self, database: str, patterns: list[str]) -> Reply:
        sources: dict[str, Callable[[], Database]] = {
            "CONFIG_DB": lambda: self.db,
            "APPL_DB": lambda: self._appl_db(patterns),
            "COUNTERS_DB": self._counters_db,
            "STATE_DB": self._state_db,
        }
        if database not in sources:
            return failure(f"Invalid database name input : '{database}'")
        matches = re.compile("|".join(map(fnmatch.translate, patterns))).match
        found = {key: entry for key, entry in sources[database]().items() if matches(key)}
        return Reply(compact(found) + "\n")

    def _appl_db(self, patterns: list[str]) -> Database:
        """Without the tables that no pattern can match, which are costly to work out."""
        tables = {"BUFFER_": self._buffers, "PORT_TABLE:": self._links, "LLDP_": self._heard}
        starts = [re.split(r"[*?\[]", pattern)[0] for pattern in patterns] or [""]
        db: Database = {}
        for prefix, table in tables.items():
            if any(start.startswith(prefix) or prefix.startswith(start) for start in starts):
                db |= table()
        return db

    def _buffers(self) -> Database:
        return daemons.programmed_buffers(self.db)

    def _links(self) -> Database:
        db = {}
        for port in self._ports():
            entry = self.db[f"PORT|{port}"]
            up = entry.get("admin_status") == "up" and self.has_link(port)
            changes = up + 2 * self.counts(port).flaps
            status = {"oper_status": "up" if up else "down", "flap_count": str(changes)}
            end = Port(self.name, port)
            if (gbps := self.fabric.running_gbps(end)) != self.fabric.gbps(end):
                status["speed"] = str(round(gbps * 1000))
            db[f"PORT_TABLE:{port}"] = entry | status
        return db

    def _heard(self) -> Database:
        db = {}
        fields = ("lldp_rem_sys_name", "lldp_rem_port_id", "lldp_rem_port_desc")
        for port, heard in self.neighbours(self._cabled()).items():
            db[f"LLDP_ENTRY_TABLE:{port}"] = dict(zip(fields, heard, strict=True))
        return db

    def _counters_db(self) -> Database:
        return telemetry.counters_db({port: self.counts(port) for port in self._ports()})

    def _state_db(self) -> Database:
        db = {}
        for port in self._cabled():
            light = counters.light(self.fabric, Port(self.name, port))
            db[f"TRANSCEIVER_DOM_SENSOR|{port}"] = telemetry.sensors(light)
            db[f"TRANSCEIVER_DOM_THRESHOLD|{port}"] = telemetry.THRESHOLDS
        return db

    def _config_db_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {}
        for name, entry in self.db.items():
            table, _, key = name.partition("|")
            document.setdefault(table, {})[key] = {
                field.rstrip("@"): value.split(",") if field.endswith("@") else value
                for field, value in entry.items()
                if field != "NULL"
            }
        return document


MODEL = SonicSwitch
