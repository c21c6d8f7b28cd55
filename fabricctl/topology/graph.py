"""Directed links and equal-cost shortest paths."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from fabricctl.model.inventory import Host, Inventory, Port, direction
from fabricctl.model.observations import Ints

UNREACHABLE = -1


class Graph:
    """Cable `i` of the inventory is the links `2i` (a to b) and `2i + 1` (b to a).

    The first nodes are the switches. Each NIC is two more, one that only sends and one that only
    receives, so no path leads through a host. A bond is one NIC with several cables, and a NIC
    that `shares` a cable is the NIC that owns it.

    `complete` is false where cables may be missing, as when they come from the hosts' LLDP.
    """

    def __init__(self, inventory: Inventory, *, complete: bool = True) -> None:
        self.inventory = inventory
        self.complete = complete
        # The port that each link leaves by. It arrives at `ports[link ^ 1]`.
        self.ports = [port for link in inventory.links for port in (link.a, link.b)]
        self._leaving = {port: link for link, port in enumerate(self.ports)}
        # LLDP may name neighbours that the inventory does not declare.
        others = (port.device for port in self.ports if port.device not in inventory.hosts)
        self.switches = list(dict.fromkeys((*inventory.switches, *others)))
        self._switch_nodes = {name: node for node, name in enumerate(self.switches)}
        self._nic_nodes: dict[Port, int] = {}
        self.node_count = len(self.switches)
        self.tail = np.array([self._add_node(port) for port in self.ports], dtype=np.int64)
        far = self.tail[np.arange(len(self.ports)) ^ 1]
        self.head = far + (far >= len(self.switches))
        remembered = lru_cache(max(16, 2**26 // (len(self.switches) + 1)))
        self._distances, self._searched = remembered(self._distances_to), remembered(self._search)
        self._is_direct = cache(self._leads_only_to_hosts)

    def __len__(self) -> int:
        return len(self.ports)

    def ends(self, link: int) -> tuple[Port, Port]:
        return self.ports[link], self.ports[link ^ 1]

    def name(self, link: int) -> str:
        return direction(*self.ends(link))

    def link_from(self, port: Port) -> int | None:
        """The link that leaves by this very port."""
        return self._leaving.get(port)

    def source(self, port: Port) -> int | None:
        """The node that sends from this port: its switch, or its NIC if that has a cable."""
        node = self._switch_nodes.get(port.device)
        return self._nic_nodes.get(self._endpoint(port)) if node is None else node

    def sink(self, port: Port) -> int | None:
        """The node that receives on this port."""
        node = self.source(port)
        return node if node is None or self.is_switch(node) else node + 1

    def is_switch(self, node: int) -> bool:
        return node < len(self.switches)

    def out_of(self, node: int) -> Ints:
        order, starts = self._by_tail
        return order[starts[node] : starts[node + 1]]

    def into(self, node: int) -> Ints:
        return self.out_of(node if self.is_switch(node) else node - 1) ^ 1

    def distance(self, src: Port, dst: Port) -> int | None:
        """How many links a shortest path has, or None if there is no path."""
        start, goal = self.source(src), self.sink(dst)
        if start is None or goal is None:
            return None
        near, last = self.approach(goal)
        steps = 0 if start == goal else self._steps_from(start, near)
        return None if steps == UNREACHABLE else steps + len(last)

    def next_links(self, at: Port, dst: Port) -> list[int]:
        """The equal-cost links towards `dst` from a NIC, or from any port of a switch."""
        node, goal = self.source(at), self.sink(dst)
        return [] if node is None or goal is None else self._choices(node, goal)

    def paths(self, src: Port, dst: Port) -> Iterator[tuple[int, ...]]:
        """Every shortest path, as its links. Each parallel cable makes a path of its own."""
        start, goal = self.source(src), self.sink(dst)
        if start is None or goal is None:
            return
        stack: list[tuple[int, tuple[int, ...]]] = [(start, ())]
        while stack:
            node, path = stack.pop()
            if node == goal:
                yield path
                continue
            for link in reversed(self._choices(node, goal)):
                stack.append((int(self.head[link]), (*path, link)))

    def shares(self, starts: Sequence[int], goal: int) -> csr_array:
        """Start nodes by links: the share of traffic to `goal`, if each hop splits it evenly.

        It goes a hop at a time, so it costs what the paths hold and not what the fabric does.
        """
        nodes, places = np.unique(np.array(starts, np.int64), return_inverse=True)
        rows, shares = np.arange(len(starts)), np.ones(len(starts))
        found = []
        while len(rows):
            links, counts = self._closer(nodes, goal)
            ways = counts[places]
            taken = _runs((counts.cumsum() - counts)[places], ways)
            rows, shares = rows.repeat(ways), shares.repeat(ways) / ways.repeat(ways)
            found.append((shares, rows, links[taken]))
            # Traffic from one start that meets again goes on as one.
            nodes, arrivals = np.unique(self.head[links], return_inverse=True)
            met, which = np.unique(rows * len(nodes) + arrivals[taken], return_inverse=True)
            rows, places = np.divmod(met, len(nodes))
            shares = np.asarray(np.bincount(which, shares), np.float64)
        shares, rows, links = map(np.concatenate, zip(*found, strict=True))
        return csr_array((shares, (rows, links)), shape=(len(starts), len(self)))

    def reachable(self, src: Port, dst: Port) -> bool:
        """Whether two NICs are meant to reach each other. A rail is the NICs of one name."""
        fabric = self.inventory.fabric_of(src)
        if src == dst or fabric.name != self.inventory.fabric_of(dst).name:
            return False
        if self._is_direct(src) or self._is_direct(dst):
            return self.distance(src, dst) is not None
        if fabric.cross_rail is False and self._endpoint(src).name != self._endpoint(dst).name:
            return False
        cabled = self.source(src) is not None and self.source(dst) is not None
        if cabled and self.complete and not fabric.cross_rail:
            return self.distance(src, dst) is not None
        return True

    def may_detour(self, node: int) -> bool:
        """Whether it is a switch of a fabric whose routes are not all shortest paths."""
        switch = self.inventory.switches.get(self.switches[node]) if self.is_switch(node) else None
        return switch is not None and self.inventory.fabrics[switch.fabric].routing != "shortest"

    def _leads_only_to_hosts(self, nic: Port) -> bool:
        node = self.source(nic)
        return node is not None and not self.is_switch(int(self.head[self.out_of(node)].min()))

    def _endpoint(self, port: Port) -> Port:
        host: Host | None = self.inventory.hosts.get(port.device)
        nic = host.nics.get(port.name) if host else None
        if host is None or nic is None:
            return port
        if nic.shares:
            nic = host.nics[nic.shares]
        if nic.bond:
            nic = next(member for member in host.nics.values() if member.bond == nic.bond)
        return port if nic.name == port.name else Port(port.device, nic.name)

    def _add_node(self, port: Port) -> int:
        if port.device in self._switch_nodes:
            return self._switch_nodes[port.device]
        node = self._nic_nodes.setdefault(self._endpoint(port), self.node_count)
        if node == self.node_count:
            self.node_count += 2
        return node

    def approach(self, goal: int) -> tuple[int, list[int]]:
        """The switch and link that lead to a NIC with one cable: one search serves a leaf."""
        last = self.into(goal)
        if not self.is_switch(goal) and len(last) == 1 and self.is_switch(self.tail[last[0]]):
            return int(self.tail[last[0]]), [int(last[0])]
        return goal, []

    def _choices(self, node: int, goal: int) -> list[int]:
        near, last = self.approach(goal)
        if node == near:
            return last
        links = self.out_of(node)
        closer = self._steps_after(links, near) == self._steps_from(node, near) - 1
        choices: list[int] = links[closer].tolist()
        return choices

    def _closer(self, nodes: Ints, goal: int) -> tuple[Ints, Ints]:
        """The links that lead nearer to `goal`, node after node, and how many each node has."""
        order, starts = self._by_tail
        sizes = np.where(nodes == goal, 0, starts[nodes + 1] - starts[nodes])
        links, owners = order[_runs(starts[nodes], sizes)], np.arange(len(nodes)).repeat(sizes)
        steps = self._steps_after(links, goal)
        links, owners, steps = (each[steps != UNREACHABLE] for each in (links, owners, steps))
        least = np.full(len(nodes), self.node_count, np.int32)
        np.minimum.at(least, owners, steps)
        closer = steps == least[owners]
        return links[closer], np.bincount(owners[closer], minlength=len(nodes))

    def _steps_from(self, node: int, goal: int) -> int:
        if self.is_switch(node):
            return int(self._distances(goal)[node])
        onward = self._steps_after(self.out_of(node), goal).tolist()
        return min((steps + 1 for steps in onward if steps != UNREACHABLE), default=UNREACHABLE)

    def _steps_after(self, links: Ints, goal: int) -> NDArray[np.int32]:
        """The distance to `goal` from where each link arrives."""
        heads = self.head[links]
        steps: NDArray[np.int32] = self._distances(goal).take(heads, mode="clip")
        steps[heads == goal] = 0
        return steps

    def _distances_to(self, goal: int) -> NDArray[np.int32]:
        """Each switch's distance to `goal`, then one for every NIC, from which nothing goes on.

        To search the NICs too would cost every leaf as much as the fabric has hosts.
        """
        before = np.unique(self.tail[self.into(goal)])
        steps = self._searched(tuple(before[before < len(self.switches)].tolist()))
        if self.is_switch(goal):
            steps = steps.copy()
            steps[goal] = 0
        return steps

    def _search(self, last: tuple[int, ...]) -> NDArray[np.int32]:
        """The distances to a node next to these switches. Leaves with the same spines share it."""
        steps = np.full(len(self.switches) + 1, UNREACHABLE, np.int32)
        if last:
            found = dijkstra(self._trunks, indices=last, unweighted=True, min_only=True)
            steps[:-1] = np.where(np.isfinite(found), found + 1, UNREACHABLE)
        return steps

    @cached_property
    def _trunks(self) -> csr_array:
        size = len(self.switches)
        between = (self.head < size) & (self.tail < size)
        where = (self.head[between].astype(np.int32), self.tail[between].astype(np.int32))
        return csr_array((np.ones(between.sum()), where), shape=(size, size))

    @cached_property
    def _by_tail(self) -> tuple[Ints, Ints]:
        order = np.argsort(self.tail, kind="stable")
        return order, np.searchsorted(self.tail[order], np.arange(self.node_count + 1))


def _runs(firsts: Ints, lengths: Ints) -> Ints:
    """`range(first, first + length)` for each, joined."""
    shifts: Ints = (firsts + lengths - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))
