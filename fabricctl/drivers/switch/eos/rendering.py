"""Files for review, or for another tool to push."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from fabricctl.drivers.base import Driver, Rejected, Unreadable
from fabricctl.drivers.switch import _indented
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._saved import require_indentation
from fabricctl.drivers.switch.eos import planner
from fabricctl.drivers.switch.eos.config import Config
from fabricctl.drivers.switch.eos.profiles import lean
from fabricctl.drivers.switch.eos.reading import configure
from fabricctl.drivers.switch.eos.syntax import INDENT, PORT, long_name
from fabricctl.model.settings import DEVICE, Wanted, commands_of, undo_of
from fabricctl.model.state import DeviceState, PortState

_SAVE = "save the output of `show running-config`"
_ASSUMED = "For routed ports on a Trident or Tomahawk model; others spell uc-tx-queue as tx-queue."


def render(driver: Driver[Any], name: str, wanted: Wanted, saved: str | None) -> Mapping[str, str]:
    wanted = {long_name(port): values for port, values in wanted.items()}
    ports = [port for port in wanted if port != DEVICE]
    if odd := [port for port in ports if not PORT.fullmatch(port)]:
        raise Rejected(f"{odd[0]!r} is no EOS port: write a name such as Ethernet1/1")
    routed: _indented.Block = {f"interface {port}": {"no switchport": {}} for port in ports}
    state = state_of(name, Config(routed) if saved is None else saved_config(saved))
    kept, left_out = writable(driver, state, wanted)
    proposal = planner.propose(state, kept, everything=saved is None)
    refuse_conflicts(proposal.conflicts)
    if saved is None:
        after = proposal.after.native
        assert isinstance(after, Config)
        return {".cfg": _indented.as_file(_whole(after), [_ASSUMED, *left_out])}
    return {
        ".cfg": _indented.as_file(commands_of(proposal.edits), left_out),
        ".backout.cfg": _indented.as_file(lean(undo_of(proposal.edits), None)),
    }


def saved_config(text: str) -> Config:
    parsed = _indented.parse(text)
    tree = Config.relevant(parsed)
    if not _indented.find(tree, r"interface (?:Ethernet|Management)[\d/]+"):
        raise Unreadable(f"it is no EOS configuration: {_SAVE}")
    require_indentation(parsed)
    if "! Command: show" in text and not re.search(r"^[ \t]*end\s*$", text, re.MULTILINE):
        raise Unreadable(f"it stops before its `end` line: {_SAVE} again, with paging off")
    if any("default qos trust" in under for under in tree.values()):
        raise Unreadable(f"it does not tell defaults from what was set: {_SAVE}, without `all`")
    model = re.search(r"^[ \t]*! device: \S+ \(([\w-]+)", text, re.MULTILINE)
    return Config(tree, model[1] if model else "")


def state_of(name: str, config: Config) -> DeviceState:
    ports = [
        found[1] for found, _ in _indented.matching(config.tree, f"interface ({PORT.pattern})")
    ]
    return configure(DeviceState(name, {port: PortState() for port in (DEVICE, *ports)}), config)


def _whole(config: Config) -> Iterable[str]:
    """Interfaces come last, after the profiles that they name. Whether they route is not ours."""
    for header in sorted(config.tree, key=lambda line: line.startswith("interface ")):
        under = {line: x for line, x in config.tree[header].items() if line != "no switchport"}
        yield from _indented.lines({header: under}, INDENT)
        if under:
            yield "!"
