"""What an adapter's driver is: its PCI ids, and a table of controls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from fabricctl.drivers.posix import complaint
from fabricctl.model.requests import NOT_FOUND, TIMED_OUT, Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Reading, Unknown, Unsupported, Value
from fabricctl.model.state import Purpose

OUT_OF_SCOPE = Unsupported("reading it needs root, which is out of scope for a tenant")


class Target(NamedTuple):
    """The names by which a control reaches one NIC. One that does not apply is ""."""

    netdev: str = ""
    pci: str = ""
    rdma: str = ""
    port: int = 1
    # Those of `NicDriver.signs` that exist for this NIC, as they are written there.
    signs: frozenset[str] = frozenset()

    def fill(self, template: str) -> str:
        return template.format(netdev=self.netdev, pci=self.pci, rdma=self.rdma, port=self.port)


@dataclass(frozen=True, eq=False)
class Found:
    """What one control read. It is shared between hosts that are alike, so never edit one."""

    settings: Mapping[str, Reading]
    # Whatever else the control needs for an exact undo.
    native: Any = None
    # Keyed like `settings`: who else manages each.
    owners: Mapping[str, str] = field(default_factory=dict)

    def value(self, setting: str) -> Value | None:
        reading = self.settings.get(setting)
        return reading.value if isinstance(reading, Known) else None

    def having(self, values: Mapping[str, Value], native: Any = None) -> "Found":
        settings = {**self.settings, **{name: Known(value) for name, value in values.items()}}
        return Found(settings, self.native if native is None else native, self.owners)


class Step(NamedTuple):
    """One `Edit`. Its changes are the known values that differ in `after`."""

    commands: Sequence[Run]
    undo: Sequence[Run]
    impact: Impact
    after: Found


class Control(ABC):
    """Settings that are read together, and may move each other. Results are cached: be pure."""

    # The settings that it answers for. "dscp.*" covers those that no control names exactly.
    names: tuple[str, ...]
    # What it belongs to: the physical port, the RDMA device that jobs use, the netdev that has
    # the address, or every such card of the host at once (which gets an empty `Target`).
    # NICs that share that object share its edits.
    level: Literal["port", "rdma", "address", "host"] = "port"
    # Whether a survey reads it, in which case it must not need root.
    surveyed = False

    @abstractmethod
    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        """Under an audit, root requests must be read-only: they become sudo rules."""

    @abstractmethod
    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        """One reply for each of `reads`. A `ValueError` or `LookupError` makes all `Unknown`."""

    @abstractmethod
    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        """In order. `wanted` has this control's settings, at least one of which is wrong."""

    @abstractmethod
    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        """Commands that set all of `wanted` on a freshly loaded driver, and are safe to repeat.

        When a script is rendered with no device to read, `found` is empty.
        """

    def effective(self, found: Found, setting: str, value: Value) -> Value:
        return value

    def without_value(self, reading: Unknown | Unsupported) -> Found:
        return Found(dict.fromkeys(self.names, reading))


@dataclass(frozen=True, eq=False)
class NicDriver:
    # The adapter's name by "vendor:device".
    ids: Mapping[str, str]
    # In the order in which they are written. MTU and ARP are the host's, and not listed.
    controls: Callable[[Target], Sequence[Control]]
    # Why a setting that no control names cannot be had.
    lacks: str
    # Paths to test for before anything is read. They may hold {netdev}, {pci} and {rdma}.
    signs: tuple[str, ...] = ()
    # The one of `signs` that shows the vendor's own driver.
    vendor_sign: str = ""
    # By vocabulary name, in `ethtool -S` and in the RDMA port's `hw_counters`. `{P}` is a priority.
    counters: Mapping[str, str] = field(default_factory=dict)
    rdma_counters: Mapping[str, str] = field(default_factory=dict)
    has_optics: bool = True


def as_root(*argv: object, timeout: float | None = None) -> Run:
    return Run(tuple(map(str, argv)), root=True, timeout=timeout)


def failure(tool: str, reply: Reply) -> Unknown | Unsupported:
    """Why a command gave no value."""
    if reply is REFUSED_AS_TENANT:
        return OUT_OF_SCOPE
    if reply.status == NOT_FOUND or f"{tool}: command not found" in reply.err:
        return Unknown(f"{tool} is not installed")
    if reply.status == TIMED_OUT:
        return Unknown(f"{tool} did not answer in time")
    if reply.err.startswith(("sudo:", "Sorry, user")):
        return Unknown(f"sudo refused to run {tool}: `fabricctl sudoers` prints the rules for it")
    if "Operation not supported" in reply.err + reply.out:
        return Unsupported(f"the adapter's driver does not offer it to {tool}")
    return Unknown(f"{tool} failed: {complaint(reply)}")


# Stands in for the reply to a root request that was not sent.
REFUSED_AS_TENANT = Reply(err="out of scope", status=1)
