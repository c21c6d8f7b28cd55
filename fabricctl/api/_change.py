"""Planning, applying, resuming and rolling back."""

from collections.abc import Callable, Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from pathlib import Path

from fabricctl.api._change_json import outcome_document, plan_document, plan_json
from fabricctl.api._connect import Options, Site, selection
from fabricctl.change import document
from fabricctl.change.applied import Applies
from fabricctl.change.canary import Prober
from fabricctl.change.document import SavedPlan, read_plan, require_same_world
from fabricctl.change.fleet import Fleet
from fabricctl.change.journal import Flags, Header, Journal
from fabricctl.change.leftovers import steps_left
from fabricctl.change.outcome import Outcome
from fabricctl.change.plan import Plan, Step
from fabricctl.change.planner import build_plan
from fabricctl.change.rollout import Rollout
from fabricctl.change.runs import LAST, find_run, journal_path, list_runs, new_name
from fabricctl.change.vetting import require_applicable, require_approved, require_profiles
from fabricctl.files.bulk import collector_paused
from fabricctl.files.lasting import lasting_name
from fabricctl.model.errors import FabricctlError
from fabricctl.model.findings import Finding, Report, Severity, Unchecked
from fabricctl.model.options import state_directory
from fabricctl.model.settings import Desired
from fabricctl.model.state import Purpose, Snapshot
from fabricctl.profile import resolve

__all__ = [
    "Flags",
    "Outcome",
    "Plan",
    "apply_plan",
    "list_runs",
    "make_plan",
    "options_of_run",
    "outcome_document",
    "plan_document",
    "plan_json",
    "read_plan",
    "resume_run",
    "rollback_run",
    "unlock_run",
]

# What a run remembers of its options, beside its inventory.
_INHERITED = ("limit", "scope", "transport", "forks", "timeout")
_NO_PROBES = Finding(
    "unsupported",
    Severity.INFO,
    "ansible",
    "This transport sends no RDMA probes, so a canary is judged by its values and links alone",
    fix="Leave --transport out. Or accept that with --no-probe, without which apply is incomplete.",
)


@dataclass(frozen=True)
class _Survey:
    snapshot: Snapshot
    desired: Desired
    plan: Plan


def make_plan(site: Site) -> Plan:
    """What would change. Every device is read, as one outside `--limit` can be in the way."""
    return _survey(site).plan


def apply_plan(
    site: Site,
    plan: Plan | SavedPlan | None = None,
    *,
    allow_disruption: bool = False,
    pause_after_canary: bool = False,
    probe: bool = True,
    undo_timer_s: int = Flags.undo_timer_s,
    approve: Callable[[Plan], bool] | None = None,
    go_on: Callable[[Step], bool] | None = None,
) -> Outcome:
    """Plan afresh and carry that out, if it is exactly `plan` and `approve` agrees.

    A refusal raises `FabricctlError`, with nothing changed. A failure is an `Outcome`.
    """
    _require_login(site)
    saved = SavedPlan.of(plan) if isinstance(plan, Plan) else plan
    if saved is not None:
        require_same_world("The plan", saved.simulated, site.simulated)
        site = _limited(site, site.options.limit or saved.limit)
    survey = _survey(site)
    fresh = survey.plan
    if saved is not None:
        document.require_current(saved, fresh, survey.snapshot.states)
    require_applicable(fresh, allow_disruption)
    if not fresh.steps:
        report = Report(fresh.notes, fresh.unchecked, site.simulated)
        return _recorded(site, survey, Outcome("unchanged", report=report))
    if approve is not None and not approve(fresh):
        raise FabricctlError("The plan was not confirmed.", "Nothing was changed.")
    # A program may give 1 for True, which a journal would be refused for.
    flags = Flags(
        allow_disruption=bool(allow_disruption),
        pause_after_canary=bool(pause_after_canary),
        probe=bool(probe),
        undo_timer_s=int(undo_timer_s),
        unattended=approve is None,
    )
    header = _header(site, flags)
    with closing(
        Journal.create(journal_path(site.state_dir, header.run), header, fresh)
    ) as journal:
        fleet = _fleet(site, header.run, survey.snapshot)
        rollout = Rollout(fleet, journal, _prober(site, survey, flags), go_on)
        try:
            outcome = rollout.conduct("apply", fresh.identities, lambda: _go(rollout, site, survey))
        except FabricctlError:
            if not fleet.held:
                journal.discard()
            raise
    return _recorded(site, survey, outcome)


