"""Carries a run forward or back: phase by phase, batch by batch, under the devices' locks."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from fabricctl.change import canary
from fabricctl.change.batches import Batch, batches
from fabricctl.change.document import PLAN_AGAIN, other_device
from fabricctl.change.fleet import Fleet
from fabricctl.change.guards import busy_hosts, busy_summary, misread, surprises
from fabricctl.change.journal import Entry, Journal, JournalError
from fabricctl.change.leftovers import (
    awaiting_reboot,
    failed_moves,
    failure,
    locks_left,
    steps_left,
)
from fabricctl.change.outcome import Outcome, Status
from fabricctl.change.plan import Phase, Plan, Step, net_changes, stored
from fabricctl.change.planner import merged
from fabricctl.change.stepping import Move, Stepper
from fabricctl.change.undoing import Key, left_alone
from fabricctl.change.wiring import Wiring
from fabricctl.model.errors import FabricctlError
from fabricctl.model.findings import Finding, Report, Severity, Unchecked
from fabricctl.model.settings import Change, Desired
from fabricctl.model.state import DeviceState
from fabricctl.model.words import listing


class _Stop(Exception):
    def __init__(self, status: Status) -> None:
        self.status = status


@dataclass
class Rollout:
    """One command's work on a run. Call `conduct` once, with the steps of that work."""

    fleet: Fleet
    journal: Journal
    prober: canary.Prober | None = None
    # Asked after each canary under --pause-after-canary. Without it the run stops there.
    go_on: Callable[[Step], bool] | None = None
    unchecked: list[Unchecked] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)
    _moves: list[Move] = field(default_factory=list)
    # Those that undo the peers of a step that failed. They are not counted as the run's work.
    _peer_moves: list[Move] = field(default_factory=list)
    # By its entry's number, why a step could not be taken back, or None where it was.
    _stuck: dict[int, str | None] = field(default_factory=dict)
    # Canaries whose larger MTU may not have met a peer's yet.
    _raised_alone: list[Step] = field(default_factory=list)
    _total: int = 0
    _action: str = ""

    def __post_init__(self) -> None:
        self._stepper = Stepper(self.fleet, self.journal, Wiring(self.fleet.inventory))
        self._first_entry = len(self.journal.entries)
        self._settled = False

    def conduct(self, action: str, devices: Collection[str], work: Callable[[], None]) -> Outcome:
        """Do `work` with the devices locked. A refusal before any write is raised."""
        status: Status = "rolled-back" if action == "rollback" else "applied"
        self._action, refusal = action, None
        try:
            self._lock(devices)
            work()
        except _Stop as stop:
            status = stop.status
        except KeyboardInterrupt:
            status = "interrupted"
        except JournalError as error:
            status = "failed"
            self._error(self.fleet.run, f"the journal cannot be written: {error}")
        except FabricctlError as error:
            status, refusal = "failed", None if self._has_written else error
            self._error(self.fleet.run, error.message)
        finally:
            # Also after a bug of ours, as not every platform has a timer that would undo it.
            if self._clean_up():
                status, refusal = "interrupted", None
        if refusal:
            if self.fleet.held:
                refusal.fix += f"\nSome locks may be left: fabricctl unlock {self.fleet.run}"
            raise refusal
        return self._outcome(status)

    def settle(self, skipped: Collection[str] = ()) -> None:
        """Deal with the steps that an earlier process left open."""
        for entry in self.journal.unsettled():
            # Settling a later step may have settled this one.
            if entry.step.device not in skipped and entry in self.journal.unsettled():
                self._settled = True
                if problem := self._stepper.take_back(entry, just_sent=False):
                    self._error(entry.step.device, f"its unfinished step is stuck: {problem}")
                    raise _Stop("failed")

    def require_as_read(self, states: Mapping[str, DeviceState], desired: Desired) -> None:
        """A plan rests on one reading, and a garbled one may have left changes out of it."""
        names = states.keys() & desired.devices.keys()
        _, failures = self.fleet.read(names - self.fleet.states.keys(), "Reading again")
        for name in sorted(names - failures.keys()):
            if moved := misread(states[name], self.fleet.states[name], desired.devices[name]):
                raise FabricctlError(f"The plan is stale: {listing(moved, 3)}.", PLAN_AGAIN)

    def forward(self, plan: Plan) -> None:
        self._stepper.wiring = Wiring(self.fleet.inventory)
        self.notes += (n for n in plan.notes if n.kind in ("pending-reboot", "audit-only"))
        self.unchecked += plan.unchecked
        self._total = len(plan.steps)
        expected = net_changes(plan.steps)
        for name, changes in expected.items():
            if moved := surprises(self.fleet.states[name], changes, written=False):
                raise FabricctlError(f"The plan is stale: {listing(moved, 3)}.", PLAN_AGAIN)
        # A resume also answers for what the run had set before it, which a reboot may yet lose.
        for name, changes in net_changes(e.step for e in reversed(self.journal.standing())).items():
            planned = {(change.port, change.setting) for change in expected.get(name, ())}
            state = self.fleet.states.get(name)
            for change in changes:
                key = change.port, change.setting
                if state and key not in planned and stored(state, *key) == change.new:
                    expected.setdefault(name, []).append(change)
        self._require_idle(plan.steps)
        self.journal.start(self._action)
        for phase, steps in groupby(plan.steps, lambda step: step.phase):
            proven = {kind for passed, kind in self.journal.proven if passed == phase}
            for batch in batches(list(steps), self._stepper.wiring, self.fleet.forks, proven):
                self._advance(phase, batch)
        self._read_back(expected, written=True)
        self.notes += awaiting_reboot(plan.steps)

    def backward(self, skipped: Collection[str] = ()) -> None:
        entries = [e for e in self.journal.standing() if e.step.device not in skipped]
        self._total = len(entries)
        self._require_idle([entry.step for entry in entries])
        self.journal.start(self._action)
        for group in _rounds(entries):
            by_device = {entry.step.device: entry for entry in group}
            steps = [entry.step for entry in group]
            for batch in batches(steps, self._stepper.wiring, self.fleet.forks, None):
                moves = [Move(step, by_device[step.device]) for step in batch.steps]
                self._run(f"Undoing: {steps[0].phase.heading.lower()}", moves)
        expected = net_changes(entry.step for entry in reversed(entries))
        for name, changes in expected.items():
            kept = self._stepper.foreign[name] | self._stepper.stranded[name]
            expected[name] = [c for c in changes if (c.port, c.setting) not in kept]
        self._read_back(expected, written=False)

    @property
    def _has_written(self) -> bool:
        return self._settled or len(self.journal.entries) > self._first_entry

    def _lock(self, devices: Collection[str]) -> None:
        if failures := self.fleet.lock(devices):
            advice = (
                " If another run holds it, wait for that run to end.\n"
                "If that run has died: fabricctl resume RUN, rollback RUN or unlock RUN"
            )
            raise FabricctlError(
                listing([f"{name} cannot be locked: {why}" for name, why in failures.items()], 3),
                "Nothing was changed." + advice * any("run " in why for why in failures.values()),
            )
        for name in devices:
            if why := other_device(self.fleet.states[name], self.journal.identities[name]):
                raise FabricctlError(f"{why}.", "Nothing was changed. Check the inventory.")

    def _clean_up(self) -> bool:
        """Gives whether Ctrl-C came. That gives up only the part at hand, and the rest is told."""
        interrupted = False
        reasons: dict[str, str] = {}
        try:
            self._take_back_unconfirmed()
        except KeyboardInterrupt:
            interrupted = True
        finally:
            # A login that drops now would leave a lock behind a run that has ended: so try twice.
            for _ in range(2):
                try:
                    reasons = self.fleet.unlock()
                except KeyboardInterrupt:
                    interrupted = True
        self.notes += locks_left(self.fleet, reasons)
        return interrupted

    def _require_idle(self, steps: Iterable[Step]) -> None:
        """So that a busy host refuses the run at its start, and not half way."""
        devices = {step.device for step in steps if step.disruptive}
        hosts = {host for name in devices for host in self._stepper.wiring.hosts_behind(name)}
        just_read = self.fleet.held & self.fleet.states.keys()
        _, failures = self.fleet.read(hosts - just_read, "Checking that hosts are idle")
        states = {name: self.fleet.states[name] for name in hosts - failures.keys()}
        if busy := busy_hosts(hosts, states, failures):
            raise FabricctlError(
                f"This would disrupt traffic, and {busy_summary(busy)}.",
                "Nothing was changed. Drain the hosts, and try again.",
            )

    def _advance(self, phase: Phase, batch: Batch) -> None:
        first = batch.steps[0]
        objection = self._objection(self._to_probe(phase, batch))
        self._run(phase.heading, [Move(step) for step in batch.steps], objection)
        if batch.canary_of is not None:
            self.journal.canary_passed(phase, batch.canary_of)
            if self.journal.header.flags.pause_after_canary and len(self._moves) < self._total:
                self.fleet.progress(phase.heading, 1, 1)
                if not (self.go_on and self.go_on(first)):
                    raise _Stop("paused")

    def _to_probe(self, phase: Phase, batch: Batch) -> Sequence[Step]:
        """A canary. A larger packet takes two hosts, so after a larger MTU the next batch too."""
        if batch.canary_of is not None:
            self._raised_alone += batch.steps if phase is Phase.MTU_UP else ()
            return batch.steps if phase.moves_traffic else ()
        canaries, self._raised_alone = self._raised_alone, []
        return (*canaries, *batch.steps) if canaries and phase is Phase.MTU_UP else ()

    def _objection(self, steps: Sequence[Step]) -> Callable[[], str | None] | None:
        # A limit on new logins, which is all that InfiniBand hosts get, moves no packet.
        devices = [s.device for s in steps if any(c.setting != "memlock" for c in s.changes)]
        if self.prober is None or not devices:
            return None
        before = self.prober(devices)
        if before is None:
            gap = Unchecked(devices[0], "no RDMA probe could be sent to check this canary")
            self.unchecked += [gap] * (gap not in self.unchecked)
        return partial(canary.objection, self.prober, devices, before) if before else None

    def _run(
        self, activity: str, moves: list[Move], objection: Callable[[], str | None] | None = None
    ) -> None:
        self.fleet.progress(activity, len(self._moves), self._total)
        self._moves += moves
        if moves[0].undoes:
            self._stepper.undo(moves)
        else:
            self._stepper.carry_out(moves, objection)
        if failed := [move for move in moves if move.failure]:
            self._take_back(move.entry for move in failed)
            self._undo_peers([move.step for move in failed if move.entry and not move.undoes])
            raise _Stop("failed")
        self.fleet.progress(activity, len(self._moves), self._total)

    def _take_back_unconfirmed(self) -> None:
        """By the journal, which also has the steps that were sent to undo or to settle others."""
        ours = [e for e in self.journal.unsettled() if e.number >= self._first_entry]
        # A device's oldest, as settling that settles its undo too.
        oldest = {entry.step.device: entry for entry in ours}
        self._take_back(entry for entry in oldest.values() if entry.number not in self._stuck)

    def _take_back(self, entries: Iterable[Entry | None]) -> None:
        def take_back(entry: Entry) -> None:
            self._stuck[entry.number] = self._stepper.take_back_unconfirmed(entry)

        unsettled = {entry.number for entry in self.journal.unsettled()}
        self.fleet.each([e for e in entries if e and e.number in unsettled], take_back)

    def _undo_peers(self, failed: Sequence[Step]) -> None:
        """So that the two ends of each cable agree again. Earlier phases stay: they are safe."""
        wiring = self._stepper.wiring
        peers = {name for step in failed for name in wiring.neighbours(step.device)}
        # After a resume, a peer may have later phases that rest on its step of this one.
        newest = {entry.step.device: entry for entry in reversed(self.journal.standing())}
        entries = {
            name: entry
            for name, entry in newest.items()
            if entry.status == "done" and name in peers and entry.step.phase is failed[0].phase
        }
        for batch in batches([e.step for e in entries.values()], wiring, self.fleet.forks, None):
            moves = [Move(step, entries[step.device]) for step in batch.steps]
            self._peer_moves += moves
            self._stepper.undo(moves)
            self._take_back(move.entry for move in moves if move.failure)
            summary = "Its step of the same phase was undone too, as its cable peer failed"
            self.notes += (
                Finding("peer-undone", Severity.INFO, move.step.device, summary)
                for move in moves
                if not move.failure
            )

    def _read_back(self, expected: Mapping[str, list[Change]], *, written: bool) -> None:
        """A later step, or another program, may have moved what an earlier one had set."""
        states, failures = self.fleet.read(expected, "Reading back")
        self.unchecked += (
            Unchecked(name, f"not read back at the end: {why}") for name, why in failures.items()
        )
        wrong = {n: surprises(state, expected[n], written=written) for n, state in states.items()}
        for name in filter(wrong.get, wrong):
            self._error(name, f"it did not keep its values: {listing(wrong[name], 3)}")
        if any(wrong.values()):
            raise _Stop("failed")

    def _error(self, component: str, reason: str) -> None:
        self.notes.append(failure(component, reason))

    def _left(self) -> Iterator[Finding]:
        yield from steps_left(self.fleet, self.journal)
        for name, foreign in self._stepper.foreign.items():
            back = self._as_before_the_run(name) if self.journal.rolling_back and foreign else ()
            theirs, stranded = (
                [change for key, change in left.items() if key not in back]
                for left in (foreign, self._stepper.stranded[name])
            )
            yield from left_alone(name, theirs, stranded)

    def _as_before_the_run(self, name: str) -> set[Key]:
        """A reboot can take a value back past several steps at once, which is no one's change."""
        steps = (e.step for e in self.journal.entries if e.step.device == name and e.undoes is None)
        state, changes = self.fleet.states[name], net_changes(steps)[name]
        return {(c.port, c.setting) for c in changes if stored(state, c.port, c.setting) == c.old}

    def _outcome(self, status: Status) -> Outcome:
        failed = failed_moves((*self._moves, *self._peer_moves), self.journal, self._stuck)
        told = *failed, *self.notes, *self._stepper.findings, *self._left()
        findings = merged(dict.fromkeys(told))
        errors = [f"{f.component}: {f.summary}" for f in findings if f.severity is Severity.ERROR]
        # Without this line the run is only listed as unfinished.
        with contextlib.suppress(JournalError):
            self.journal.end(status, errors)
        standing = {entry.number for entry in self.journal.standing()}
        made = [
            move.step.device
            for move in self._moves
            if (move.undoes.number not in standing if move.undoes else _stands(move, standing))
        ]
        report = Report(findings, tuple(self.unchecked), self.fleet.transport.simulated)
        steps, devices = (len(made), self._total), tuple(dict.fromkeys(made))
        return Outcome(status, self.fleet.run, steps, devices, report, self._action == "rollback")


def _stands(move: Move, standing: Collection[int]) -> bool:
    return move.entry is not None and move.entry.status == "done" and move.entry.number in standing


def _rounds(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Stretches of one phase in which no device comes twice, as it can after a resume."""
    current: dict[str, Entry] = {}
    phase = None
    for entry in entries:
        if current and (entry.step.phase is not phase or entry.step.device in current):
            yield list(current.values())
            current = {}
        phase = entry.step.phase
        current[entry.step.device] = entry
    if current:
        yield list(current.values())
