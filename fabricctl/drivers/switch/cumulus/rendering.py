"""Scripts for review, or for another tool to push. They stage a revision, and apply nothing."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fabricctl.drivers.base import Driver, Rejected
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._shell import script
from fabricctl.drivers.switch.cumulus import applied, planner, reading, settings
from fabricctl.drivers.switch.cumulus.settings import Native
from fabricctl.drivers.switch.cumulus.tree import batched, leaves, value
from fabricctl.model.settings import DEVICE, Wanted, commands_of, undo_of
from fabricctl.model.state import DeviceState, PortState

_NEXT = "This only stages. Review with `nv config diff`, then run `nv config apply`."


def render(driver: Driver[Any], name: str, wanted: Wanted, saved: str | None) -> Mapping[str, str]:
    ports = [port for port in wanted if port != DEVICE]
    if odd := [port for port in ports if not reading.PORT_NAME.fullmatch(port)]:
        raise Rejected(f"{odd[0]!r} is not the name of a port: write swp1, or swp1s0")
    native = _stock(ports) if saved is None else applied.from_saved(saved)
    ports = [port for port in ports if settings.is_managed(native.tree, port)]
    # Only the running switch knows a speed that is not configured.
    speeds = {
        p: reading.gbps_of(value(native.tree, "interface", p, "link", "speed")) for p in ports
    }
    state = DeviceState(name, {port: PortState() for port in (DEVICE, *ports)})
    reading.configure(state, replace(native, gbps={p: gbps or 400 for p, gbps in speeds.items()}))
    kept, left_out = writable(driver, state, wanted)
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    commands = batched(commands_of(proposal.edits))
    if saved is None:
        return {".sh": script(commands, ["For a switch with the stock QoS.", _NEXT, *left_out])}
    undo = batched(undo_of(proposal.edits))
    return {".sh": script(commands, [_NEXT, *left_out]), ".backout.sh": script(undo, [_NEXT])}


def _stock(ports: list[str]) -> Native:
    """No port's MTU is taken for granted."""
    tree = {"interface": {port: {"link": leaves({"mtu": 0})} for port in ports}}
    return Native(tree, settings.RENAMING)
