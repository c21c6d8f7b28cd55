"""Each flow's path as legs: stretches on which we know how likely it was to cross each link.

A traced hop is a leg of one link, a hop known only by switch is a leg of the parallel cables,
and the middle of an untraced flow is a leg of every link on a shortest path.
"""

from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from fabricctl.model.inventory import Port, direction
from fabricctl.model.observations import Floats, Ints, Observations
from fabricctl.topology import Graph

# Between two NICs whose cabling is unknown, a fault may be on all of their paths or on a few.
PAIR_SHARES = (1, 1 / 4, 1 / 16)
NONE = -1


class Role(Enum):
    LINK = auto()
    SENDER = auto()
    RECEIVER = auto()
    PAIR = auto()


@dataclass(frozen=True)
class Unlisted:
    """Something that flows crossed and the graph lacks. Loss is laid on it as on any link."""

    role: Role
    source: Port
    target: Port | None = None
    # The switch that sends on it.
    switch: str | None = None
    share: float = 1

    @property
    def name(self) -> str:
        return direction(self.source, self.target) if self.target else str(self.source)


@dataclass(frozen=True)
class Legs:
    # Flows by legs.
    taken: csr_array
    # Legs by links: the graph's, then the unlisted.
    shares: csr_array
    unlisted: list[Unlisted]


def find_legs(graph: Graph, observations: Observations) -> Legs:
    return _Finder(graph, observations).run()


