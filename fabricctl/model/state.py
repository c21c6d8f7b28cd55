"""A device as it was read, in vendor-neutral terms."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from ipaddress import IPv4Network, IPv6Network

from fabricctl.model.activity import Clock, KernelLog, Rise
from fabricctl.model.findings import Finding
from fabricctl.model.infiniband import HostPort, Subnets
from fabricctl.model.inventory import Inventory, Port
from fabricctl.model.machine import JobView, Machine
from fabricctl.model.settings import DEVICE, Reading, Unknown

NOT_READ = Unknown("the device did not report it")


class Purpose(Enum):
    """Why a device is read, which decides what is asked of it."""

    # Identity, link state, MTU, addresses, GIDs, default ToS and neighbours. Never root.
    SURVEY = "survey"
    # Also settings, counters and optics. Root only for listed, read-only commands.
    AUDIT = "audit"
    # Settings, their owners and who is using the device. May expose values in configfs.
    CHANGE = "change"


@dataclass(frozen=True, slots=True)
class Neighbour:
    """The far end as LLDP gives it. `port_ids` holds its id, then its description."""

    system: str
    port_ids: tuple[str, ...]
    # What the system says it is, where the driver reads that.
    description: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Route:
    prefix: IPv4Network | IPv6Network
    # The interfaces and gateway addresses of its next hops.
    via: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Gid:
    index: int
    address: str
    kind: str
    netdev: str


@dataclass(frozen=True, slots=True)
class NicFacts:
    # None for an adapter that no driver knows.
    adapter: str | None
    # The physical port, which has the QoS settings, and the netdev that has the address.
    netdev: str | None
    ip_netdev: str | None
    rdma: str | None
    rdma_port: int = 1
    pci: str | None = None
    firmware: str | None = None
    driver: str | None = None
    vendor_stack: bool = False
    link_layer: str = "Ethernet"
    gids: tuple[Gid, ...] = ()
    # The card's model, as its firmware names it.
    board: str | None = None
    # Only a driver that is built apart from the kernel has one.
    driver_version: str | None = None


@dataclass(slots=True)
class PortState:
    # A key such as "dscp.*", or "*" alone, answers for each setting that has no entry.
    settings: dict[str, Reading] = field(default_factory=dict)
    up: bool | None = None
    gbps: float | None = None
    mac: str | None = None
    # With prefix lengths: "10.0.0.1/31".
    addresses: tuple[str, ...] = ()
    neighbour: Neighbour | None = None
    # Other names under which LLDP or a person may know this port.
    aliases: tuple[str, ...] = ()
    # Cumulative, by the names in `vocabulary.COUNTERS`. An absent one is unknown, not 0.
    counters: dict[str, int] = field(default_factory=dict)
    # The counters' rise between an audit's two readings, and from the last audit to this one.
    recent: Rise | None = None
    since_last: Rise | None = None
    # Lane readings by "rx_dbm", "tx_dbm", "bias_ma" and "celsius".
    optics: dict[str, tuple[float, ...]] = field(default_factory=dict)
    # The module's own limits, keyed like `optics`: low alarm, low warning, high warning and alarm.
    optics_limits: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # Why its "counters" or "optics" are missing, where it should have them. On the `DEVICE`
    # port, any part of the device that its driver could not judge.
    unread: dict[str, str] = field(default_factory=dict)
    # Who else manages a setting, keyed like `settings`: {"pfc.*": "lldpad"}.
    owners: dict[str, str] = field(default_factory=dict)
    # It carries our own connection, so it is never changed.
    management: bool = False
    nic: NicFacts | None = None
    # Of a NIC that runs InfiniBand.
    infiniband: HostPort | None = None

    def reading(self, setting: str) -> Reading:
        found = self.settings.get(setting)
        if found is None:
            key = covering_key(self.settings, setting)
            return NOT_READ if key is None else self.settings[key]
        return found

    def owner(self, setting: str) -> str | None:
        key = covering_key(self.owners, setting) if self.owners else None
        return None if key is None else self.owners[key]


def covering_key(table: Mapping[str, object], setting: str) -> str | None:
    if setting in table:
        return setting
    while "." in setting:
        setting = setting.rpartition(".")[0]
        if f"{setting}.*" in table:
            return f"{setting}.*"
    return "*" if "*" in table else None


@dataclass(slots=True)
class DeviceState:
    """A declared NIC that the host lacks has no entry in `ports`."""

    name: str
    # By NIC or port name. The device's own settings are under `DEVICE`.
    ports: dict[str, PortState] = field(default_factory=dict)
    hostname: str | None = None
    version: str | None = None
    # Of a host: every address, of the management network too.
    addresses: tuple[str, ...] = field(default=(), kw_only=True)
    # A serial number or machine id, to which a plan is bound.
    identity: str | None = None
    # Of a host read for a change: what is using it, or "" when it is idle.
    busy: str | Unknown = NOT_READ
    # Of a switch: whether its running configuration differs from the saved one.
    unsaved: bool | Unknown = False
    notes: list[Finding] = field(default_factory=list)
    # Of an audit: its clock at the later reading of its counters.
    clock: Clock | None = None
    # Of a switch whose static routes were read.
    static_routes: tuple[Route, ...] | None = None
    # It has restarted since the last audit.
    restarted: bool = False
    # Of a host, where `--since` asked for it.
    kernel_log: KernelLog | Unknown | None = None
    # Of a host's audit.
    machine: Machine | Unknown | None = None
    job: JobView | None = None
    # The driver's own view of the configuration, from which it builds exact undo commands.
    native: object = None

    def reading(self, port: str, setting: str) -> Reading:
        state = self.ports.get(port)
        return NOT_READ if state is None else state.reading(setting)

    def cabled_ports(self) -> dict[str, PortState]:
        """Every port, without the entry for the device itself."""
        return {name: port for name, port in self.ports.items() if name != DEVICE}


@dataclass(frozen=True)
class Snapshot:
    """The fabric as it was read."""

    # Completed from the devices: detected adapters and NICs, and links where none were declared.
    inventory: Inventory
    states: Mapping[str, DeviceState]
    # Why, for each device that was asked and gave no state.
    unreachable: Mapping[str, str] = field(default_factory=dict)
    # The far end of each port by LLDP, where it is a port of the inventory. Both directions.
    seen: Mapping[Port, Port] = field(default_factory=dict)
    # The inventory as its owner wrote it.
    declared: Inventory | None = None
    # Of an audit: what sweeps and UFM add on InfiniBand.
    subnets: Subnets | None = None

    def port(self, port: Port) -> PortState | None:
        state = self.states.get(port.device)
        return None if state is None else state.ports.get(port.name)
