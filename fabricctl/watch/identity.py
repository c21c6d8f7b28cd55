"""When two findings are the same one, although their rates, words or rivals have changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fabricctl.model.findings import Finding, Severity
from fabricctl.model.inventory import Inventory, Port, ports_in

# The inference moves between these as evidence grows.
_LOSSES = ("silent-loss", "black-hole", "unexplained-loss")


def kinds_like(kind: str) -> tuple[str, ...]:
    return _LOSSES if kind in _LOSSES else (kind,)


def keys(finding: Finding) -> set[tuple[str, str]]:
    """Two findings overlap if they share one."""
    return {(kinds_like(finding.kind)[0], place) for place in finding.places}


def ends(names: Iterable[str]) -> set[Port]:
    """The ports in these components."""
    return {port for name in names for port in ports_in(name)}


def devices(names: Iterable[str]) -> set[str]:
    return {port.device for port in ends(names)}


def declared(inventory: Inventory) -> set[str]:
    """The names of its devices, NICs and cabled ports."""
    nics = (f"{host.name}:{nic}" for host in inventory.hosts.values() for nic in host.nics)
    return {*inventory.hosts, *inventory.switches, *nics, *map(str, inventory.peers())}


def pair_up(old: Sequence[Finding], new: Sequence[Finding]) -> dict[int, int]:
    """For each of `new` that is one of `old`, which. None of `old` is given out twice."""
    at = defaultdict(list)
    for row, finding in enumerate(old):
        for key in keys(finding):
            at[key].append(row)
    offers = [
        (_distance(old[row], finding), column, row)
        for column, finding in enumerate(new)
        for row in {row for key in keys(finding) for row in at.get(key, ())}
    ]
    pairs: dict[int, int] = {}
    taken = set()
    for _, column, row in sorted(offers):
        if column not in pairs and row not in taken:
            pairs[column] = row
            taken.add(row)
    return pairs


def _distance(old: Finding, new: Finding) -> tuple[bool, ...]:
    return (
        new.severity is Severity.INFO,
        old.component != new.component,
        old.component not in new.alternatives,
        old.summary != new.summary,
    )


def updated(old: Finding, new: Finding) -> Finding:
    """The latest words, under the labels that alerts know it by. It never grows milder."""
    if old.component in new.alternatives:
        others = (new.component, *(name for name in new.alternatives if name != old.component))
        new = replace(new, component=old.component, alternatives=others)
    worse = min(old.severity, new.severity, key=list(Severity).index)
    # The counters, which choose the fix of a loss, are asked only when it opens.
    fix = old.fix if old.kind in _LOSSES and old.component == new.component else new.fix
    return replace(new, kind=old.kind, severity=worse, fix=fix)
