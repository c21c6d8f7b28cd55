"""Reads devices: one login and at most three batches each."""

import threading
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TypeAlias

from fabricctl.drivers.registry import driver_for
from fabricctl.model.inventory import Device, Host, Inventory
from fabricctl.model.progress import Progress, silent
from fabricctl.model.state import DeviceState, Purpose, Snapshot
from fabricctl.snapshot.completion import complete
from fabricctl.snapshot.subnets import read_subnets
from fabricctl.snapshot.visit import INTERVAL_S, Visit
from fabricctl.transport.base import Session, Transport
from fabricctl.transport.fanout import fan_out
from fabricctl.transport.open_files import logins_for

READING = "Reading devices"

# The state of each device that gave one, and the reason for each that did not.
Readings: TypeAlias = tuple[dict[str, DeviceState], dict[str, str]]


def read_device(
    session: Session, device: Device, purpose: Purpose, *, root: bool = True
) -> DeviceState:
    """Counters are read once."""
    return Visit(session, device, root).read(purpose)


def read_once(
    inventory: Inventory, transport: Transport, names: Collection[str]
) -> dict[str, DeviceState]:
    """As for an audit, without the wait for a second count. One that is silent is left out."""

    def read(name: str) -> DeviceState:
        device = inventory.device(name)
        with closing(transport.connect(device, driver_for(device).access)) as session:
            return read_device(session, device, Purpose.AUDIT, root=may_use_root(inventory, device))

    return fan_out(names, read, forks=1 if transport.simulated else len(names) + 1)[0]


def may_use_root(inventory: Inventory, device: Device) -> bool:
    """Not on a host whose fabrics all have us as a tenant."""
    if not isinstance(device, Host):
        return True
    fabrics = {nic.fabric for nic in device.nics.values()} or inventory.fabrics
    return any(inventory.fabrics[name].scope != "tenant" for name in fabrics)


def collect(
    inventory: Inventory,
    transport: Transport,
    purpose: Purpose,
    *,
    names: Collection[str] | None = None,
    forks: int = 32,
    progress: Progress = silent,
    log_s: int | None = None,
    interval_s: Callable[[DeviceState], float] | None = None,
    overlap: bool = False,
    elsewhere: Callable[[Sequence[str]], Readings] | None = None,
) -> Snapshot:
    """Read every device that we may log in to, or those of them in `names`.

    An audit also reads the last `log_s` seconds of the hosts' kernel logs. `interval_s` gives the
    time between a live device's two readings of its counters. With `overlap`, a device that waits
    out that time keeps its login and gives up its fork. `elsewhere` is offered the devices first,
    and those that it leaves out are read here.
    """
    wanted = None if names is None else set(names)
    chosen = [d.name for d in inventory.managed() if wanted is None or d.name in wanted]
    found, failed = elsewhere(chosen) if elsewhere else ({}, {})
    here, missed = read_devices(
        inventory,
        transport,
        purpose,
        [name for name in chosen if name not in found and name not in failed],
        forks=forks,
        progress=progress,
        log_s=log_s,
        interval_s=interval_s,
        overlap=overlap,
    )
    found, failed = found | here, failed | missed
    states = {name: found[name] for name in chosen if name in found}
    unreachable = {name: failed[name] for name in chosen if name in failed}
    completed, seen = complete(inventory, states)
    subnets = None
    if purpose is Purpose.AUDIT:
        subnets = read_subnets(completed, states, transport, interval=INTERVAL_S, selected=wanted)
    return Snapshot(completed, states, unreachable, seen, declared=inventory, subnets=subnets)


def read_devices(
    inventory: Inventory,
    transport: Transport,
    purpose: Purpose,
    chosen: Sequence[str],
    *,
    forks: int,
    progress: Progress = silent,
    log_s: int | None = None,
    interval_s: Callable[[DeviceState], float] | None = None,
    overlap: bool = False,
) -> Readings:
    """The part of `collect` in which no device depends on another."""
    logins = logins_for(forks) if overlap else forks
    each = partial(fan_out, forks=logins, activity=READING)
    fork = threading.Semaphore(forks)

    def begin(name: str, sessions: ExitStack) -> tuple[Visit, DeviceState]:
        device = inventory.device(name)
        session = transport.connect(device, driver_for(device).access)
        sessions.callback(session.close)
        visit = Visit(session, device, may_use_root(inventory, device))
        return visit, visit.read(purpose, log_s)

    def read(name: str) -> DeviceState:
        with ExitStack() as sessions:
            with fork:
                visit, state = begin(name, sessions)
                if not (left := visit.wait_s(interval_s(state) if interval_s else INTERVAL_S)):
                    return visit.count_again(state)
            transport.sleep(left)
            with fork:
                return visit.count_again(state)

    if transport.simulated and purpose is Purpose.AUDIT:
        # A model's clock stands still while it is read, and its logins cost nothing: one wait.
        with ExitStack() as sessions:
            begun, unreachable = each(chosen, lambda n: begin(n, sessions), progress=progress)
            transport.sleep(INTERVAL_S)
            states, lost = each(begun, lambda name: begun[name][0].count_again(begun[name][1]))
            unreachable |= lost
    else:
        states, unreachable = each(chosen, read, progress=progress)
    return states, unreachable
