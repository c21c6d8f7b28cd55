"""Says where a command stopped, what it leaves on the devices, and what to do about that."""

from collections.abc import Iterable, Iterator, Mapping

from fabricctl.change.fleet import Fleet
from fabricctl.change.journal import Journal
from fabricctl.change.plan import Phase, Step
from fabricctl.change.stepping import Move
from fabricctl.model.findings import Finding, Severity

_INTERRUPTED = "it was interrupted"


def failure(component: str, reason: str, evidence: tuple[str, ...] = ()) -> Finding:
    return Finding("change-failed", Severity.ERROR, component, f"Stopped here: {reason}", evidence)


def failed_moves(
    moves: Iterable[Move], journal: Journal, stuck: Mapping[int, str | None]
) -> Iterator[Finding]:
    """`stuck` has, for each entry that was to be taken back, why it was not."""
    unsettled = {entry.number for entry in journal.unsettled()}
    for move in moves:
        reason, fate = move.failure, "Nothing of this step was sent."
        if move.entry:
            number, fate = move.entry.number, "The step was undone."
            if number in unsettled and (why := stuck.get(number, _INTERRUPTED)):
                reason = reason or _INTERRUPTED
                fate = f"The step may still be in place, as it could not be undone: {why}"
        if reason:
            doing = f"{'Undoing: ' if move.undoes else ''}{move.step.phase.heading}"
            yield failure(move.step.device, reason, (f"In the phase: {doing}", fate))


def locks_left(fleet: Fleet, reasons: Mapping[str, str]) -> Iterator[Finding]:
    for name in sorted(fleet.held):
        summary = f"It may still be locked by this run: {reasons.get(name, _INTERRUPTED)}"
        fix = f"fabricctl unlock {_run(fleet)}"
        yield Finding("lock-left", Severity.WARNING, name, summary, fix=fix)


def steps_left(fleet: Fleet, journal: Journal) -> Iterator[Finding]:
    """From the journal alone, so that no way of ending can leave one out."""
    known = {device.name for device in fleet.inventory.managed()}
    commands = ("rollback",) if journal.rolling_back else ("resume", "rollback")
    either = " or ".join(f"`fabricctl {command} {_run(fleet)}`" for command in commands)
    for name in sorted({entry.step.device for entry in journal.unsettled()} & known):
        yield Finding(
            "step-open",
            Severity.WARNING,
            name,
            "A step is neither confirmed nor known to be undone, so part of it may be in place",
            (fleet.transaction(name).leftovers(),),
            fix=f"Settle it, and remove what it left, with {either}.",
        )


def awaiting_reboot(steps: Iterable[Step]) -> Iterator[Finding]:
    for step in steps:
        if step.phase is Phase.FIRMWARE:
            yield Finding(
                "pending-reboot",
                Severity.INFO,
                step.device,
                "Its firmware settings are written, and pending until a reboot",
                fix="Reboot the host when it is idle. fabricctl never does.",
            )


def _run(fleet: Fleet) -> str:
    return fleet.run + " --simulate" * fleet.transport.simulated
