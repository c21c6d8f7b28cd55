"""`fabricctl history`."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from fabricctl.cli.options import Hosts, Json, StateDir
from fabricctl.cli.output import show, show_json
from fabricctl.cli.watching_text import incident_document, incident_text, lasted, timestamp
from fabricctl.files.lasting import lasting_name
from fabricctl.inventory import from_hosts
from fabricctl.model.durations import parse_duration
from fabricctl.model.errors import FabricctlError
from fabricctl.model.options import state_directory
from fabricctl.model.words import count, listing
from fabricctl.report.text import printable
from fabricctl.watch import changes, database, identity
from fabricctl.watch.base import Incident
from fabricctl.watch.changes import SettingChange, local_time
from fabricctl.watch.history import History, PastRun, fabric_name, fabric_names

FORMAT = "fabricctl/history-report/1"


@dataclass(frozen=True)
class _Filter:
    since: float
    only_open: bool
    kinds: frozenset[str]
    pattern: str | None

    def covers(self, *components: str) -> bool:
        """A device covers its ports, and a port both directions of its link."""
        if self.pattern is None:
            return True
        names = (*components, *map(str, identity.ends(components)), *identity.devices(components))
        return any(fnmatchcase(name.lower(), self.pattern.lower()) for name in names)


def history(
    inventory: Annotated[
        Path | None,
        typer.Option(
            "-i",
            "--inventory",
            metavar="FILE",
            envvar="FABRICCTL_INVENTORY",
            help="Only this inventory's fabric.  [default: all]",
        ),
    ] = None,
    hosts: Hosts = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only this far back, such as 2d.")
    ] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only what is not resolved.")] = False,
    kind: Annotated[
        list[str] | None, typer.Option(metavar="KINDS", help="Only these kinds of finding.")
    ] = None,
    component: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only this device, port or link: leaf*.")
    ] = None,
    list_changes: Annotated[
        bool, typer.Option("--changes", help="List the settings that changed instead.")
    ] = False,
    list_runs: Annotated[
        bool, typer.Option("--runs", help="List the audits and recorded runs instead.")
    ] = False,
    simulate: Annotated[
        bool, typer.Option("--simulate", help="The history of simulated fabrics.")
    ] = False,
    state_dir: StateDir = None,
    as_json: Json = False,
) -> None:
    """Show when each finding began and ended, and which settings changed just before."""
    view = "changes" if list_changes else "runs" if list_runs else "incidents"
    unused = {
        "--runs": list_changes and list_runs,
        "--open": only_open and view != "incidents",
        "--kind": kind and view != "incidents",
        "--component": component and view == "runs",
    }
    if flags := [flag for flag, is_unused in unused.items() if is_unused]:
        raise FabricctlError(f"{flags[0]} does not go with --{view}.", "Leave one out.")
    kinds = frozenset(" ".join(kind or ()).lower().replace(",", " ").split())
    start = time.time() - parse_duration(since) if since is not None else 0.0
    wanted, folder = _Filter(start, only_open, kinds, component), state_directory(state_dir)
    list_, as_document, as_text = _VIEWS[view]
    histories = _histories(folder, simulate, _fabric(inventory, hosts))
    found = [(each.fabric, list_(each, wanted)) for each in histories]
    if as_json:
        rows = [{"fabric": fabric, **as_document(row)} for fabric, own in found for row in own]
        show_json({"format": FORMAT, "simulated": simulate, view: rows})
        return
    for fabric, own in found:
        label = f"{fabric}{' (simulated)' * simulate}: {count(len(own), view.removesuffix('s'))}"
        show(Text("\n").join([Text(printable(label), "bold"), *map(as_text, own)]))


def _fabric(inventory: Path | None, hosts: str | None) -> str | None:
    if hosts is None:
        return lasting_name(inventory) if inventory else None
    if inventory is not None:
        message = "--hosts takes the place of an inventory, and both were given."
        raise FabricctlError(message, "To see some of an inventory's hosts, use --component.")
    return fabric_name(from_hosts(hosts))


def _histories(folder: Path, simulated: bool, fabric: str | None) -> Iterator[History]:
    """That nothing was recorded must not read as a quiet fabric, so it is an error."""
    path, names = database.location(folder, simulated), []
    if path.exists():
        with closing(database.Database(path, create=False)) as stored:
            names = fabric_names(stored)
            chosen = [name for name in names if fabric in (None, name)]
            yield from (History(stored, name, folder, simulated) for name in chosen)
        if chosen:
            return
    fix = "`fabricctl watch` keeps one, as do `audit`, `probe` and `diagnose` with --record."
    if names:
        fix = f"There is one of: {listing(names)}"
    elif database.location(folder, not simulated).exists():
        fix = "Leave --simulate out." if simulated else "For the simulated one, add --simulate."
    what = f"{'simulated ' * simulated}history{f' of {fabric:.200}' if fabric else ''}"
    raise FabricctlError(f"There is no {what} in {folder}.", fix)


def _incidents(history: History, wanted: _Filter) -> list[Incident]:
    entries = [
        entry
        for entry in history.entries(None if wanted.only_open else wanted.since)
        if (not wanted.kinds or entry.finding.kind in wanted.kinds)
        and wanted.covers(*entry.finding.places)
    ]
    if not entries:
        return []
    # An audit after the opening may have seen a change that came before it.
    known = history.changes(min(entry.began_at for entry in entries) - changes.LOOK_BACK_S)
    return [
        replace(entry.incident, changes_before=lines or entry.incident.changes_before)
        for entry in entries
        if entry.incident
        for lines in [changes.as_lines(changes.just_before(entry.finding, entry.began_at, known))]
    ]


def _incident_text(incident: Incident) -> Text:
    end = incident.resolved_at
    state = f"open for {lasted(incident, time.time())}"
    if end is not None:
        state = f"{incident.outcome} {local_time(end)}, after {lasted(incident, end)}"
    began = local_time(incident.began_at or incident.opened_at)
    return Text(f"\n#{incident.number}  began {began}, {state}\n") + incident_text(incident)


def _changes(history: History, wanted: _Filter) -> list[SettingChange]:
    return [each for each in history.changes(wanted.since) if wanted.covers(each.component)]


def _change_document(change: SettingChange) -> dict[str, Any]:
    return vars(change) | {"after": timestamp(change.after), "at": timestamp(change.at)}


def _run_text(run: PastRun) -> Text:
    counts = f"{count(run.errors, 'error')}, {count(run.warnings, 'warning')}"
    return Text(
        f"{local_time(run.at)}  {run.command}  {run.status}: {counts}, {run.unchecked:,} unchecked"
    )


_VIEWS: dict[str, tuple[Any, Any, Any]] = {
    "incidents": (_incidents, incident_document, _incident_text),
    "changes": (_changes, _change_document, lambda change: Text(printable(str(change)))),
    "runs": (
        lambda history, wanted: history.runs(wanted.since),
        lambda run: run._asdict() | {"at": timestamp(run.at)},
        _run_text,
    ),
}
