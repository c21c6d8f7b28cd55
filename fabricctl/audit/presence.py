"""Whether the devices, ports and links are there at all."""

from fabricctl.audit.subject import Results, Subject, finds
from fabricctl.model.findings import Finding, Severity, Unchecked
from fabricctl.model.inventory import UNMANAGED, Port
from fabricctl.model.settings import DEVICE
from fabricctl.model.state import PortState
from fabricctl.model.words import listing
from fabricctl.snapshot.compare import respelling

LINK_FIX = "Check the cable, both modules, and that both ports are enabled at one speed and FEC"


@finds("out-of-scope")
def devices_answer(subject: Subject) -> Results:
    """A device that could not be read is unchecked. One that we may not read is out of scope."""
    for name, reason in subject.snapshot.unreachable.items():
        yield Unchecked(name, reason)
    inventory = subject.inventory
    managed = {device.name for device in inventory.managed()}
    for unmanaged, why in ((True, "it is unmanaged"), (False, "the scope is tenant")):
        names = [
            name
            for name, switch in inventory.switches.items()
            if name not in managed and (switch.os == UNMANAGED) == unmanaged
        ]
        if names:
            summary = f"The switch's settings were not read: {why}"
            yield Finding("out-of-scope", Severity.INFO, names[0], summary, also=tuple(names[1:]))


@finds("rdma-device-missing", "adapter-mismatch", "port-missing")
def ports_exist(subject: Subject) -> Results:
    """Each declared NIC and switch port exists, and each NIC is the declared adapter."""
    for name, state in subject.snapshot.states.items():
        host = subject.declared.hosts.get(name)
        if host is None:
            continue
        if not host.nics and not state.cabled_ports():
            yield _missing_nic(name, "The host has no RDMA device")
        for nic in host.nics.values():
            component = f"{name}:{nic.name}"
            port = state.ports.get(nic.name)
            if port is None:
                selector = nic.netdev or nic.pci or nic.rdma
                yield _missing_nic(component, f"The host has no NIC that matches {selector}")
            elif port.nic and port.nic.rdma is None:
                yield _missing_nic(component, "The NIC has no RDMA device")
            elif port.nic and nic.adapter and port.nic.adapter != nic.adapter:
                yield Finding(
                    "adapter-mismatch",
                    Severity.ERROR,
                    component,
                    f"The inventory says {nic.adapter}, and the adapter is "
                    f"{port.nic.adapter or 'not one that we know'}",
                    fix="Correct the NIC's adapter or its selector in the inventory",
                )
    for end in subject.peers:
        switch = subject.snapshot.states.get(end.device)
        if switch and end.device in subject.inventory.switches and end.name not in switch.ports:
            yield Finding(
                "port-missing",
                Severity.ERROR,
                str(end),
                "The switch has no such port",
                (f"It has {listing(list(switch.cabled_ports())) or 'none'}",),
                respelling(switch, end.name),
            )


def _missing_nic(component: str, summary: str) -> Finding:
    fix = "Load the adapter's RDMA driver, and compare the inventory with: rdma link show"
    return Finding("rdma-device-missing", Severity.ERROR, component, summary, fix=fix)


@finds("link-down", "link-degraded")
def links_are_up(subject: Subject) -> Results:
    """Each link is up, at no less than its declared speed."""
    for link in subject.inventory.links:
        if subject.is_infiniband(link.a) or subject.is_infiniband(link.b):
            continue
        ends = {end: s for end in (link.a, link.b) if (s := subject.snapshot.port(end))}
        yield from _link_state(ends, link.gbps)
    loose = {port: nic for port, nic in subject.nics.items() if port not in subject.peers}
    up_somewhere = {port.name for port, nic in subject.nics.items() if nic.up}
    hosts_with_a_link = {port.device for port, nic in subject.nics.items() if nic.up}
    for port, nic in loose.items():
        # A NIC that nobody declared may just be a card's uncabled second port.
        spare = port.name not in up_somewhere and port.device in hosts_with_a_link
        if (subject.is_declared(port) or not spare) and not subject.is_infiniband(port):
            yield from _link_state({port: nic}, None)


def _link_state(ends: dict[Port, PortState], gbps: float | None) -> Results:
    down = [str(end) for end, state in ends.items() if state.up is False]
    slow = {str(end): s.gbps for end, s in ends.items() if gbps and s.gbps and s.gbps < gbps}
    if down:
        evidence = tuple(f"{end} reports no link" for end in down)
        summary = "The link is down"
        yield Finding(
            "link-down", Severity.ERROR, down[0], summary, evidence, LINK_FIX, tuple(down[1:])
        )
    elif ends and not any(state.up for state in ends.values()):
        yield Unchecked(str(next(iter(ends))), "its link state could not be read")
    elif slow:
        first, *others = slow
        summary = f"The link runs at {slow[first]:g} Gb/s, and the inventory says {gbps:g}"
        yield Finding("link-degraded", Severity.ERROR, first, summary, (), LINK_FIX, tuple(others))


@finds(
    "memlock-low",
    "not-persistent",
    "mode-fallback",
    "unknown-adapter",
    "unsupported",
    "headroom-too-small",
    "ecmp-imbalance",
    "unmanaged-switch",
    "unused-override",
)
def notes(subject: Subject) -> Results:
    """What the profile engine and the drivers have to say."""
    yield from subject.desired.notes
    for state in subject.snapshot.states.values():
        yield from state.notes
        unread = state.ports[DEVICE].unread if DEVICE in state.ports else {}
        yield from (Unchecked(state.name, f"its {part}: {why}") for part, why in unread.items())
