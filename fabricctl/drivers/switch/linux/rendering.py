"""Files for review, or for another tool to push."""

import re
from collections.abc import Mapping
from typing import Any

from fabricctl.drivers.base import Driver
from fabricctl.drivers.switch._readings import refuse_conflicts, writable
from fabricctl.drivers.switch._shell import json_in, script
from fabricctl.drivers.switch.linux import boot, hashing, planner
from fabricctl.drivers.switch.linux.native import Interface, Native, parse_interfaces
from fabricctl.drivers.switch.linux.reading import configured_state
from fabricctl.model.settings import DEVICE, Wanted, commands_of, undo_of

_SUFFIXES = {boot.RULES: ".rules", boot.SYSCTLS: ".sysctl.conf"}


def change(driver: Driver[Any], name: str, wanted: Wanted, saved: str) -> Mapping[str, str]:
    """`saved` is the output of `ip -j -d address show`, and perhaps then of `sysctl net`."""
    lines = re.findall(r"(?m)^[ \t]*(net\.\S+) = (\d+)\s*$", saved)
    sysctls = {key.replace(".", "/"): int(value) for key, value in lines}
    state = configured_state(name, Native(parse_interfaces(json_in(saved)), sysctls))
    notes = []
    if hashing.FORWARDING["ipv4"] not in sysctls and wanted.get(DEVICE):
        wanted = {port: settings for port, settings in wanted.items() if port != DEVICE}
        notes.append(f"{hashing.SETTING} is left out: the saved file has no output of `sysctl net`")
    kept, left_out = writable(driver, state, wanted)
    proposal = planner.propose(state, kept)
    refuse_conflicts(proposal.conflicts)
    return {
        ".sh": script(commands_of(proposal.edits), notes + left_out),
        ".backout.sh": script(undo_of(proposal.edits)),
    }


def whole(wanted: Wanted) -> Mapping[str, str]:
    """For a router of both families whose ports are in no bond."""
    # A policy that no kernel has, so that the hash is written whatever it is.
    sysctls = dict.fromkeys(hashing.SYSCTLS, -1)
    native = Native({port: Interface(port, 0) for port in wanted if port != DEVICE}, sysctls)
    managed = {
        port: {key: value for key, value in settings.items() if key in ("mtu", hashing.SETTING)}
        for port, settings in wanted.items()
    }
    edits = planner.propose(configured_state("", native), managed).edits
    files = {_SUFFIXES[path]: text for path, text in boot.contents(native, managed).items()}
    return {".sh": script(commands_of(edits)), **files}
