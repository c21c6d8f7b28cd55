"""Keeps a simulated fabric in the state directory from one command to the next."""

import fcntl
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fabricctl.files.fast_json import compact
from fabricctl.files.lasting import fabric_key
from fabricctl.files.stored import read_document, write_atomically
from fabricctl.files.text import bad_file
from fabricctl.model.errors import FabricctlError
from fabricctl.model.inventory import Host, Inventory
from fabricctl.sim.cabling import with_assumptions
from fabricctl.sim.fabric import Fault, SimFabric
from fabricctl.sim.transport import SimTransport

FORMAT = "fabricctl/simulation/1"


def location(inventory: Inventory, state_dir: Path) -> Path:
    """One simulation for each inventory file, or for each list of hosts."""
    digest = hashlib.sha256(fabric_key(inventory).encode(errors="surrogateescape")).hexdigest()
    return state_dir / "simulations" / f"{digest[:16]}.json"


@contextmanager
def simulation(inventory: Inventory, state_dir: Path) -> Iterator[SimTransport]:
    """The stored fabric, which is stored again however the block ends."""
    path = location(inventory, state_dir)
    with _locked(path):
        fabric = SimFabric(with_assumptions(inventory))
        if path.exists():
            _restore(fabric, path)
        try:
            yield SimTransport(fabric)
        finally:
            with fabric.lock:
                write_atomically(path, _text(fabric))


class SharedSimulation:
    """The stored fabric, for a command that goes on while others change it between its turns."""

    def __init__(self, inventory: Inventory, state_dir: Path) -> None:
        self._path, self._inventory = location(inventory, state_dir), inventory
        self.transport = SimTransport(SimFabric(with_assumptions(inventory)))
        self._seen: object = None

    @contextmanager
    def turn(self, inventory: Inventory) -> Iterator[None]:
        with _locked(self._path):
            if inventory is not self._inventory and _built(inventory) != _built(self._inventory):
                old = self.transport.fabric
                old.hangups.update([*old.inventory.hosts, *old.inventory.switches])
                self.transport.fabric = SimFabric(with_assumptions(inventory))
                self._seen = None
            self._inventory = inventory
            if self._version() != self._seen:
                self._load()
            try:
                yield
            finally:
                # The lock does not keep out this same process, whose change must not be lost.
                if self._version() == self._seen:
                    write_atomically(self._path, _text(self.transport.fabric))
                    self._seen = self._version()

    def _load(self) -> None:
        fabric = self.transport.fabric
        now, self._seen = fabric.now, self._version()
        fabric.built, fabric.saved, fabric.faults, fabric.misconfigured = {}, {}, [], {}
        fabric.recable()
        if self._path.exists():
            _restore(fabric, self._path)
        fabric.now, fabric.transient["touched"] = max(now, fabric.now), True

    def _version(self) -> object:
        try:
            stat = self._path.stat()
        except OSError:
            return None
        return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _built(inventory: Inventory) -> object:
    fabrics = [replace(fabric, place=None) for fabric in inventory.fabrics.values()]
    return fabrics, inventory.hosts, inventory.switches, inventory.links


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = path.with_suffix(".lock").open("w")
    except OSError as error:
        raise FabricctlError(
            f"{path.parent} cannot be written: {error.strerror}", "Choose another --state-dir."
        ) from None
    with lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        yield


def _hardware(fabric: SimFabric, name: str) -> list[Any]:
    """What makes a device another one, which starts from factory defaults again."""
    device = fabric.inventory.device(name)
    if isinstance(device, Host):
        return [[n.name, n.adapter, n.netdev, n.pci, n.rdma] for n in device.nics.values()]
    return [device.os, sorted(fabric.ports(name))]


def _restore(fabric: SimFabric, path: Path) -> None:
    document = read_document(path, FORMAT)
    known = fabric.inventory.hosts.keys() | fabric.inventory.switches.keys()
    try:
        fabric.now = float(document["now"])
        fabric.faults = [Fault(**fault) for fault in document["faults"]]
        fabric.recable()
        fabric.misconfigured = dict(document["misconfigured"])
        injected = [Fault(*f) for each in fabric.misconfigured.values() for f in each["faults"]]
        if not (0 <= fabric.now < 2**37 and all(map(_is_sound, (*fabric.faults, *injected)))):
            raise ValueError
        fabric.saved = {
            name: device["state"]
            for name, device in document["devices"].items()
            if name in known and device["hardware"] == _hardware(fabric, name)
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise bad_file(path, "is damaged", "Start again with: fabricctl sim reset") from None


def _is_sound(fault: Fault) -> bool:
    return type(fault.component) is type(fault.kind) is str and 0 <= fault.rate <= 1


def _document(fabric: SimFabric) -> dict[str, Any]:
    states = fabric.saved | {name: device.state for name, device in fabric.built.items()}
    return {
        "format": FORMAT,
        "now": fabric.now,
        "faults": [asdict(fault) for fault in fabric.faults],
        "misconfigured": fabric.misconfigured,
        "devices": {
            name: {"hardware": _hardware(fabric, name), "state": state}
            for name, state in states.items()
        },
    }


def _text(fabric: SimFabric) -> Iterator[str]:
    """A device at a time, since the whole text of a large fabric takes hundreds of megabytes."""
    document = _document(fabric)
    devices = document.pop("devices")
    yield compact(document).removesuffix("}") + ',"devices":{'
    for number, (name, device) in enumerate(devices.items()):
        yield f"{',' if number else ''}{compact(name)}:{compact(device)}"
    yield "}}"
