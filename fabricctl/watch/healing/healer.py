"""Decides, cycle by cycle, what to take out, what to put right and what to return."""

import shlex
from collections import deque
from collections.abc import Sequence

from fabricctl.api._connect import Site
from fabricctl.change.applied import Applied, Applies
from fabricctl.drivers.base import Rejected
from fabricctl.model.durations import show_duration
from fabricctl.model.errors import FabricctlError
from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.words import count, listing
from fabricctl.watch.base import Cycle, Fabric, Incident
from fabricctl.watch.healing import drift, evidence
from fabricctl.watch.healing.evidence import Places
from fabricctl.watch.healing.excuses import excused
from fabricctl.watch.healing.ledger import Ledger, Record
from fabricctl.watch.healing.links import Links
from fabricctl.watch.healing.nodes import Nodes
from fabricctl.watch.healing.policy import (
    FIRST_WAIT,
    LONGEST_WAIT,
    MEMORY,
    MOST_TIMES,
    ON_NODES,
    Action,
    Policy,
)
from fabricctl.watch.healing.remedy import SETBACKS, Desk, Remedy, Say, Unfit
from fabricctl.watch.healing.restraint import DOUBT_PAUSE, Restraint, why
from fabricctl.watch.healing.schedulers import SCHEDULERS


def remedy_for(action: Action, desk: Desk, places: Places) -> Remedy:
    if action == "link":
        return Links(desk, places)
    return Nodes(desk, places, action, SCHEDULERS[action](desk.site.options.timeout))


def settle(desk: Desk, places: Places, record: Record) -> None:
    if record.action == "drift":
        drift.settle(desk, record)
    else:
        remedy_for(record.action, desk, places).settle(record)


def require_usable(policy: Policy, site: Site) -> None:
    if "drift" in policy.actions and (transport := site.options.transport) in ("srun", "kubectl"):
        message = f"--heal drift changes hosts, which --transport {transport} must not."
        raise FabricctlError(message, "Watch over SSH, or leave drift out of --heal.")
    for action in policy.actions & ON_NODES:
        if site.simulated and not policy.dry_run:
            message = f"--heal {action} would take real nodes out for simulated faults."
            raise FabricctlError(message, "Add --heal-dry-run, or leave out --simulate.")
        SCHEDULERS[action](site.options.timeout).require_program()