def resume_run(
    site: Site,
    run: str = LAST,
    *,
    allow_disruption: bool = False,
    go_on: Callable[[Step], bool] | None = None,
) -> Outcome:
    """Finish a run: plan afresh, and carry out what is left of what it set out to do."""
    with _journal(site, run) as journal:
        if journal.rolling_back:
            raise FabricctlError(
                f"Run {journal.header.run} has been rolled back, in whole or in part.",
                f"Finish that with `fabricctl rollback {journal.header.run}`, or apply afresh.",
            )
        site = _limited(site, journal.header.options.get("limit"))
        flags = journal.header.flags
        rollout = Rollout(_fleet(site, journal.header.run), journal, go_on=go_on)

        survey = None

        def finish() -> None:
            nonlocal survey
            rollout.settle()
            survey = _survey(site)
            require_approved(survey.plan, journal)
            require_applicable(survey.plan, allow_disruption or flags.allow_disruption)
            rollout.fleet.inventory = survey.snapshot.inventory
            rollout.prober = _prober(site, survey, flags)
            _go(rollout, site, survey)

        outcome = rollout.conduct("resume", _present(site, journal.identities), finish)
    return outcome if survey is None else _recorded(site, survey, outcome)


def rollback_run(site: Site, run: str = LAST, *, skip: str | None = None) -> Outcome:
    """Undo a run, newest step first. `skip` is a pattern of devices to leave as they are."""
    with _journal(site, run) as journal:
        skipped = selection(site.inventory, skip) if skip else frozenset()
        steps = [entry.step for entry in journal.standing()]
        left = sorted({step.device for step in steps} & skipped)
        steps = [step for step in steps if step.device not in skipped]
        # Who is behind a switch decides whether it is busy, and only LLDP may know.
        needs_cables = not site.inventory.links and any(step.disruptive for step in steps)
        snapshot = site.collect(Purpose.SURVEY, _everyone(site)) if needs_cables else None
        fleet = _fleet(site, journal.header.run, snapshot)
        # The run, or a resume of it, may have left locks on devices that it never came to.
        fleet.held |= journal.identities.keys() & _everyone(site) - skipped
        rollout = Rollout(fleet, journal)
        rollout.unchecked += (Unchecked(name, "skipped, so not rolled back") for name in left)

        def undo() -> None:
            rollout.settle(skipped)
            rollout.backward(skipped)

        return rollout.conduct("rollback", _present(site, {s.device for s in steps}), undo)


def unlock_run(site: Site, run: str | None) -> Outcome:
    """Release a dead run's locks on the selected devices, or with `run` None anyone's."""
    names = {device.name for device in site.inventory.managed() if not device.audit_only}
    fleet = _fleet(site, run or "unlock")
    fleet.held = names & site.selected
    if run is not None and journal_path(site.state_dir, run).exists():
        with _journal(site, run) as journal:
            fleet.held &= journal.identities.keys()
            return _release(fleet, run, tuple(steps_left(fleet, journal)))
    return _release(fleet, run)


def options_of_run(options: Options, run: str) -> tuple[Options, Header]:
    """The run's own inventory and ways, except where `options` departs from the defaults."""
    given = Path(options.inventory) if options.inventory else None
    header = find_run(state_directory(options.state_dir), run, given)
    require_same_world(f"Run {header.run}", header.simulated, options.simulate)
    defaults = {each.name: each.default for each in fields(Options)}
    inherited = {
        name: header.options[name]
        for name in _INHERITED
        if name in header.options and getattr(options, name) == defaults[name]
    }
    path = header.options.get("inventory")
    inventory = options.inventory or (Path(path) if path else None)
    return replace(options, inventory=inventory, **inherited), header


