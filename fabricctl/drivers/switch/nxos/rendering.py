"""Files for review, or for another tool to push in configuration mode."""

import re
from collections.abc import Mapping
from textwrap import dedent
from typing import Any

from fabricctl.drivers.base import CannotSet, Driver, Rejected, Unreadable
from fabricctl.drivers.switch._indented import Block, as_file, parse
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._saved import require_indentation, require_last_page
from fabricctl.drivers.switch.nxos import balancing, planner
from fabricctl.drivers.switch.nxos.config import BUILT_IN, DLB, Native, commands, relevant
from fabricctl.drivers.switch.nxos.reading import configure
from fabricctl.drivers.switch.nxos.syntax import long_name
from fabricctl.model.settings import DEVICE, Known, Unsupported, Wanted, commands_of, undo_of
from fabricctl.model.state import DeviceState, PortState

# EOS has the same indentation, and may have the same port names.
_SIGNS = re.compile(r"(?m)^(?:version \d+\.\d+\(|feature \w|vdc \w|system qos|interface mgmt0)")
_PART = re.compile(r"(?m)^!Command: show running-config (?!all\b)(\w+)")


def saved_state(name: str, saved: str) -> DeviceState:
    saved = dedent(saved)
    parsed = parse(saved)
    config = relevant(parsed)
    if not _SIGNS.search(saved) or not _ports(config):
        raise Unreadable("it is not the output of `show running-config` on NX-OS")
    if part := _PART.search(saved):
        raise Unreadable(f"it is only the `{part[1]}` part: save all of `show running-config`")
    require_indentation(parsed)
    require_last_page(saved)
    # There is no `end` line, but the management port is printed after every other.
    if "!Command: show" in saved and "interface mgmt0" not in config:
        raise Unreadable("it stops before `interface mgmt0`: save all of `show running-config`")
    return _state(name, config)


def change(driver: Driver[Any], name: str, wanted: Wanted, saved: str) -> Mapping[str, str]:
    state = saved_state(name, saved)
    kept, left_out = writable(driver, state, _by_long_name(wanted))
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    return {
        ".cfg": as_file(commands_of(proposal.edits), left_out),
        ".backout.cfg": as_file(undo_of(proposal.edits)),
    }


def whole(driver: Driver[Any], name: str, wanted: Wanted) -> Mapping[str, str]:
    """For a switch with the factory's QoS."""
    wanted = _by_long_name(wanted)
    state = _state(name, {f"interface {port}": {} for port in wanted if port != DEVICE})
    state.ports[DEVICE].settings["adaptive_routing"] = Unsupported(f"Set `{DLB}` by hand")
    kept, left_out = writable(
        driver,
        state,
        {p: {s: v for s, v in w.items() if s != "ecmp.hash"} for p, w in wanted.items()},
    )
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    assert isinstance(state.native, Native) and isinstance(proposal.after.native, Native)
    config = proposal.after.native.config
    if fields := wanted.get(DEVICE, {}).get("ecmp.hash"):
        try:
            line = balancing.hash_line(driver.effective(state, DEVICE, "ecmp.hash", fields))
            config = config | {line: {}}
        except CannotSet as problem:
            refuse_conflicts([problem.on(DEVICE)])
    return {".cfg": as_file(commands(state.native.config, config), left_out)}


def _ports(config: Block) -> list[str]:
    names = (line.removeprefix("interface ") for line in config)
    return [name for name in names if long_name(name) == name]


def _state(name: str, config: Block) -> DeviceState:
    ports = _ports(config)
    state = DeviceState(name, {port: PortState() for port in (*ports, DEVICE)})
    configure(state, Native(BUILT_IN | config, {}, live=False), ports)
    default_hash = Unsupported("A saved configuration does not show the switch's default")
    state.ports[DEVICE].settings = {
        "ecmp.hash": balancing.hash_fields(config) or default_hash,
        "adaptive_routing": Known(balancing.has_dlb(config)),
    }
    return state


def _by_long_name(wanted: Wanted) -> Wanted:
    for port in wanted:
        if port != DEVICE and long_name(port) is None:
            raise Rejected(f"{port!a} is not an NX-OS port, such as Ethernet1/1 or Ethernet1/1/1")
    return {long_name(port) or DEVICE: values for port, values in wanted.items()}