class Healer:
    """A listener. With no action allowed, it only excuses the links that were shut earlier."""

    def __init__(self, policy: Policy, site: Site, say: Say) -> None:
        self._policy, self._say = policy, say
        self._ledger = Ledger.of(site.inventory, site.state_dir, site.simulated)
        self._places = Places(site.inventory)
        # An audit may have begun before an action, and a second look judges the same counters.
        self._audited_at = deque([0.0], maxlen=3)
        self._restraint = Restraint(say)

    def excuse(self, report: Report) -> Report:
        return excused(report, self._ledger.records, self._audited_at[0])

    def components_out(self) -> int:
        return sum(each.is_out for each in self._ledger.records)

    def hear(self, cycle: Cycle, fabric: Fabric) -> None:
        desk = Desk(fabric.site, self._ledger, cycle.at, self._say, fabric.kept_logins)
        if cycle.source == "audit":
            self._audited_at.append(cycle.at)
        incidents = [each for each in cycle.open if each.finding.severity is Severity.ERROR]
        try:
            self._ledger.refresh()
            busy = any(each.is_out or each.is_unsettled for each in self._ledger.records)
            if not (self._policy.actions and (incidents or busy)):
                self._restraint.reset()
                return
            with self._ledger.held(wait=False) as is_ours:
                if is_ours:
                    self._work(desk, cycle, fabric, incidents)
        except FabricctlError as error:
            self._restraint.say_once(
                "journal", "Healing has stopped", f"{error.message}\n{error.fix}".strip()
            )

    def close(self) -> None:
        """What is out stays out."""

    def _work(self, desk: Desk, cycle: Cycle, fabric: Fabric, incidents: list[Incident]) -> None:
        if self._places.inventory is not fabric.snapshot.inventory:
            self._places = Places(fabric.snapshot.inventory)
        if not self._policy.dry_run:
            for record in [each for each in self._ledger.records if each.is_unsettled]:
                self._recover(desk, fabric, record)
            for record in [each for each in self._ledger.records if each.stage == "out"]:
                if record.action in self._policy.actions and not record.is_unsettled:
                    self._review(desk, cycle, fabric, record)
        known = [*(each.finding for each in incidents), *evidence.errors(cycle.report)]
        current = [each for each in incidents if each.source == cycle.source]
        for action in sorted(self._policy.actions):
            if self._restraint.is_paused(action, desk.now):
                continue
            if action != "drift":
                self._take_out(remedy_for(action, desk, self._places), fabric, current, known)
            elif cycle.source == "audit":
                self._mend(desk, fabric, current, known)

    def _recover(self, desk: Desk, fabric: Fabric, record: Record) -> None:
        name, subject = record.component, f"settle {record.component}"
        if self._restraint.is_paused(subject, desk.now):
            return
        with self._restraint.trying(subject, desk.now, f"An action on {name} is still open"):
            settle(desk, self._places, record)
            if record.action == "link":
                fabric.paths_changed()
            if record.is_out:
                fate = f"It is out of service. {_outlook(record)}"
            else:
                fate = "It is in service, and nothing of the action is left open."
            desk.tell(f"Settled an interrupted action on {name}", fate)

    def _review(self, desk: Desk, cycle: Cycle, fabric: Fabric, record: Record) -> None:
        name, subject = record.component, f"return {record.component}"
        # A clock that was set back must not put the next try off by as much.
        waiting = 0 < record.next_try - desk.now <= LONGEST_WAIT
        is_due = not (record.kept or waiting)
        if not (is_due or cycle.source == "audit") or self._restraint.is_paused(subject, desk.now):
            return
        remedy = remedy_for(record.action, desk, self._places)
        with self._restraint.trying(subject, desk.now, f"{name} stays out", FIRST_WAIT):
            if how := remedy.has_left_us(fabric, record):
                record.stage, record.kept = "back", False
                desk.write(record)
                desk.tell(f"{name} is no longer held by fabricctl", how)
            elif is_due and self._applied(desk) is not None:
                self._try_return(remedy, fabric, record)

    def _try_return(self, remedy: Remedy, fabric: Fabric, record: Record) -> None:
        desk = remedy.desk
        try:
            remedy.try_return(fabric, record)
        except SETBACKS as error:
            if isinstance(error, Unfit):
                record.wait = min(2 * record.wait, LONGEST_WAIT)
            record.next_try = desk.now + record.wait
            desk.write(record)
            raise Rejected(f"{error}\n{_outlook(record)}") from None
        desk.tell(f"Returned {record.component}", "Clean probes crossed it.")

    def _take_out(
        self, remedy: Remedy, fabric: Fabric, incidents: Sequence[Incident], known: list[Finding]
    ) -> None:
        desk = remedy.desk
        culprits = {name: each for each in incidents for name in remedy.culprits(each.finding)}
        for name, incident in sorted(culprits.items()):
            record, subject = self._ledger.find(name, remedy.action), f"{remedy.action} {name}"
            if record.is_out or record.is_unsettled or self._restraint.is_paused(subject, desk.now):
                continue
            if not self._is_affordable(remedy, known) or self._applied(desk) is None:
                return
            with self._restraint.trying(subject, desk.now, f"Did not {remedy.verb} {name}"):
                report = remedy.look_again(fabric, name, incident)
                fresh, before = evidence.errors(report), self._doubted(remedy, known)
                known += fresh
                if self._doubted(remedy, known) - before:
                    # It is wider than the watcher has seen yet, so the budget cannot be judged.
                    self._restraint.pause(remedy.action, desk.now, DOUBT_PAUSE)
                    return
                proof = next((each for each in fresh if name in remedy.culprits(each)), None)
                if proof is None:
                    self._restraint.pause(subject, desk.now, DOUBT_PAUSE)
                    continue
                gaps = [(each.component, each.reason) for each in report.unchecked]
                record.gaps = gaps if incident.source == "audit" else None
                self._act(remedy, fabric, record, proof, known)

    def _act(
        self, remedy: Remedy, fabric: Fabric, record: Record, proof: Finding, known: list[Finding]
    ) -> None:
        desk, name = remedy.desk, record.component
        self._require_no_fight(record, desk.now)
        record.reason = f"{proof.kind} on {proof.component}"
        commands = remedy.prepare(record, self._doubted(remedy, known))
        cause = f"{proof.component}: {proof.summary}."
        if self._policy.dry_run:
            subject = f"{remedy.action} {name}"
            self._restraint.pause(subject, desk.now, LONGEST_WAIT)
            self._restraint.say_once(
                subject, f"Would {remedy.verb} {name}", f"{cause}\nIt would run, {commands}"
            )
            return
        earlier = record.times if desk.now - record.since < MEMORY else 0
        record.times, record.since, record.kept = earlier + 1, desk.now, earlier + 1 >= MOST_TIMES
        record.wait, record.next_try = FIRST_WAIT, desk.now + FIRST_WAIT
        try:
            remedy.take_out(fabric, record, known)
        except SETBACKS as error:
            if not record.is_out:
                record.times, record.kept = earlier, False
            if isinstance(error, Unfit):
                record.undone_at = desk.now
            desk.write(record)
            if not isinstance(error, Unfit):
                raise
            fate = "It is being undone." if record.is_out else "It is in service again."
            desk.tell(f"Undid the attempt to {remedy.verb} {name}", f"{why(error)}\n{fate}")
            self._restraint.pause(f"{remedy.action} {name}", desk.now, LONGEST_WAIT)
        else:
            desk.tell(f"{remedy.done} {name}", f"{cause}\nRan, {commands}\n{_outlook(record)}")

    def _require_no_fight(self, record: Record, now: float) -> None:
        if record.times >= MOST_TIMES and now - record.since < MEMORY:
            raise Rejected(f"someone else put it back after it was taken out {record.times} times")
        if record.undone_at is not None and now - record.undone_at < LONGEST_WAIT:
            raise Rejected("that was tried within the last day, and did not help")

    def _mend(
        self, desk: Desk, fabric: Fabric, incidents: Sequence[Incident], known: list[Finding]
    ) -> None:
        drifted = drift.drifted(each.finding for each in incidents)
        if not drifted or (applied := self._applied(desk)) is None:
            return
        suspects = drift.drifted(known).keys() & applied.devices.keys()
        watched = applied.devices.keys() & desk.site.selected
        if not self._fits("drift", "device", sorted(suspects), len(watched)):
            return
        for name in sorted(drifted):
            record, subject = self._ledger.find(name, "drift"), f"drift {name}"
            if record.is_unsettled or self._restraint.is_paused(subject, desk.now):
                continue
            with self._restraint.trying(subject, desk.now, f"Did not re-apply settings on {name}"):
                if (values := applied.devices.get(name)) is None:
                    raise Rejected("no completed apply has recorded its values")
                if record.applied != values.applied or desk.now - record.since > MEMORY:
                    record.mended, record.applied = {}, values.applied
                mending = drift.Mending(desk, record, fabric.snapshot, values)
                plan = mending.plan(drifted[name])
                if plan.steps and self._policy.dry_run:
                    title = f"Would re-apply settings on {name}"
                    self._restraint.say_once(f"dry {name}", title, drift.described(plan))
                elif plan.steps:
                    mending.carry_out(plan)
                    desk.tell(f"Re-applied settings on {name}", drift.described(plan))
                if mending.left:
                    raise Rejected(listing([f"{k}: {why}" for k, why in mending.left.items()], 4))

    def _doubted(self, remedy: Remedy, known: Sequence[Finding]) -> set[str]:
        alike = ON_NODES if remedy.action in ON_NODES else {remedy.action}
        out = {r.component for r in self._ledger.records if r.is_out and r.action in alike}
        return out.union(*map(remedy.suspects, known))

    def _is_affordable(self, remedy: Remedy, known: Sequence[Finding]) -> bool:
        doubted = sorted(self._doubted(remedy, known))
        return self._fits(remedy.action, remedy.noun, doubted, remedy.population())

    def _fits(self, action: Action, noun: str, doubted: Sequence[str], population: int) -> bool:
        """All that is suspect counts, so a fault everywhere takes out none, not the first few."""
        allowed, subject = self._policy.allowance(population), f"budget {action}"
        if len(doubted) <= allowed:
            self._restraint.forget_said(subject)
        elif not self._restraint.has_said(subject):
            body = (
                f"{count(len(doubted), noun)} of {population:,} are faulty or out, and the budget "
                f"is {allowed:,}: {listing(doubted)}.\nLook for a cause that they share."
            )
            self._restraint.say_once(
                subject, f"Healing ({action}) is over its budget, and does nothing", body
            )
        return len(doubted) <= allowed

    def _applied(self, desk: Desk) -> Applied | None:
        """None while a run has left the fabric between two states."""
        if self._restraint.is_paused("suspended", desk.now):
            return None
        site = desk.site
        applied = Applies(site.inventory, site.state_dir, site.simulated).last()
        if not applied.unsettled:
            self._restraint.forget_said("suspended")
            return applied
        self._restraint.pause("suspended", desk.now, DOUBT_PAUSE)
        body = f"{why(applied.unsettled)}\nHealing goes on after the next completed apply."
        self._restraint.say_once("suspended", "Healing is suspended", body)
        return None


def _outlook(record: Record) -> str:
    name = str(record.ends[0]) if record.ends else record.component
    by_hand = f"fabricctl healing return {shlex.quote(name)}"
    if record.kept:
        return f"It stays out until: {by_hand}"
    return f"A return is tried in {show_duration(record.wait)}. To return it now: {by_hand}"
