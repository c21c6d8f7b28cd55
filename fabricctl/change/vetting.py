"""Refusals that are settled before any device is locked."""

from collections.abc import Collection

from fabricctl.change.journal import Journal
from fabricctl.change.plan import Plan, component, net_changes
from fabricctl.model.errors import FabricctlError
from fabricctl.model.findings import Finding
from fabricctl.model.inventory import Host, Inventory
from fabricctl.model.settings import show
from fabricctl.model.words import count, listing

MOST_REFUSALS = 5


def require_profiles(inventory: Inventory, selected: Collection[str]) -> None:
    """A fabric with no profile is left alone, but some selected device must have one."""
    fabrics: set[str] = set()
    for device in map(inventory.device, selected):
        parts = device.nics.values() if isinstance(device, Host) else [device]
        fabrics |= {part.fabric for part in parts} or inventory.fabrics.keys()
    if not any(inventory.fabrics[name].profile for name in fabrics):
        raise FabricctlError(
            f"The fabric {listing(sorted(fabrics))} has no profile, so there is nothing to plan.",
            "Give it one in the inventory, such as `profile: training`. "
            "See: fabricctl profile list",
        )


def require_applicable(plan: Plan, allow_disruption: bool) -> None:
    if plan.refusals:
        shown = plan.refusals[:MOST_REFUSALS]
        lines = [f"The plan is refused, for {count(len(plan.refusals), 'reason')}."]
        lines += (line for refusal in shown for line in _refusal_lines(refusal))
        raise FabricctlError("\n  ".join(lines), "Nothing was changed. See all: fabricctl plan")
    disruptive = [step for step in plan.steps if step.disruptive]
    if disruptive and not allow_disruption:
        impacts = listing(list(dict.fromkeys(step.impact.value for step in disruptive)))
        devices = listing(list(dict.fromkeys(step.device for step in disruptive)))
        raise FabricctlError(
            f"The plan disrupts traffic ({impacts}) on {devices}.",
            "Nothing was changed. Drain the hosts, and add --allow-disruption.",
        )


def _refusal_lines(refusal: Finding) -> list[str]:
    where = listing([refusal.component, *refusal.also], 3)
    details = (*refusal.evidence, refusal.fix)
    return [f"{where}: {refusal.summary}.", *(f"  {line}" for line in details if line)]


def require_approved(plan: Plan, journal: Journal) -> None:
    """What is left of a run may hold no change that the run did not set out to make."""
    for name, changes in net_changes(plan.steps).items():
        for change in changes:
            goal = journal.goals.get(name, {}).get(change.port, {}).get(change.setting)
            if name not in journal.goals or change.new not in (goal, change.old):
                run = journal.header.run
                raise FabricctlError(
                    f"Run {run} did not set out to bring {component(name, change.port)} "
                    f"{change.setting} to {show(change.new)}: the profile, the fabric or "
                    "fabricctl's version has changed since.",
                    f"Apply afresh, or undo it: fabricctl rollback {run}",
                )
