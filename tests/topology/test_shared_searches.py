"""Goals with the same neighbours share one search. Each must still get its own shortest paths."""

import random
from collections import Counter
from itertools import permutations, product

import pytest

from fabricctl.model.inventory import UNMANAGED, Fabric, Host, Inventory, Link, Nic, Port, Switch
from fabricctl.model.state import Snapshot
from fabricctl.probe.routes import Routes
from fabricctl.sim.fabric import SimFabric
from fabricctl.sim.wire import Headers, Wire
from fabricctl.topology import Graph

SEEDS = range(12)


def ragged_fabric(seed):
    """Leaves on some of the spines, a few stray cables, and hosts with one cable or a bond."""
    chance = random.Random(seed)
    leaves, spines = [f"leaf{n}" for n in range(5)], ["spine0", "spine1"]
    pairs = [pair for pair in product(leaves, spines) if chance.random() < 0.7]
    pairs += [chance.sample(leaves + spines, 2) for _ in range(seed % 4)]
    links = [Link(Port(a, f"p{n}"), Port(b, f"p{n}")) for n, (a, b) in enumerate(pairs)]
    hosts = {}
    for name in (f"h{n}" for n in range(6)):
        members = ["a", "b"][: chance.choice((1, 1, 2))]
        bond = "bond0" if len(members) > 1 else None
        nics = {n: Nic(n, "f", f"eth{k}", bond=bond) for k, n in enumerate(members)}
        hosts[name] = Host(name=name, nics=nics)
        links += [Link(Port(name, n), Port(chance.choice(leaves), name + n)) for n in members]
    switches = {name: Switch(name=name, fabric="f", os=UNMANAGED) for name in leaves + spines}
    return Inventory({"f": Fabric("f")}, hosts, switches, tuple(links))


def shortest_paths(graph, source, target):
    """By trying every walk, the shorter first."""
    walks = [((), source.device)]
    for _ in range(len(graph.switches) + 1):
        walks = [
            ((*walk, link), graph.ports[link ^ 1].device)
            for walk, at in walks
            if not walk or at in graph.switches
            for link, port in enumerate(graph.ports)
            if port.device == at and link not in walk and link ^ 1 not in walk
        ]
        if found := {walk for walk, at in walks if at == target.device}:
            return found
    return set()


def nic_pairs(inventory):
    return permutations((Port(host, "a") for host in inventory.hosts), 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_graph_and_the_prober_find_every_shortest_path(seed):
    inventory = ragged_fabric(seed)
    routes = Routes(Snapshot(inventory, {}))
    for source, target in nic_pairs(inventory):
        paths = shortest_paths(routes.graph, source, target)
        assert set(routes.graph.paths(source, target)) == paths
        steps = [set(step) for step in routes._search(source, target)]
        assert steps == [set(step) for step in zip(*paths, strict=True)]


@pytest.mark.parametrize("seed", SEEDS)
def test_each_hop_splits_the_traffic_evenly(seed):
    inventory = ragged_fabric(seed)
    graph = Graph(inventory)
    target, *sources = (Port(host, "a") for host in inventory.hosts)
    found = graph.shares([graph.source(each) for each in sources], graph.sink(target))
    for source, row in zip(sources, found.toarray(), strict=True):
        paths, expected = shortest_paths(graph, source, target), Counter()
        for path in paths:
            share = 1
            for hop in range(len(path)):
                share /= len({other[hop] for other in paths if other[:hop] == path[:hop]})
            expected.update(dict.fromkeys(path, share))
        assert row == pytest.approx([expected[link] for link in range(len(graph))])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_simulator_sends_flows_down_every_shortest_path(seed):
    inventory = ragged_fabric(seed)
    graph, wire = Graph(inventory), Wire(SimFabric(inventory))
    for source, target in nic_pairs(inventory):
        # A bond picks its member without regard to distance.
        if len(wire.cables(source)) > 1:
            continue
        taken = {
            tuple(graph.link_from(each.arrival) ^ 1 for each in wire.path(source, target, headers))
            for headers in (Headers("a", "b", sport) for sport in range(64))
        }
        assert taken == (shortest_paths(graph, source, target) or {(graph.link_from(source),)})
