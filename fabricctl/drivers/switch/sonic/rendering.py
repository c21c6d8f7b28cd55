"""Files for review, or for another tool to push."""

import json
from collections.abc import Mapping
from typing import Any

from fabricctl.drivers.base import Driver
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._shell import json_in, script
from fabricctl.drivers.switch.sonic import planner
from fabricctl.drivers.switch.sonic.database import ConfigDb, Tables, from_saved, to_saved
from fabricctl.drivers.switch.sonic.reading import PORT_TABLES, configured_state
from fabricctl.drivers.switch.sonic.settings import QOS_TABLES, Native
from fabricctl.model.settings import DEVICE, Wanted, commands_of, undo_of


def change(driver: Driver[Any], name: str, wanted: Wanted, saved: str) -> Mapping[str, str]:
    """The commands that `apply` would send, as scripts."""
    state = configured_state(name, Native(from_saved(json_in(saved), PORT_TABLES + QOS_TABLES)))
    # Only the running switch knows the headroom that it derived.
    wanted = {p: {s: v for s, v in w.items() if s != "headroom.bytes"} for p, w in wanted.items()}
    kept, left_out = writable(driver, state, wanted)
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    return {
        ".sh": script(commands_of(proposal.edits), left_out),
        ".backout.sh": script(undo_of(proposal.edits)),
    }


def whole(driver: Driver[Any], name: str, wanted: Wanted) -> Mapping[str, str]:
    """Tables for `config load`, which merges them into a switch that has the stock QoS."""
    state = configured_state(name, Native(_stock([port for port in wanted if port != DEVICE])))
    proposal = planner.propose(state, writable(driver, state, wanted)[0], everything=True)
    refuse_conflicts(proposal.conflicts)
    db = ConfigDb({})
    for command in commands_of(proposal.edits):
        db.replay(command)
    document = {
        table: {key: to_saved(entry) for key, entry in rows.items()}
        for table, rows in sorted(db.tables.items())
        if rows
    }
    return {".json": json.dumps(document, indent=4) + "\n"}


def _stock(ports: list[str]) -> Tables:
    """All that we take for granted: 3 and 4 mark, and have buffers that follow the cable."""
    return {
        "DEVICE_METADATA": {"localhost": {"buffer_model": "dynamic"}},
        "PORT": {port: {"index": "0"} for port in ports},
        "PORT_QOS_MAP": {port: {"tc_to_pg_map": "AZURE"} for port in ports},
        "TC_TO_PRIORITY_GROUP_MAP": {"AZURE": {"3": "3", "4": "4"}},
        "BUFFER_PG": {f"{port}|3-4": {"profile": "NULL"} for port in ports},
        "WRED_PROFILE": {"STOCK": {"ecn": "ecn_all", "wred_green_enable": "true"}},
        "QUEUE": {f"{port}|{n}": {"wred_profile": "STOCK"} for port in ports for n in (3, 4)},
    }
