"""The fabric as its owner declares it, with ranges expanded."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Literal, NamedTuple

from fabricctl.model.errors import Place

Mode = Literal["lossless", "lossy", "pfc-only"]
Routing = Literal["shortest", "dimension-order", "valiant", "other"]
UNMANAGED = "unmanaged"


class Port(NamedTuple):
    """A host's NIC, by its name in the inventory, or a switch's port."""

    device: str
    name: str

    def __str__(self) -> str:
        return f"{self.device}:{self.name}" if self.name else self.device

    @classmethod
    def parse(cls, text: str) -> "Port":
        """The reverse of `str`. A device alone has the empty port."""
        device, _, name = text.partition(":")
        return cls(device, name)


def direction(source: Port, target: Port) -> str:
    """The component name of one direction of a link."""
    return f"{source}->{target}"


def ports_in(component: str) -> list[Port]:
    """The one port that it names, or a direction's source and target."""
    return [Port.parse(end) for end in component.split("->")]


@dataclass(frozen=True, slots=True)
class Override:
    """One profile key set in the inventory. The profile engine validates it."""

    key: str
    value: object
    layer: str
    place: Place


class Secret:
    """Not a dataclass, so that nothing which prints or stores an inventory can spell it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def reveal(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return "(hidden)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Secret) and other.reveal() == self.reveal()

    def __hash__(self) -> int:
        return hash(self.reveal())


@dataclass(frozen=True, slots=True)
class Ssh:
    user: str | None = None
    config_file: Path | None = None
    accept_new_host_keys: bool = False
    # Names of environment variables: an inventory never holds a secret.
    password_env: str | None = None
    enable_env: str | None = None
    # Only an Ansible inventory gives these. An option is what follows ssh's -o.
    options: tuple[str, ...] = ()
    password: Secret | None = None
    sudo_password: Secret | None = None
    enable_password: Secret | None = None


@dataclass(frozen=True, slots=True)
class Fabric:
    name: str
    kind: Literal["roce", "infiniband"] = "roce"
    profile: str | None = None
    mode: Mode | None = None
    cross_rail: bool | None = None
    scope: Literal["owner", "tenant"] = "owner"
    overrides: tuple[Override, ...] = ()
    place: Place | None = None
    # False where LLDP does not run by design, which puts the check of cabling out of scope.
    lldp: bool = True
    ufm: "Ufm | None" = None
    # With any but "shortest", only a trace tells where a flow goes between two switches.
    routing: Routing = "shortest"


@dataclass(frozen=True, slots=True)
class Nic:
    """One physical port of a host, and the endpoint that jobs use on it.

    `netdev`, `pci` and `rdma` each select it. `netdev` may be a bond, a VLAN, a macvlan or a
    virtual function: the host driver finds the port beneath. NICs that name the same `bond`
    are its members, each with a cable of its own. `shares` names the NIC whose cable a second
    RDMA device uses.
    """

    name: str
    fabric: str
    netdev: str | None = None
    pci: str | None = None
    rdma: str | None = None
    adapter: str | None = None
    family: Literal["ipv4", "ipv6"] | None = None
    bond: str | None = None
    shares: str | None = None
    overrides: tuple[Override, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Device:
    name: str
    address: str | None = None
    port: int | None = None
    ssh: Ssh = Ssh()
    groups: tuple[str, ...] = ()
    # In rising precedence: its groups' values, then its own.
    overrides: tuple[Override, ...] = ()
    # Other owners (lldpad, netplan, ...) whose settings we may take over.
    take_over: frozenset[str] = frozenset()
    # Read and judged, never written.
    audit_only: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Host(Device):
    """With no `nics`, as under `--hosts`, the driver reports every RDMA NIC that it finds."""

    nics: Mapping[str, Nic] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, kw_only=True)
class Switch(Device):
    fabric: str
    os: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Ufm(Device):
    """An InfiniBand fabric's manager, which is asked over HTTPS."""

    fabric: str
    url: str
    token_env: str
    ca_file: Path | None = None


@dataclass(frozen=True, slots=True)
class Link:
    a: Port
    b: Port
    gbps: float | None = None
    metres: float | None = None


@dataclass(frozen=True, slots=True)
class Waiver:
    kind: str
    # Globs for devices, ports or directions of links.
    on: tuple[str, ...]
    reason: str
    # The last day on which it holds.
    until: date


@dataclass(frozen=True)
class Inventory:
    fabrics: Mapping[str, Fabric]
    hosts: Mapping[str, Host]
    switches: Mapping[str, Switch]
    links: tuple[Link, ...] = ()
    # None under `--hosts`. Site profiles are found relative to it.
    path: Path | None = None
    waivers: tuple[Waiver, ...] = ()
    # Where `path` is not a file of ours, the text of one that says the same, less the logins.
    equivalent: str | None = field(default=None, repr=False)
    # Whether `path` can be given to Ansible.
    is_ansible: bool = False
    # Reading it opened an Ansible vault, from which any of its values may have come.
    has_vault: bool = False

    def device(self, name: str) -> Host | Switch:
        return self.hosts.get(name) or self.switches[name]

    def managed(self) -> Iterator[Host | Switch]:
        """The devices that we may log in to."""
        yield from self.hosts.values()
        for switch in self.switches.values():
            if switch.os != UNMANAGED and self.fabrics[switch.fabric].scope != "tenant":
                yield switch

    def fabric_of(self, port: Port) -> Fabric:
        device = self.device(port.device)
        owner = device.nics[port.name] if isinstance(device, Host) else device
        return self.fabrics[owner.fabric]

    def fabrics_of(self, names: Collection[str] | None) -> set[str]:
        """Those that the named devices are on, or any device."""
        used = {s.fabric for s in self.switches.values() if names is None or s.name in names}
        for host in self.hosts.values():
            if names is None or host.name in names:
                used.update([nic.fabric for nic in host.nics.values()] or self.fabrics)
        return used

    def peers(self) -> dict[Port, Port]:
        """The far end of each cabled port."""
        return {near: far for k in self.links for near, far in ((k.a, k.b), (k.b, k.a))}
