"""Takes one batch of steps through write, read-back and confirmation, or back again."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from fabricctl.change.aborting import abort, close_undo_of
from fabricctl.change.document import other_device
from fabricctl.change.fleet import TROUBLE, Fleet, Login
from fabricctl.change.guards import busy_hosts, busy_summary, surprises, trespasses
from fabricctl.change.journal import Entry, Journal, JournalError
from fabricctl.change.plan import Phase, Step
from fabricctl.change.planner import not_saved
from fabricctl.change.undoing import (
    Key,
    booted_values,
    lapsed,
    reverse,
    reverse_by_value,
)
from fabricctl.change.wiring import Wiring
from fabricctl.drivers.base import Rejected
from fabricctl.model.findings import Finding, Severity
from fabricctl.model.settings import Change
from fabricctl.model.state import DeviceState
from fabricctl.model.words import listing
from fabricctl.transport.base import Unreachable

# Seconds. A 400G link can train for a minute, and some switches show a new value a little late.
LINK_WAIT, VALUE_WAIT, TIMER_MARGIN = 90, 3, 20


@dataclass
class Move:
    """One step on its way. To undo an entry, `step` is worked out from the live state."""

    step: Step
    undoes: Entry | None = None
    # Taking back a step that has just failed waits for no idle host.
    urgent: bool = False
    by_value: bool = False
    entry: Entry | None = None
    were_up: Sequence[str] = ()
    verified: bool = False
    failure: str | None = None

    @property
    def open(self) -> bool:
        """Sent, and neither confirmed nor failed."""
        return self.entry is not None and self.entry.status == "begun" and self.failure is None


@dataclass
class Stepper:
    fleet: Fleet
    journal: Journal
    wiring: Wiring
    findings: list[Finding] = field(default_factory=list)
    # By device, what undoing has had to leave: see `Reversal`.
    foreign: dict[str, dict[Key, Change]] = field(default_factory=lambda: defaultdict(dict))
    stranded: dict[str, dict[Key, Change]] = field(default_factory=lambda: defaultdict(dict))

    def carry_out(
        self, moves: Sequence[Move], objection: Callable[[], str | None] | None = None
    ) -> None:
        """`objection` is asked once all is read back, and may keep it from being confirmed."""
        self._spare_busy_hosts(moves)
        self._for_each([move for move in moves if not move.failure], self._write)
        patience = min(LINK_WAIT, self.journal.header.flags.undo_timer_s // 2)
        for waited in self.fleet.waiting(patience):
            waiting = [move for move in moves if move.open and not move.verified]
            self._read_back(waiting, waited, waited >= patience, confirm=objection is None)
            if not any(move.open and not move.verified for move in moves):
                break
        held = [move for move in moves if move.open]
        if objection and held:
            reason = objection()
            for move in held:
                move.failure = reason
            self._for_each([move for move in held if move.open], self._confirm)

    def undo(self, moves: Sequence[Move]) -> None:
        """Exactly where possible; by value where someone has since built on what the run made."""
        self.carry_out(moves)
        for move in moves:
            if not self.foreign[move.step.device] or (move.failure and not move.entry):
                continue
            if move.failure and move.entry and self.take_back(move.entry, just_sent=True):
                continue
            move.by_value, move.entry, move.failure, move.verified = True, None, None, False
            self.carry_out([move])

    def take_back_unconfirmed(self, entry: Entry) -> str | None:
        """As `take_back`, for any step of this process: it may be the undo of an older open one."""
        below = next((e for e in self.journal.unsettled() if e.number == entry.undoes), None)
        if below is None:
            return self.take_back(entry, just_sent=True)
        try:
            close_undo_of(self.fleet, self.journal, below)
        except (*TROUBLE, JournalError) as error:
            return _reason(error)
        return None

    def take_back(self, entry: Entry, *, just_sent: bool) -> str | None:
        """Settle a step whose fate is open. Gives the reason if that could not be done.

        It is undone, unless an earlier process had seen it through all but the journal's line.
        """
        try:
            if just_sent and close_undo_of(self.fleet, self.journal, entry):
                return None
            timer_s = self.journal.header.flags.undo_timer_s
            state = abort(self.fleet, entry.step, timer_s + TIMER_MARGIN if just_sent else 0)
            reversal = reverse(entry.step, state, just_sent=just_sent or _may_be_torn(entry))
            if reversal.unknown:
                return listing(reversal.unknown, 3)
            if not reversal.step.edits and not reversal.foreign:
                # It is gone, which the next reader of the journal can also see for itself.
                with contextlib.suppress(JournalError):
                    self.journal.void(entry)
                return None
            whole = not surprises(state, entry.step.net, written=True)
            saved = state.unsaved is False or not entry.clean
            has_timer = self.fleet.transaction(state.name).has_timer
            # Undoing a step that is not saved shows whether anything else is unsaved too.
            if not just_sent and whole and saved and (has_timer or entry.undoes is not None):
                self.journal.done(entry)
                return None
            if any(e.number == entry.undoes and _may_be_torn(e) for e in self.journal.unsettled()):
                # No commands lead back to a torn set of files. The step below is settled next.
                self.journal.void(entry)
                return None
        except (*TROUBLE, JournalError) as error:
            return _reason(error)
        move = Move(entry.step, entry, urgent=just_sent)
        (self.carry_out if just_sent else self.undo)([move])
        with contextlib.suppress(*TROUBLE, JournalError):
            if close_undo_of(self.fleet, self.journal, entry):
                return None
        return move.failure

    def _for_each(self, moves: Sequence[Move], work: Callable[[Move, Login], None]) -> None:
        def guarded(move: Move) -> None:
            try:
                with self.fleet.login(move.step.device) as login:
                    work(move, login)
            except (*TROUBLE, JournalError) as error:
                move.failure = _reason(error)

        self.fleet.each(moves, guarded)

    def _spare_busy_hosts(self, moves: Sequence[Move]) -> None:
        """For switches. A host is asked by the login that then writes to it."""
        switches = self.fleet.inventory.switches
        asking = [m for m in moves if m.step.disruptive and m.step.device in switches]
        asking = [move for move in asking if not move.urgent]
        hosts = {host for move in asking for host in self.wiring.hosts_behind(move.step.device)}
        states, failures = self.fleet.read(hosts, "Checking that hosts are idle")
        for move in asking:
            if busy := busy_hosts(self.wiring.hosts_behind(move.step.device), states, failures):
                move.failure = f"the step would disrupt traffic, and {busy_summary(busy)}"

    def _write(self, move: Move, login: Login) -> None:
        # A restart frees a device, so the lock is claimed again.
        login.transaction.lock(login.send)
        state = login.read_again()
        if why := other_device(state, self.journal.identities[state.name]):
            raise Rejected(why)
        if move.undoes is None:
            self._require_as_planned(move.step, login, state)
            # A resume plans afresh, and so sets a value that settling had left alone.
            for change in move.step.changes:
                self.foreign[state.name].pop((change.port, change.setting), None)
        elif not self._work_out_undo(move, move.undoes, login, state):
            return
        step = move.step
        asks = step.disruptive and step.device in self.fleet.inventory.hosts and not move.urgent
        if asks and (busy := busy_hosts([step.device], {step.device: state}, {})):
            raise Rejected(f"the step would disrupt traffic, and {busy_summary(busy)}")
        move.were_up = self._links_up(state)
        undoes = None if move.undoes is None else move.undoes.number
        goals = self.journal.goals.get(step.device, {})
        booted = {} if move.undoes else booted_values(step, login.device, state, goals)
        clean = state.unsaved is False
        move.entry = self.journal.begin(step, clean=clean, undoes=undoes, booted=booted)
        transaction = login.transaction
        timer_s = self.journal.header.flags.undo_timer_s if transaction.has_timer else None
        login.has_written = True
        diff = transaction.write(login.send, step.commands, step.undo, timer_s)
        self.journal.written(move.entry, diff)

    def _require_as_planned(self, step: Step, login: Login, state: DeviceState) -> None:
        if moved := surprises(state, step.net, written=False):
            raise Rejected(f"it has changed since it was planned: {listing(moved, 3)}")
        for refusal in trespasses(login.device, state, step.changes):
            raise Rejected(f"{refusal.component}: {refusal.summary}")

    def _work_out_undo(self, move: Move, entry: Entry, login: Login, state: DeviceState) -> bool:
        """Whether there is anything to send."""
        if move.by_value:
            reversal = reverse_by_value(entry.step, login.device, state)
        else:
            reversal = reverse(entry.step, state, just_sent=move.urgent or _may_be_torn(entry))
            if reversal.step.edits:
                edits = (*lapsed(entry.booted, login.device, state), *reversal.step.edits)
                reversal.step = replace(reversal.step, edits=edits)
        if reversal.unknown:
            raise Rejected(listing(reversal.unknown, 3))
        for change in reversal.step.changes:
            if change.port in state.ports and state.ports[change.port].management:
                raise Rejected(f"{change.port} now carries our own connection")
        self.foreign[state.name] = reversal.foreign | self.foreign[state.name]
        if move.by_value:
            self.stranded[state.name] |= reversal.stranded
        move.step = reversal.step
        if not reversal.step.edits and (move.by_value or not reversal.stranded):
            self.journal.void(entry)
        return bool(reversal.step.edits)

    def _links_up(self, state: DeviceState) -> list[str]:
        host = self.fleet.inventory.hosts.get(state.name)
        return [
            name
            for name, port in state.cabled_ports().items()
            if port.up and (name in host.nics if host else (state.name, name) in self.wiring.peers)
        ]

    def _read_back(self, moves: Sequence[Move], waited: int, last: bool, *, confirm: bool) -> None:
        def look(move: Move) -> None:
            try:
                with self.fleet.login(move.step.device) as login:
                    move.verified = self._is_sound(move, login.read(), waited, last)
                    if move.verified and confirm:
                        self._confirm(move, login)
            except Unreachable as error:
                if last or move.verified:
                    move.failure = f"it did not answer after the change: {error}"
            except (*TROUBLE, JournalError) as error:
                move.failure = _reason(error)

        self.fleet.each(moves, look)

    def _is_sound(self, move: Move, state: DeviceState, waited: int, last: bool) -> bool:
        """False while it is worth looking again."""
        down = [name for name in move.were_up if name not in self._links_up(state)]
        kept = () if move.urgent else self.foreign[state.name].values()
        if wrong := surprises(state, (*move.step.net, *kept), written=True):
            if last or (waited >= VALUE_WAIT and not down):
                raise Rejected(f"the change did not take effect: {listing(wrong, 3)}")
            return False
        if down and last:
            problem = f"{listing(down)} did not come up again within {waited} s"
            if move.undoes is None:
                raise Rejected(problem)
            # The old values are the best that we know, so a dead link is no reason to drop them.
            self.findings.append(Finding("link-down", Severity.WARNING, state.name, problem))
        return last or not down

    def _confirm(self, move: Move, login: Login) -> None:
        assert move.entry is not None
        login.transaction.confirm(login.send)
        state = self.fleet.states[move.step.device]
        if move.entry.clean:
            login.transaction.save(login.send)
        elif state.unsaved is not False:
            self.findings.append(not_saved(state))
        self.journal.done(move.entry)


def _may_be_torn(entry: Entry) -> bool:
    """Boot files outlive the reboot that ends their timer, so an odd set is the step's doing."""
    return entry.status == "begun" and entry.step.phase is Phase.PERSIST


def _reason(error: Exception) -> str:
    if isinstance(error, JournalError):
        return f"the journal cannot be written: {error}"
    return str(error)
