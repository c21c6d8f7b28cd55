"""How long a finding must last before it opens. Congestion drops probes too, and passes."""

from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from fabricctl.diagnose.witnesses import SENDER_DROPS, witnessed
from fabricctl.model.activity import rise
from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Port
from fabricctl.model.state import DeviceState, Snapshot
from fabricctl.model.vocabulary import BAD_FRAMES
from fabricctl.probe.inquiry import Loss
from fabricctl.watch import identity

# What follows the load must outlast a job's busy phase.
LOAD_S = 900.0
LOAD_KINDS = ("high-latency", "ecmp-imbalance")
# Where no counter can say that it is not congestion.
UNWITNESSED_S = 60.0
# While routes converge round a link that went down, flows over it lose everything.
REROUTE_S, HEAVY = 15.0, 0.2
# What a link must lose of flows that cross no port that discards.
OWN_LOSSES = 3
MOST_SWITCHES, KEPT_READINGS = 8, 3


class Witnesses:
    """The discard counters of the switches at a lossy link. `read` gives them as they are now."""

    def __init__(
        self,
        read: Callable[[Collection[str]], Mapping[str, DeviceState]],
        clock: Callable[[], float],
    ) -> None:
        self._read, self._clock = read, clock
        self._readings: dict[str, deque[tuple[float, DeviceState]]] = {}

    def note(self, snapshot: Snapshot, at: float) -> None:
        """`at` is when the reading had ended."""
        for name in self._readings.keys() - snapshot.inventory.switches.keys():
            del self._readings[name]
        for name in snapshot.inventory.switches.keys() & snapshot.states.keys():
            kept = self._readings.setdefault(name, deque(maxlen=KEPT_READINGS))
            kept.append((at, snapshot.states[name]))

    def hear(
        self, losses: Mapping[Finding, Loss], began: float, snapshot: Snapshot
    ) -> dict[Finding, tuple[Finding, float]]:
        """Each finding with what the counters add to it, and how long it must last.

        Counters are compared with those from before the lost probes `began` to be sent.
        """
        switches = self._readings.keys() & snapshot.states.keys()
        wanted = {
            name
            for finding in losses
            if finding.kind == "silent-loss"
            for name in identity.devices((finding.component, *finding.alternatives)) & switches
        }
        states = dict(self._read(sorted(wanted)[:MOST_SWITCHES])) if wanted else {}
        earlier = replace(snapshot, states={name: self._before(name, began) for name in states})
        for name, state in states.items():
            for label, port in state.ports.items():
                if was := earlier.port(Port(name, label)):
                    port.recent = rise(was.counters, port.counters, None)
        later, heard = replace(snapshot, states=states), {}
        self.note(later, self._clock())
        for finding, loss in losses.items():
            told = finding
            if identity.devices([finding.component]) <= states.keys():
                (told,) = witnessed(Report((finding,)), earlier, later).findings
            heard[finding] = told, _hold(finding, loss, later)
        return heard

    def _before(self, name: str, moment: float) -> DeviceState:
        kept = self._readings[name]
        return next((state for at, state in reversed(kept) if at <= moment), kept[0][1])


def _hold(finding: Finding, loss: Loss, later: Snapshot) -> float:
    if finding.kind == "unexplained-loss":
        return UNWITNESSED_S if finding.severity is Severity.ERROR else LOAD_S
    if finding.kind == "mtu-mismatch":
        return 0.0
    passing = REROUTE_S if loss.worst >= HEAVY or finding.confirm else 0.0
    if finding.kind == "black-hole":
        return REROUTE_S
    counted = [_counted(name, later) for name in (finding.component, *finding.alternatives)]
    if any(each and each[1] for each in counted):
        return passing
    if any(each and each[0] >= loss.lost / 2 for each in counted):
        return LOAD_S
    return UNWITNESSED_S if None in counted or _is_beside_discards(loss, later) else passing


def _is_beside_discards(loss: Loss, later: Snapshot) -> bool:
    """Two congested ports of a switch can look like one lossy link that leads to both."""

    def discards(port: Port) -> int:
        state = later.port(port)
        return state.recent.of(*SENDER_DROPS) if state and state.recent else 0

    elsewhere = sum(lost for ports, lost in loss.by_flow if sum(map(discards, ports)) < lost)
    return elsewhere < min(loss.lost, OWN_LOSSES)


def _counted(component: str, later: Snapshot) -> tuple[int, int] | None:
    """Its discards and its bad frames, or None unless its switches' counters were all read."""
    near, arrow, far = component.partition("->")
    ends: list[tuple[Port, tuple[str, ...], tuple[str, ...]]] = [
        (Port.parse(near), SENDER_DROPS, ())
    ]
    if arrow:
        ends.append((Port.parse(far), ("drops.rx",), BAD_FRAMES))
    elif state := later.states.get(component):
        ends = [(Port(component, name), (*SENDER_DROPS, "drops.rx"), ()) for name in state.ports]
    discards, errors, is_read = 0, 0, False
    for port, drops, damage in ends:
        own = later.port(port)
        if own and own.recent and not own.counters.keys().isdisjoint(drops):
            if not own.recent.lost.isdisjoint(drops):
                return None
            discards, errors = discards + own.recent.of(*drops), errors + own.recent.of(*damage)
            is_read = True
        elif arrow and port.device not in later.inventory.hosts:
            return None
    return (discards, errors) if is_read else None
