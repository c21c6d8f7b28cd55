"""The paths that a flow may take, narrowed to the one that a trace shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from ipaddress import ip_interface

from fabricctl.model.inventory import Port
from fabricctl.model.settings import Known
from fabricctl.model.state import Snapshot
from fabricctl.probe.endpoints import Steering, parse_address
from fabricctl.probe.flows import Flow, Pair, Route
from fabricctl.topology import Graph

Nodes = frozenset[int]


class Routes:
    def __init__(self, snapshot: Snapshot) -> None:
        inventory = snapshot.inventory
        # Cables that only LLDP gave may be just those that the hosts can see.
        declared = snapshot.declared or inventory
        self.graph = Graph(inventory, complete=len(declared.links) == len(inventory.links))
        self.tails: list[int] = self.graph.tail.tolist()
        self.heads: list[int] = self.graph.head.tolist()
        self.down = {
            link
            for link in range(len(self.graph))
            if any((p := snapshot.port(end)) and p.up is False for end in self.graph.ends(link))
        }
        self._owners = _address_owners(snapshot)
        self._recognised = {self.graph.source(port) for port in self._owners.values()}
        # A NIC's address tells that of its own switch port, which other hosts' traces never meet.
        facing_nics = {
            self.graph.ports[n]
            for n, head in enumerate(self.heads)
            if not self.graph.is_switch(head)
        }
        self._recognised_on_trunks = set(
            map(self.graph.source, {*self._owners.values()} - facing_nics)
        )
        self._sprayed = {
            switch.fabric
            for name, switch in inventory.switches.items()
            if name in snapshot.states
            and snapshot.states[name].reading("", "adaptive_routing") == Known(True)
        }
        self._choices: dict[tuple[int, ...], bool] = {}
        self._only_cable = cache(self._find_only_cable)
        self._neighbours = cache(self._find_neighbours)
        self._possible: dict[Pair, Route] = {}
        self._ttls: dict[Pair, tuple[int, ...]] = {}
        self._between: dict[tuple[Nodes, Nodes | int], tuple[tuple[int, ...], Nodes]] = {}
        self._steps: dict[tuple[int, ...], tuple[tuple[int, ...], Nodes]] = {}

    def possible(self, pair: Pair) -> Route:
        """Every shortest path. Empty where the known cables do not join the two."""
        if pair not in self._possible:
            self._possible[pair] = self._search(pair.source.port, pair.target.port)
        return self._possible[pair]

    def may_detour(self, pair: Pair) -> bool:
        """Whether its flows need not take a shortest path: by design, or as none is left whole."""
        route = self.possible(pair)
        if len(route) <= 2:
            return False
        if self.graph.may_detour(self.heads[route[0][0]]):
            return True
        if not self.down or all(map(self.down.isdisjoint, route)):
            return False
        return not self.connected([tuple(n for n in step if n not in self.down) for step in route])

    def untraced(self, pair: Pair) -> Route:
        """What is known of a flow's path without a trace."""
        return () if self.may_detour(pair) else self.possible(pair)

    def is_sprayed(self, flow: Flow) -> bool:
        return flow.pair.source.fabric in self._sprayed

    def ttls(self, pair: Pair) -> list[int]:
        """The TTLs that expire just after each choice of path. None reaches the far NIC."""
        if pair not in self._ttls:
            self._ttls[pair] = tuple(self._find_ttls(pair))
        return list(self._ttls[pair])

    def _find_ttls(self, pair: Pair) -> list[int]:
        route, source = self.possible(pair), pair.source
        # An adapter picks a bond's member by a hash of its own, which a trace cannot copy.
        hidden = source.steering in (Steering.UNKNOWN, Steering.LID)
        if hidden or not route or len(route[0]) > 1 or source.fabric in self._sprayed:
            return []
        if self.may_detour(pair):
            seen = any(self.heads[link] in self._recognised_on_trunks for link in route[-2])
            return list(range(2, len(route))) if seen else []
        return [ttl for ttl, step in enumerate(route[:-1], 1) if self._is_visible_choice(step)]

    def _is_visible_choice(self, step: tuple[int, ...]) -> bool:
        if step not in self._choices:
            branches = len(step) > len({self.tails[link] for link in step})
            self._choices[step] = branches and any(self.heads[n] in self._recognised for n in step)
        return self._choices[step]

    def traced(self, pair: Pair, answers: Iterable[str | None]) -> Route:
        """The shortest paths that agree with a trace. Empty if it left them all."""
        steps = list(self.possible(pair))
        for answer in answers:
            owner = self.owner(answer) if answer else None
            if owner is None:
                continue
            for index, step in enumerate(steps):
                if arriving := self.arriving(step, owner):
                    steps[index] = arriving
                    break
            else:
                return ()
        return self.connected(steps)

    def arriving(self, step: tuple[int, ...], owner: Port) -> tuple[int, ...]:
        """The links of a step that lead to this port, or else to its switch."""
        node, leaving = self.graph.source(owner), self.graph.link_from(owner)
        if leaving is not None and leaving ^ 1 in step:
            return (leaving ^ 1,)
        return tuple([link for link in step if self.heads[link] == node])

    def hops(self, route: Route) -> tuple[str, ...]:
        """Each switch's egress port, or the switch alone. Empty unless every switch is known."""
        hops = []
        for step in route[1:]:
            if len({self.tails[link] for link in step}) > 1:
                return ()
            port = self.graph.ports[step[0]]
            hops.append(str(port) if len(step) == 1 else port.device)
        return tuple(hops)

    def owner(self, address: str) -> Port | None:
        return self._owners.get(address) or self._owners.get(str(parse_address(address)))

    def _search(self, source: Port, target: Port) -> Route:
        first, last = self._only_cable(source), self._only_cable(target)
        if first is None or last is None or source == target:
            return self._search_whole(source, target)
        middle = self._onward((first,), self.heads[last], target)
        return ((first,), *middle, (last ^ 1,)) if all(middle) else ()

    def _find_neighbours(self, node: int) -> Nodes:
        return frozenset(self.tails[link] for link in self.graph.into(node).tolist())

    def _find_only_cable(self, nic: Port) -> int | None:
        node = self.graph.source(nic)
        links = [] if node is None else self.graph.out_of(node).tolist()
        return links[0] if len(links) == 1 and self.graph.is_switch(self.heads[links[0]]) else None

    def _search_whole(self, source: Port, target: Port) -> Route:
        goal = self.graph.sink(target)
        if goal is None or self.graph.distance(source, target) is None:
            return ()
        first = tuple(self.graph.next_links(source, target))
        near, last = self.graph.approach(goal)
        return (first, *self._onward(first, near, target), *([tuple(last)] if last else []))

    def _onward(self, step: tuple[int, ...], goal: int, target: Port) -> Route:
        """The steps after this one, of which the last is empty if there is no way.

        Goals with the same neighbours share every step but the last, so nothing is worked out or
        kept for each pair of leaves.
        """
        nodes, beside = frozenset(map(self.heads.__getitem__, step)), self._neighbours(goal)
        steps = []
        while nodes and goal not in nodes:
            key = nodes, beside if nodes.isdisjoint(beside) else goal
            if key not in self._between:
                switches = (Port(self.graph.switches[node], "") for node in sorted(nodes))
                step = tuple(link for at in switches for link in self.graph.next_links(at, target))
                # A leaf has the same way up to every other pod, so one copy is kept.
                reached = frozenset(map(self.heads.__getitem__, step))
                self._between[key] = self._steps.setdefault(step, (step, reached))
            step, nodes = self._between[key]
            steps.append(step)
        return tuple(steps)

    def connected(self, steps: list[tuple[int, ...]]) -> Route:
        """Without the links that no longer lie on a whole path."""
        for index in range(1, len(steps)):
            reached = {self.heads[link] for link in steps[index - 1]}
            steps[index] = tuple([link for link in steps[index] if self.tails[link] in reached])
        for index in reversed(range(len(steps) - 1)):
            onward = {self.tails[link] for link in steps[index + 1]}
            steps[index] = tuple(link for link in steps[index] if self.heads[link] in onward)
        return tuple(steps) if all(steps) else ()


