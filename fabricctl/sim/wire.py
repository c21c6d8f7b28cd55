"""Where the modelled fabric sends a packet, and what becomes of it on the way."""

import hashlib
from collections import deque
from functools import cached_property
from typing import NamedTuple

from fabricctl.model.inventory import Port, direction
from fabricctl.sim.detours import Detours
from fabricctl.sim.device import Forwarding
from fabricctl.sim.fabric import SimFabric

UNMANAGED_PORT = Forwarding(up=True, mtu=9216, priorities=(0,) * 64, pfc=frozenset())
HOP_NS, NS_A_METRE, QUEUE_NS, SLOW_QUEUE_NS = 600, 5, 100, 5_000_000
LOPSIDED_PERCENT = 90
# The share of the frames that a port receives spoilt.
SPOILT = 0.005

Routes = dict[str, list[Port]]


class Headers(NamedTuple):
    """The part of a five-tuple that varies between RoCE flows. InfiniBand has no `sport`."""

    source: str
    target: str
    sport: int | None


class Crossing(NamedTuple):
    """One link of a path: the port at which it arrives, and the share of packets that do."""

    arrival: Port
    mtu: int
    passes: float
    # The share that the device at its end then sends on.
    forwards: float
    # Of the link and that device together: the least delay, and the mean wait in queues.
    floor_ns: float
    queue_ns: float
    clears_dscp: bool
    # How long pauses keep a packet from arriving.
    held_s: float = 0.0