class _Finder:
    def __init__(self, graph: Graph, observations: Observations) -> None:
        self.graph = graph
        self.seen = observations
        self.ports = [Port.parse(name) for name in observations.names]
        self.unlisted: dict[Unlisted, int] = {}
        # The first legs are the graph's links, each alone.
        self.leg_count = len(graph)
        every = np.arange(len(graph))
        self.blocks: list[tuple[Ints, Ints, Floats]] = [(every, every, np.ones(len(graph)))]
        self.small_legs: dict[tuple[tuple[int, float], ...], int] = {}
        self.taken: list[tuple[Ints, Ints]] = []

    def run(self) -> Legs:
        traced = self.seen.paths.lengths > 0
        self._follow(np.flatnonzero(traced))
        self._route(np.flatnonzero(~traced))
        rows = [(leg, *each) for links, leg in self.small_legs.items() for each in links]
        table = np.array(rows).reshape(-1, 3)
        self.blocks.append(
            (table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2])
        )
        legs, links, shares = map(np.concatenate, zip(*self.blocks, strict=True))
        shape = (self.leg_count, len(self.graph) + len(self.unlisted))
        flows, taken = (
            np.concatenate(part, dtype=np.int32) for part in zip(*self.taken, strict=True)
        )
        return Legs(
            csr_array(
                (np.ones(len(flows)), (flows, taken)), shape=(len(self.seen), self.leg_count)
            ),
            csr_array((shares, (legs.astype(np.int32), links.astype(np.int32))), shape=shape),
            list(self.unlisted),
        )

    def _follow(self, flows: Ints) -> None:
        """Traced flows, step by step. Each distinct step is looked up once."""
        seen = self.seen
        hops, lengths = seen.paths.hops, seen.paths.lengths[flows]
        ends = np.cumsum(lengths)
        switches: dict[str, int] = {}
        switch_of = np.array(
            [switches.setdefault(p.device, len(switches)) for p in self.ports], int
        )
        # A step leads to a NIC, by its name's number, or to a switch, numbered after the names.
        places = self.ports + [Port(name, "") for name in switches]
        arrivals = switch_of[hops] + len(self.ports)
        onward = np.roll(arrivals, -1)
        onward[ends - 1] = seen.dst[flows]
        for rows, origins, targets, by_switch in (
            (flows, seen.src[flows], arrivals[ends - lengths], False),
            (np.repeat(flows, lengths), hops, onward, True),
        ):
            pairs, which = _distinct_pairs(origins, targets)
            legs = [self._step(self.ports[a], places[b], by_switch) for a, b in pairs]
            self.taken.append((rows, np.array(legs, np.int64)[which]))

    def _step(self, origin: Port, target: Port, by_switch: bool) -> int:
        graph = self.graph
        goal = graph.sink(target)
        if by_switch and origin.name:
            link = graph.link_from(origin)
            links = [link] if link is not None and graph.head[link] == goal else []
        else:
            links = self._between.get((graph.source(origin), goal), [])
        if len(links) == 1:
            return links[0]
        if links:
            return self._small_leg(tuple((link, 1 / len(links)) for link in links))
        return self._unlisted(
            Unlisted(Role.LINK, origin, target, origin.device if by_switch else None)
        )

    def _route(self, flows: Ints) -> None:
        """Untraced flows: the NICs' own cables, and every shortest path between them."""
        src, dst = self.seen.src[flows], self.seen.dst[flows]
        starts = self._end_legs(flows, src, Role.SENDER)
        goals = self._end_legs(flows, dst, Role.RECEIVER)
        middle = np.full(len(flows), NONE)
        placed = (starts != NONE) & (goals != NONE)
        apart = placed & (starts != goals)
        pairs, which = _distinct_pairs(goals[apart], starts[apart])
        middle[apart] = self._middles(pairs)[which]
        unknown = ~placed | (apart & (middle == NONE))
        pairs, which = _distinct_pairs(src[unknown], dst[unknown])
        legs = [
            self._unlisted(
                *(
                    Unlisted(Role.PAIR, self.ports[a], self.ports[b], share=share)
                    for share in PAIR_SHARES
                )
            )
            for a, b in pairs
        ]
        middle[unknown] = np.array(legs, np.int64)[which]
        self.taken.append((flows[middle != NONE], middle[middle != NONE]))

    def _end_legs(self, flows: Ints, nics: Ints, role: Role) -> Ints:
        """Note the leg at one end of each flow, and give the node at which it meets the middle."""
        distinct, which = np.unique(nics, return_inverse=True)
        ends = [self._end(self.ports[nic], role) for nic in distinct.tolist()]
        legs, nodes = np.array(ends, np.int64).reshape(-1, 2)[which].T
        self.taken.append((flows[legs != NONE], legs[legs != NONE]))
        return np.asarray(nodes)

    def _end(self, nic: Port, role: Role) -> tuple[int, int]:
        sink = self.graph.sink(nic)
        if sink is None or self.graph.is_switch(sink):
            return self._unlisted(Unlisted(role, nic)), NONE
        switch, last = self.graph.approach(sink)
        if role is Role.SENDER:
            return (last[0] ^ 1, switch) if last else (NONE, sink - 1)
        return (last[0], switch) if last else (NONE, sink)

    def _middles(self, pairs: list[tuple[int, int]]) -> Ints:
        """A leg for each goal and start, or NONE where the paths between them are unknown."""
        by_goal = defaultdict(list)
        for index, (goal, start) in enumerate(pairs):
            by_goal[goal].append((index, start))
        legs = np.full(len(pairs), NONE)
        for goal, members in by_goal.items():
            if self._may_detour(goal):
                continue
            indexes, starts = map(list, zip(*members, strict=True))
            shares = self.graph.shares(starts, goal)
            sizes = np.diff(shares.indptr)
            fresh = self.leg_count + np.arange(len(starts))
            self.blocks.append(
                (np.repeat(fresh, sizes), shares.indices.astype(np.int64), shares.data)
            )
            legs[indexes] = np.where(sizes > 0, fresh, NONE)
            self.leg_count += len(starts)
        return legs

    def _may_detour(self, goal: int) -> bool:
        return any(map(self.graph.may_detour, self.graph.tail[self.graph.into(goal)].tolist()))

    def _unlisted(self, *things: Unlisted) -> int:
        links = [self.unlisted.setdefault(t, len(self.graph) + len(self.unlisted)) for t in things]
        return self._small_leg(tuple(zip(links, (thing.share for thing in things), strict=True)))

    def _small_leg(self, links: tuple[tuple[int, float], ...]) -> int:
        leg = self.small_legs.setdefault(links, self.leg_count)
        self.leg_count += leg == self.leg_count
        return leg

    @cached_property
    def _between(self) -> dict[tuple[int | None, int | None], list[int]]:
        links: dict[tuple[int | None, int | None], list[int]] = defaultdict(list)
        for link, ends in enumerate(
            zip(self.graph.tail.tolist(), self.graph.head.tolist(), strict=True)
        ):
            links[ends].append(link)
        return links


def _distinct_pairs(first: Ints, second: Ints) -> tuple[list[tuple[int, int]], Ints]:
    """The distinct pairs, and which of them each row is.

    A port nearly always leads to the same place, so only the rows that differ are sorted.
    """
    usual = np.full(first.max(initial=0) + 1, NONE)
    usual[first] = second
    used = np.flatnonzero(usual != NONE)
    which = (np.cumsum(usual != NONE) - 1)[first]
    odd = np.flatnonzero(usual[first] != second)
    keys, among = np.unique(first[odd] << 32 | second[odd], return_inverse=True)
    which[odd] = len(used) + among
    firsts, seconds = np.append(used, keys >> 32), np.append(usual[used], keys & 0xFFFFFFFF)
    return list(zip(firsts.tolist(), seconds.tolist(), strict=True)), which