def either(before: Route, after: Route) -> Route:
    """What two traces of one flow allow together."""
    if not before or len(before) != len(after):
        return ()
    # A trace that went unanswered says nothing against the other.
    for narrow, wide in ((before, after), (after, before)):
        if all(set(a) <= set(b) for a, b in zip(narrow, wide, strict=True)):
            return narrow
    return tuple(tuple(sorted({*a, *b})) for a, b in zip(before, after, strict=True))


def _address_owners(snapshot: Snapshot) -> dict[str, Port]:
    """The switch port that has each address, or the switch alone where its ports share one."""
    switches, peers = snapshot.inventory.switches, snapshot.inventory.peers()
    holders: dict[str, set[Port]] = defaultdict(set)
    for name, state in snapshot.states.items():
        for port_name, port in state.ports.items():
            near = Port(name, port_name)
            far = peers.get(near)
            for own, other in _with_far_ends(port.addresses):
                if name in switches:
                    holders[own].add(near)
                # So a switch that we cannot log in to is known by its neighbours' addresses.
                if other and far and far.device in switches and far.device not in snapshot.states:
                    holders[other].add(far)
    return {
        address: min(ports) if len(ports) == 1 else Port(min(ports).device, "")
        for address, ports in holders.items()
        if len({port.device for port in ports}) == 1
    }


def _with_far_ends(addresses: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each address, and the other one of its subnet if that has just two."""
    for text in addresses:
        try:
            interface = ip_interface(text)
        except ValueError:
            continue
        own, spare_bits = interface.ip, interface.max_prefixlen - interface.network.prefixlen
        flip = {1: 1, 2: 3}.get(spare_bits)
        yield str(own), str(type(own)(int(own) ^ flip)) if flip else None