def scramble(*parts: object) -> int:
    """64 bits that depend on nothing but `parts`."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest())


class Wire:
    """The fabric at one moment: routing has converged on the shortest paths that are up."""

    def __init__(self, fabric: SimFabric) -> None:
        self._fabric = fabric
        self._switches = fabric.inventory.switches
        self._ports: dict[Port, Forwarding] = {}
        self._sound: dict[Port, Crossing] = {}
        self._ways: dict[Port, tuple[list[Port], Routes]] = {}
        self._cables: dict[Port, list[Port]] = {}
        # The devices at which a faulty link arrives, and the faulty switches.
        self._near_faults = {f.component.split("->")[-1].partition(":")[0] for f in fabric.faults}
        self._trunks: dict[str, list[tuple[Port, str]]] = {}
        self._routes: dict[frozenset[str], Routes] = {}
        self._searched: dict[tuple[str, ...], Routes] = {}

    @cached_property
    def _detours(self) -> dict[str, Detours]:
        """Only of RoCE fabrics, since InfiniBand's tables know only the destination."""
        inventory = self._fabric.inventory
        return {
            name: Detours(inventory, name)
            for name, each in inventory.fabrics.items()
            if each.routing != "shortest" and each.kind == "roce"
        }

    def forwarding(self, port: Port) -> Forwarding:
        if port not in self._ports:
            modelled = self._fabric.is_modelled(port.device)
            self._ports[port] = (
                self._fabric.device(port.device).forwarding(port.name)
                if modelled
                else UNMANAGED_PORT
            )
        return self._ports[port]

    def cables(self, nic: Port) -> list[Port]:
        """The live cables that a NIC's traffic can use: its own, a borrowed one, or its bond's."""
        if nic not in self._cables:
            self._cables[nic] = self._live_cables(nic)
        return self._cables[nic]

    def _live_cables(self, nic: Port) -> list[Port]:
        nics = self._fabric.inventory.hosts[nic.device].nics
        owner = nics[nics[nic.name].shares or nic.name]
        names = (
            [n.name for n in nics.values() if n.bond == owner.bond] if owner.bond else [owner.name]
        )
        return [port for name in names if self._is_up(port := Port(nic.device, name))]

    def path(self, source: Port, target: Port, headers: Headers) -> list[Crossing]:
        """The links crossed. It stops short of `target` where there is no route."""
        leaving = self._choose(self.cables(source), target, headers)
        crossings: list[Crossing] = []
        detour = self._detour(leaving, target, headers) if leaving and self._detours else {}
        while leaving:
            crossings.append(self._crossing(leaving, headers))
            here = crossings[-1].arrival.device
            if here not in self._switches:
                break
            leaving = detour.get(here) or self.egress(here, target, headers)
        return crossings

    def egress(self, switch: str, target: Port, headers: Headers) -> Port | None:
        if target not in self._ways:
            last = [self._fabric.peers[cable] for cable in self.cables(target)]
            self._ways[target] = last, self._routes_to(frozenset(port.device for port in last))
        last, routes = self._ways[target]
        choices = routes.get(switch) or [port for port in last if port.device == switch]
        return self._choose(choices, target, headers)

    def _detour(self, cable: Port, target: Port, headers: Headers) -> dict[str, Port]:
        """The port by which a flow leaves each switch, where its fabric has routes of its own."""
        peers = self._fabric.peers
        here, *goals = (peers[each].device for each in (cable, *self.cables(target)))
        detours = self._detours.get(self._fabric.inventory.fabric_of(cable).name)
        if not (detours and goals and {here, *goals} <= self._switches.keys()):
            return {}
        waypoints = detours.waypoints(here, goals[0], lambda what, n: scramble(what, headers) % n)
        # Only the last way out of a switch is kept, which cuts out any loop.
        exits = {}
        for waypoint in waypoints:
            routes = self._routes_to(frozenset([waypoint]))
            while here not in goals and (
                port := self._choose(routes.get(here, []), target, headers)
            ):
                exits[here], here = port, peers[port].device
        while here not in goals and (port := self.egress(here, target, headers)):
            exits[here], here = port, peers[port].device
        return exits if here in goals else {}

    def _choose(self, choices: list[Port], target: Port, headers: Headers) -> Port | None:
        if len(choices) < 2:
            return choices[0] if choices else None
        if headers.sport is None:
            # A subnet manager deals a leaf's ports out among the links that lead to it.
            last = self._fabric.peers[target]
            return choices[self._fabric.ports(last.device).index(last.name) % len(choices)]
        seeds = [self._fabric.hash_seed] if self._fabric.hash_seed else []
        luck, index = divmod(scramble(choices[0].device, headers, *seeds), len(choices))
        if choices[0].device in self._near_faults and luck % 100 < LOPSIDED_PERCENT:
            hot = (port for port in choices if self._fabric.has_fault("ecmp-imbalance", port))
            return next(hot, choices[index])
        return choices[index]

    def _crossing(self, leaving: Port, headers: Headers) -> Crossing:
        if leaving not in self._sound:
            arrival, link = self._fabric.peers[leaving], self._fabric.link(leaving)
            mtu = min(self.forwarding(leaving).mtu, self.forwarding(arrival).mtu)
            floor = HOP_NS + NS_A_METRE * ((link and link.metres) or 0)
            passes = 1 - self._fabric.background_loss
            self._sound[leaving] = Crossing(arrival, mtu, passes, 1.0, floor, QUEUE_NS, False)
        sound = self._sound[leaving]
        if sound.arrival.device not in self._near_faults:
            return sound
        link_name, device = direction(leaving, sound.arrival), sound.arrival.device
        kinds = {f.kind for f in self._fabric.faults if f.component in (link_name, device)}
        spoils = any(
            self._fabric.has_fault(kind, sound.arrival)
            for kind in ("bit-errors", "optics-degraded")
        )
        return sound._replace(
            passes=sound.passes * (1 - SPOILT * spoils) * self._survival(link_name, headers),
            forwards=self._survival(device, headers),
            queue_ns=SLOW_QUEUE_NS if "high-latency" in kinds else QUEUE_NS,
            clears_dscp="dscp-rewrite" in kinds,
            held_s=sum(
                f.rate
                for f in self._fabric.faults
                if (f.kind, f.component) == ("paused", link_name)
            ),
        )

    def _survival(self, component: str, headers: Headers) -> float:
        share = 1.0
        for fault in self._fabric.faults:
            if fault.component != component:
                continue
            if fault.kind == "silent-loss":
                share *= 1 - fault.rate
            elif fault.kind == "black-hole":
                share *= scramble("black-hole", component, headers) / 2**64 >= fault.rate
        return share

    def _is_up(self, port: Port) -> bool:
        far = self._fabric.peers.get(port)
        return (
            far is not None
            and self._fabric.carrier(port)
            and self.forwarding(port).up
            and self.forwarding(far).up
        )

    def _trunks_of(self, switch: str) -> list[tuple[Port, str]]:
        if switch not in self._trunks:
            peers = self._fabric.peers
            ports = (Port(switch, name) for name in self._fabric.ports(switch))
            self._trunks[switch] = [
                (port, peers[port].device)
                for port in ports
                if peers[port].device in self._switches
                and self._is_up(port)
                and not any(self._fabric.has_fault("withdrawn", e) for e in (port, peers[port]))
            ]
        return self._trunks[switch]

    def _routes_to(self, goals: frozenset[str]) -> Routes:
        """Each switch's equal-cost ports toward the nearest of `goals`."""
        if goals not in self._routes:
            last: Routes = {}
            for goal in sorted(goal for goal in goals if goal in self._switches):
                for port, far in self._trunks_of(goal):
                    if far not in goals:
                        last.setdefault(far, []).append(self._fabric.peers[port])
            self._routes[goals] = self._search(tuple(last)) | last | {goal: [] for goal in goals}
        return self._routes[goals]

    def _search(self, goals: tuple[str, ...]) -> Routes:
        """Leaves with the same spines share the routes to those, so a plane is searched once."""
        if goals not in self._searched:
            distance = dict.fromkeys(goals, 0)
            routes: Routes = {}
            waiting = deque(distance)
            while waiting:
                near = waiting.popleft()
                for port, far in self._trunks_of(near):
                    if far not in distance:
                        distance[far] = distance[near] + 1
                        waiting.append(far)
                    if distance[far] > distance[near]:
                        routes.setdefault(far, []).append(self._fabric.peers[port])
            self._searched[goals] = routes
        return self._searched[goals]
