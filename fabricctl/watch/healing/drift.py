"""Puts drifted settings back to what the last completed apply left, where that is harmless."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from fabricctl.api._probe import canary_prober
from fabricctl.change.applied import DeviceValues
from fabricctl.change.journal import Flags, Header, Journal
from fabricctl.change.phases import Classes, plan_device
from fabricctl.change.plan import Phase, Plan, Step, component, net_changes
from fabricctl.change.planner import build_plan
from fabricctl.change.rollout import Rollout
from fabricctl.change.runs import journal_path
from fabricctl.drivers.base import Rejected
from fabricctl.model.findings import Finding
from fabricctl.model.inventory import ports_in
from fabricctl.model.settings import Change, Desired, Wanted, show
from fabricctl.model.state import Purpose, Snapshot
from fabricctl.model.vocabulary import SETTINGS, term
from fabricctl.model.words import listing
from fabricctl.profile import resolve
from fabricctl.snapshot import Differences, differences
from fabricctl.watch.healing import evidence
from fabricctl.watch.healing.ledger import Record
from fabricctl.watch.healing.policy import MOST_TIMES
from fabricctl.watch.healing.remedy import Desk

KINDS = frozenset(each.kind for each in SETTINGS) - {"not-persistent"}
# Moving any DSCP counts as moving one that is in use.
_ALL_CLASSES = Classes(range(64), range(64))


def drifted(findings: Iterable[Finding]) -> dict[str, set[tuple[str, str]]]:
    """By device, each port and the kind of its wrong value."""
    found = defaultdict(set)
    for finding in (each for each in findings if each.kind in KINDS):
        for name in (finding.component, *finding.also):
            port = ports_in(name)[0]
            found[port.device].add((port.name, finding.kind))
    return found


def described(plan: Plan) -> str:
    return "\n".join(
        f"{component(name, c.port)} {c.setting}: {show(c.old)} -> {show(c.new)}"
        for name, changes in net_changes(plan.steps).items()
        for c in changes
        if c.old != c.new
    )


class Mending:
    """Of one device, from a reading of its own, which is the fresh confirmation."""

    def __init__(
        self, desk: Desk, record: Record, watched: Snapshot, applied: DeviceValues
    ) -> None:
        name = record.component
        desk.require_writable(name)
        desk.require_selected(name)
        fresh = desk.site.collect(Purpose.CHANGE, [name])
        if name not in fresh.states:
            raise Rejected(fresh.unreachable[name])
        if fresh.states[name].identity != applied.identity:
            raise Rejected("it is not the device that the last completed apply configured")
        self._desk, self._record, self._applied = desk, record, applied
        self._state, self._device = fresh.states[name], watched.inventory.device(name)
        self._snapshot = replace(watched, states={**watched.states, name: self._state})
        self._desired = resolve(watched.inventory, self._snapshot.states)
        # Why each of the settings that stay wrong does.
        self.left: dict[str, str] = {}

    def plan(self, open_on: Collection[tuple[str, str]]) -> Plan:
        name = self._device.name
        found = differences(self._state, self._device, self._desired.devices.get(name, {}))
        by_setting = defaultdict(list)
        for change in found.wrong:
            if _is_reported(change, open_on) and self._may_mend(change):
                by_setting[change.setting].append(change)
        chosen = [change for changes in by_setting.values() for change in changes]
        if self._objection(found, chosen):
            # Some settings can be written only together, so one by one comes second.
            chosen = []
            for changes in by_setting.values():
                if objection := self._objection(found, chosen + changes):
                    self.left |= dict.fromkeys(map(_key, changes), objection)
                else:
                    chosen += changes
        return self._planned(_toward(found, chosen)) if chosen else Plan()

    def carry_out(self, plan: Plan) -> None:
        desk, record, site = self._desk, self._record, self._desk.site
        fleet = desk.fleet(inventory=self._snapshot.inventory)
        for change in net_changes(plan.steps)[record.component]:
            record.mended[_key(change)] = record.mended.get(_key(change), 0) + 1
        record.run, record.since = fleet.run, desk.now
        desk.write(record)
        header = Header(
            run=fleet.run,
            started=datetime.now(UTC).isoformat(timespec="microseconds"),
            simulated=site.simulated,
            options={},
            flags=Flags(unattended=True),
        )
        # Apart from the runs of `apply`, so that `rollback last` never means one of these.
        path = journal_path(desk.ledger.folder, fleet.run)
        with closing(Journal.create(path, header, plan)) as journal:
            rollout = Rollout(fleet, journal, canary_prober(site, self._snapshot, self._desired))
            outcome = rollout.conduct("apply", plan.identities, lambda: rollout.forward(plan))
        if outcome.status == "interrupted":
            raise KeyboardInterrupt
        if not fleet.held and all(entry.status != "begun" for entry in journal.standing()):
            record.run = None
            desk.write(record)
        if not outcome.finished:
            told = (
                line for f in evidence.errors(outcome.report) for line in (f.summary, *f.evidence)
            )
            raise Rejected("; ".join(told))

    def _may_mend(self, change: Change) -> bool:
        if self._applied.wanted.get(change.port, {}).get(change.setting) != change.new:
            self.left[_key(change)] = "the last completed apply did not give it this value"
        elif self._record.mended.get(_key(change), 0) >= MOST_TIMES:
            self.left[_key(change)] = f"it has drifted again after {MOST_TIMES} repairs"
        return _key(change) not in self.left

    def _objection(self, found: Differences, changes: Collection[Change]) -> str | None:
        planned = plan_device(self._device, self._state, _toward(found, changes), _ALL_CLASSES)
        steps = _live(planned.steps)
        if planned.conflicts:
            return planned.conflicts[0].reason
        if impact := next((step.impact for step in steps if step.disruptive), None):
            return f"its impact is {impact}"
        for change in net_changes(steps).get(self._device.name, ()):
            applied = self._applied.wanted.get(change.port, {}).get(change.setting)
            if change.new not in (change.old, applied):
                return f"it would also move {_key(change)}"
        return None

    def _planned(self, wanted: Wanted) -> Plan:
        """By the planner of `apply`, which knows of owners and of peers that are not ready."""
        name = self._device.name
        desired: Desired = replace(self._desired, devices={**self._desired.devices, name: wanted})
        plan = build_plan(self._snapshot, desired, [name], simulated=self._desk.site.simulated)
        plan = replace(plan, steps=_live(plan.steps))
        if plan.refusals:
            raise Rejected(listing([f"{f.component}: {f.summary}" for f in plan.refusals], 3))
        if any(step.disruptive for step in plan.steps):
            raise Rejected(f"its impact is {plan.impact}")
        return plan


def settle(desk: Desk, record: Record) -> None:
    """Take back the step that a crash left open, and release the lock."""
    path = journal_path(desk.ledger.folder, record.run or "")
    if path.exists() and path.read_bytes().count(b"\n") >= 2:
        desk.require_writable(record.component)
        with closing(Journal.load(path)) as journal:
            rollout = Rollout(desk.fleet(record.run), journal)
            outcome = rollout.conduct("resume", journal.identities, rollout.settle)
        if outcome.status == "interrupted":
            raise KeyboardInterrupt
        if not outcome.finished or rollout.fleet.held:
            raise Rejected("; ".join(finding.summary for finding in outcome.report.findings))
    record.run = None
    desk.write(record)


def _live(steps: Iterable[Step]) -> tuple[Step, ...]:
    """What `apply` left for the next boot is whole, and a part must not replace it."""
    return tuple(step for step in steps if step.phase is not Phase.PERSIST)


def _toward(found: Differences, chosen: Collection[Change]) -> Wanted:
    """The settings that are right, and the chosen ones."""
    apart = {(change.port, change.setting) for change in set(found.wrong).difference(chosen)}
    return {
        port: {name: value for name, value in settings.items() if (port, name) not in apart}
        for port, settings in found.wanted.items()
    }


def _is_reported(change: Change, open_on: Collection[tuple[str, str]]) -> bool:
    """A waived one is not. The audit reports a threshold with the feature that is off."""
    terms = term(change.setting), term(f"{change.setting.rpartition('.')[0]}.enabled")
    kinds = {terms[0].kind if terms[0] else "drift", *(each.kind for each in terms if each)}
    return any((change.port, kind) in open_on for kind in kinds)


def _key(change: Change) -> str:
    return f"{change.port} {change.setting}".strip()
