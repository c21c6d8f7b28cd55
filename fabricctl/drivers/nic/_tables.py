"""A port's DCB tables taken together, for adapters on which one moves another."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Found, Target, as_root, failure
from fabricctl.model.requests import Reply, Run
from fabricctl.model.settings import Unknown, Unsupported

Entries = frozenset[tuple[int, int]]

_TABLES = ("app", "ets", "pfc", "dcbx")
COUNT = len(_TABLES)


class Tables(NamedTuple):
    # Each entry's DSCP and priority.
    entries: Entries
    classes: dcb.Classes
    paused: tuple[int, ...]


def reads(nic: Target) -> list[Run]:
    return [dcb.show(nic, table) for table in _TABLES]


def parse(replies: Sequence[Reply]) -> Tables | Unknown | Unsupported:
    app, ets, pfc = replies[:3]
    for reply in (app, ets, pfc):
        if not reply.ok:
            return failure("dcb", reply)
    return Tables(dcb.parse_app(app.out), dcb.parse_ets(ets.out), dcb.parse_pfc(pfc.out)[0])


def owners(replies: Sequence[Reply], names: Sequence[str]) -> dict[str, str]:
    return dcb.dcbx_owners(replies[COUNT - 1], names)


def remapped(entries: Entries, priorities: Mapping[int, int]) -> Entries:
    kept = {entry for entry in entries if entry[0] not in priorities}
    return frozenset(kept | set(priorities.items()))


def replace_entries(nic: Target, selector: str, entries: Sequence[tuple[int, int]]) -> list[Run]:
    """For boot, where unlike `add` it is safe to repeat. It exits with 0 even when it fails."""
    command = ("dcb", "app", "replace", "dev", nic.netdev, selector)
    return [as_root(*command, f"{key}:{priority}") for key, priority in entries]


def require_host_mode(found: Found, setting: str, fix: str) -> None:
    """Stopping the firmware's agent loses what it had negotiated, so there is no undo."""
    if dcb.FIRMWARE_OWNER in found.owners.values():
        raise CannotSet(setting, "the adapter's firmware takes its QoS from the switch (DCBX)", fix)
