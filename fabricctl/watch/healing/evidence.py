"""Which cables and hosts a finding is about."""

import random
from collections.abc import Iterable, Set
from functools import cached_property

from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Inventory, Link, Port, direction, ports_in

LOSS = frozenset({"silent-loss", "black-hole"})
# A link that spoils frames loses them too, and is shut if probes confirm that it does.
LOSSY_LINK = LOSS | {"bit-errors", "optics-degraded"}
BAD_NIC = LOSSY_LINK | {
    *("link-down", "link-flapping", "link-degraded", "pfc-storm"),
    *("pcie-degraded", "pcie-errors", "rdma-device-missing"),
}
# How many others are probed beside a suspect, and how many NICs to see that traffic still flows.
CONTROLS, WITNESSES = 2, 8


def errors(report: Report) -> list[Finding]:
    return [finding for finding in report.findings if finding.severity is Severity.ERROR]


def is_thin(finding: Finding) -> bool:
    """A finding with alternatives always has `confirm`, however strong its evidence."""
    return finding.confirm is not None and not finding.alternatives


def cable_name(ends: Iterable[Port]) -> str:
    return direction(*sorted(ends))


def both_ways(a: Port, b: Port) -> list[str]:
    return [direction(a, b), direction(b, a)]


def some(components: Iterable[str], most: int, seed: str) -> list[str]:
    ordered = sorted(components)
    return random.Random(seed).sample(ordered, min(most, len(ordered)))


class Places:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory

    @cached_property
    def peers(self) -> dict[Port, Port]:
        return self.inventory.peers()

    @cached_property
    def trunks(self) -> dict[str, Link]:
        """The cables between two switches, by name."""
        switches = self.inventory.switches
        return {
            cable_name((link.a, link.b)): link
            for link in self.inventory.links
            if link.a.device in switches and link.b.device in switches
        }

    def controls(self, trunk: str, among: Set[str]) -> list[str]:
        """Others to probe beside it. Two on one leaf share its NICs' rate, and take longer."""
        hosts = self.inventory.hosts
        leaves = {far.device for near, far in self.peers.items() if near.device in hosts}

        def leaves_of(name: str) -> set[str]:
            return {end.device for end in ports_in(name)} & leaves

        others, chosen = some(among - {trunk}, len(among), trunk), [trunk]
        while others and len(chosen) <= CONTROLS:
            taken = set().union(*map(leaves_of, chosen))
            chosen.append(next((n for n in others if taken.isdisjoint(leaves_of(n))), others[0]))
            others.remove(chosen[-1])
        return chosen[1:]

    def cable(self, component: str) -> tuple[Port, Port] | None:
        """Of a port, or of a direction of a declared link."""
        near, *far = ports_in(component)
        peer = self.peers.get(near)
        return (near, peer) if peer and far in ([], [peer]) else None

    def trunk(self, component: str) -> str | None:
        cable = self.cable(component)
        return name if cable and (name := cable_name(cable)) in self.trunks else None

    def hosts(self, component: str) -> set[str]:
        """Of a NIC, of its cable, or of the switch port at that cable's other end."""
        ends = self.cable(component) or ports_in(component)
        return {end.device for end in ends if end.device in self.inventory.hosts}
