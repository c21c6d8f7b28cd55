"""Files for `load set`, for review or for another tool to push."""

from collections.abc import Iterable, Mapping
from typing import Any

from fabricctl.drivers.base import Driver, Rejected, Unreadable
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._saved import require_last_page
from fabricctl.drivers.switch.junos import planner, statements
from fabricctl.drivers.switch.junos.candidate import Config
from fabricctl.drivers.switch.junos.inheritance import inherited
from fabricctl.drivers.switch.junos.reading import SECTIONS, read_settings
from fabricctl.drivers.switch.junos.settings import PORT_NAME
from fabricctl.model.requests import Command
from fabricctl.model.settings import DEVICE, Wanted, commands_of, undo_of
from fabricctl.model.state import DeviceState, PortState


def saved_state(name: str, saved: str) -> DeviceState:
    """From `show configuration`, in braces or as `set` lines."""
    require_last_page(saved)
    parsed = statements.parse(saved)
    own, added = (
        {section: tree[section] for section in SECTIONS if section in tree}
        for tree in (parsed.active, inherited(parsed.active))
    )
    config = Config(own, added, tuple(parsed.inactive))
    if not config.at("interfaces"):
        raise Unreadable("it is no Junos configuration: save all of `show configuration`")
    return _state(name, config, filter(PORT_NAME.fullmatch, config.at("interfaces")))


def render(driver: Driver[Any], name: str, wanted: Wanted, saved: str | None) -> Mapping[str, str]:
    ports = [port for port in wanted if port != DEVICE]
    for port in ports:
        if not PORT_NAME.fullmatch(port):
            raise Rejected(f"{port!r} is no Junos port: write it like et-0/0/0 or et-0/0/0:1")
    state = _state(name, Config({}), ports) if saved is None else saved_state(name, saved)
    kept, left_out = writable(driver, state, wanted)
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    files = {".set": _text(commands_of(proposal.edits), left_out)}
    if saved is not None:
        files[".backout.set"] = _text(undo_of(proposal.edits))
    return files


def _state(name: str, config: Config, ports: Iterable[str]) -> DeviceState:
    state = DeviceState(name, {port: PortState() for port in (*ports, DEVICE)})
    read_settings(state, config)
    return state


def _text(commands: Iterable[Command], comments: Iterable[str] = ()) -> str:
    return "".join(f"{line}\n" for line in (*(f"# {each}" for each in comments), *commands))