def _survey(site: Site) -> _Survey:
    require_profiles(site.inventory, site.selected)
    with collector_paused():
        snapshot = site.collect(Purpose.CHANGE, _everyone(site))
        desired = resolve(snapshot.inventory, snapshot.states)
        plan = build_plan(
            snapshot, desired, site.selected, simulated=site.simulated, limit=site.options.limit
        )
    if plan.steps and not site.streams:
        plan = replace(plan, notes=(*plan.notes, _NO_PROBES))
    return _Survey(snapshot, desired, plan)


def _go(rollout: Rollout, site: Site, survey: _Survey) -> None:
    states = survey.snapshot.states
    rollout.require_as_read({n: states[n] for n in states.keys() & site.selected}, survey.desired)
    rollout.forward(survey.plan)


def _recorded(site: Site, survey: _Survey, outcome: Outcome) -> Outcome:
    if outcome.finished:
        applies = Applies(site.inventory, site.state_dir, site.simulated)
        applies.record(survey.snapshot, survey.desired, site.selected)
    return outcome


def _everyone(site: Site) -> frozenset[str]:
    return selection(site.inventory, None)


def _limited(site: Site, limit: str | None) -> Site:
    if limit == site.options.limit:
        return site
    options = replace(site.options, limit=limit)
    return replace(site, options=options, selected=selection(site.inventory, limit))


def _present(site: Site, names: Collection[str]) -> Collection[str]:
    """The run's devices, each of which the inventory must still let us write to."""
    writable = {device.name for device in site.inventory.managed() if not device.audit_only}
    if missing := sorted(set(names) - writable):
        raise FabricctlError(
            f"The run changes {missing[0]}, which the inventory no longer lets us write to.",
            "Nothing was changed. Name the inventory that the run used, with -i FILE.",
        )
    return names


def _header(site: Site, flags: Flags) -> Header:
    now, path = datetime.now(UTC), site.inventory.path
    options = {name: getattr(site.options, name) for name in _INHERITED}
    return Header(
        run=new_name(now),
        started=now.isoformat(timespec="microseconds"),
        simulated=site.simulated,
        options={"inventory": path and lasting_name(path), **options},
        flags=flags,
    )


@contextmanager
def _journal(site: Site, run: str) -> Iterator[Journal]:
    header = find_run(site.state_dir, run, site.inventory.path)
    require_same_world(f"Run {header.run}", header.simulated, site.simulated)
    with closing(Journal.load(journal_path(site.state_dir, header.run))) as journal:
        yield journal


def _require_login(site: Site) -> None:
    if not site.simulated and (transport := site.options.transport) in ("srun", "kubectl"):
        raise FabricctlError(
            f"Nothing is changed through {transport}: an undo timer would end with the job or pod.",
            "Use SSH, or --transport local on the host itself.",
        )


def _fleet(site: Site, run: str, snapshot: Snapshot | None = None) -> Fleet:
    _require_login(site)
    inventory = site.inventory if snapshot is None else snapshot.inventory
    return Fleet(inventory, site.transport, run, site.options.forks, site.options.progress)


def _prober(site: Site, survey: _Survey, flags: Flags) -> Prober | None:
    if not flags.probe:
        return None
    from fabricctl.api._probe import canary_prober

    return canary_prober(_limited(site, None), survey.snapshot, survey.desired)


def _release(fleet: Fleet, run: str | None, findings: tuple[Finding, ...] = ()) -> Outcome:
    asked = sorted(fleet.held)
    failures = fleet.unlock(force=run is None)
    unchecked = tuple(Unchecked(name, f"not unlocked: {why}") for name, why in failures.items())
    freed = tuple(name for name in asked if name not in failures)
    report = Report(findings, unchecked, fleet.transport.simulated)
    return Outcome("unlocked", run, (0, 0), freed, report)
