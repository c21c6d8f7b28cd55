"""One fabric's incidents, runs and changes of settings, kept from one process to the next."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from fabricctl.files.lasting import fabric_key
from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Inventory
from fabricctl.watch import changes, identity
from fabricctl.watch.base import Incident
from fabricctl.watch.changes import Runs, SettingChange
from fabricctl.watch.database import Database
from fabricctl.watch.ledger import Circumstances, Entry
from fabricctl.watch.settings import KEEP_S

_DAY_S = 86400
# Nothing is forgotten on the word of fewer runs than this, which a wrong clock may have timed.
_WITNESSES = 20
_COLUMNS = "number, source, began_at, opened_at, resolved_at, outcome, detail"


class PastRun(NamedTuple):
    at: float
    command: str
    status: str
    errors: int
    warnings: int
    unchecked: int


def fabric_name(inventory: Inventory) -> str:
    return _text(fabric_key(inventory))


def fabric_names(database: Database) -> list[str]:
    if database.is_empty:
        return []
    with database.transaction() as db:
        return [name for (name,) in db.execute("SELECT name FROM fabrics ORDER BY name")]


class History:
    def __init__(self, database: Database, fabric: str, state_dir: Path, simulated: bool) -> None:
        self._database, self.fabric = database, fabric
        self.journals = Runs(state_dir, fabric, simulated)

    def enrol(self, keep_s: float | None = None) -> int:
        """Before the first write. Returns the number of its latest incident."""
        with self._database.transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO fabrics (name) VALUES (?)", (self.fabric,))
            db.execute(
                "UPDATE fabrics SET keep_s = coalesce(?, keep_s) WHERE name = ?",
                (keep_s, self.fabric),
            )
            query = "SELECT last_number FROM fabrics WHERE name = ?"
            return int(db.execute(query, (self.fabric,)).fetchone()[0])

    def entries(self, since: float | None = None) -> list[Entry]:
        """Those that are open, and with `since` those that have been since then. Oldest first."""
        query = f"""SELECT {_COLUMNS} FROM incidents
            WHERE fabric = ? AND (resolved_at IS NULL OR resolved_at >= ?) ORDER BY number"""
        with self._database.transaction() as db:
            return [_entry(*row) for row in db.execute(query, (self.fabric, since)).fetchall()]

    def save(self, entries: Iterable[Entry]) -> None:
        """All or none."""
        with self._database.transaction(write=True) as db:
            for entry in entries:
                assert entry.incident
                it, finding = entry.incident, entry.finding
                db.execute(
                    f"REPLACE INTO incidents (fabric, kind, component, {_COLUMNS}) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        *(self.fabric, finding.kind, _text(finding.component), it.number),
                        *(it.source, it.began_at, it.opened_at, it.resolved_at, it.outcome),
                        _detail(entry, it),
                    ),
                )
                db.execute(
                    "UPDATE fabrics SET last_number = max(last_number, ?) WHERE name = ?",
                    (it.number, self.fabric),
                )

    def introduce(self, entries: Iterable[Entry]) -> None:
        """Give those that have just opened what went before them."""
        recent: list[SettingChange] | None = None
        for entry in sorted(entries, key=lambda entry: entry.began_at):
            assert entry.incident
            if recent is None:
                recent = self.changes(entry.began_at - changes.LOOK_BACK_S)
            before = changes.just_before(entry.finding, entry.began_at, recent)
            entry.incident = replace(entry.incident, changes_before=changes.as_lines(before))
            query = """SELECT kind FROM incidents
                WHERE fabric = ? AND component = ? AND outcome = 'cleared' AND resolved_at > ?"""
            values = self.fabric, _text(entry.finding.component), entry.began_at - _DAY_S
            with self._database.transaction() as db:
                kinds = db.execute(query, values).fetchall()
            entry.returns = sum(k in identity.kinds_like(entry.finding.kind) for (k,) in kinds)

    def note_settings(self, packed: Mapping[str, bytes], at: float, took_s: float) -> None:
        """By device, read in the `took_s` before `at`. What differs is kept as a change."""
        with self._database.transaction(write=True) as db:
            for device, read in packed.items():
                query = "SELECT read_at, packed FROM settings WHERE fabric = ? AND device = ?"
                after, stored = db.execute(query, (self.fabric, device)).fetchone() or (at, read)
                if stored != read:
                    found, stored = changes.differing(device, stored, read, after, at)
                    texts = ((c.component, c.setting, c.old, c.new) for c in found)
                    db.executemany(
                        "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)",
                        [
                            (self.fabric, min(after, at), at, *(t and _text(t) for t in each))
                            for each in texts
                        ],
                    )
                row = self.fabric, device, at - took_s, stored
                db.execute("REPLACE INTO settings VALUES (?, ?, ?, ?)", row)

    def changes(self, since: float) -> list[SettingChange]:
        query = """SELECT after, at, component, setting, old, new FROM changes
            WHERE fabric = ? AND at >= ?"""
        with self._database.transaction() as db:
            rows = db.execute(query, (self.fabric, since)).fetchall()
            for after, at, *texts in rows:
                _require(times=(after, at), texts=texts)
        earliest = min((after for after, *_ in rows), default=since)
        applied = self.journals.changes(min(since, earliest))
        found = changes.merged((SettingChange(*row) for row in rows), applied)
        return [change for change in found if change.at >= since]

    def note_run(self, command: str, report: Report, at: float, trusted_at: float) -> None:
        """And forget what was too old at `trusted_at`. An open incident is never forgotten."""
        severities = [finding.severity for finding in report.findings]
        errors, warnings = severities.count(Severity.ERROR), severities.count(Severity.WARNING)
        run = PastRun(at, command, report.status, errors, warnings, len(report.unchecked))
        with self._database.transaction(write=True) as db:
            db.execute("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", (self.fabric, *run))
            query = "SELECT at FROM runs WHERE fabric = ? ORDER BY at DESC LIMIT 1 OFFSET ?"
            (witnessed,) = db.execute(query, (self.fabric, _WITNESSES)).fetchone() or (0,)
            query = "SELECT coalesce(keep_s, ?) FROM fabrics WHERE name = ?"
            (keep_s,) = db.execute(query, (KEEP_S, self.fabric)).fetchone()
            old = self.fabric, min(trusted_at, witnessed) - keep_s
            db.execute("DELETE FROM runs WHERE fabric = ? AND at < ?", old)
            db.execute("DELETE FROM changes WHERE fabric = ? AND at < ?", old)
            db.execute("DELETE FROM settings WHERE fabric = ? AND read_at < ?", old)
            db.execute("DELETE FROM incidents WHERE fabric = ? AND resolved_at < ?", old)

    def runs(self, since: float) -> list[PastRun]:
        query = f"""SELECT {", ".join(PastRun._fields)} FROM runs
            WHERE fabric = ? AND at >= ? ORDER BY rowid"""
        with self._database.transaction() as db:
            runs = [PastRun(*row) for row in db.execute(query, (self.fabric, since)).fetchall()]
            for at, command, status, *counts in runs:
                _require(times=[at], texts=(command, status), counts=counts)
        return runs


def _require(
    *, times: Iterable[Any], texts: Iterable[object], counts: Iterable[object] = ()
) -> None:
    """SQLite lets any column hold any type. In a transaction, this is told as damage."""
    if not (
        all(time is None or 0 <= time < 2**37 for time in times)
        and all(isinstance(text, str | None) for text in texts)
        and all(isinstance(count, int) for count in counts)
    ):
        raise ValueError("a row has a value of the wrong kind")


def _text(text: str) -> str:
    """SQLite takes only what is valid in UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def _detail(entry: Entry, incident: Incident) -> str:
    kept = {
        "finding": asdict(entry.finding),
        "circumstances": asdict(entry.circumstances),
        "changes_before": incident.changes_before,
        "returns": entry.returns,
    }
    return json.dumps(kept, default=sorted)


def _entry(
    number: int,
    source: Any,
    began_at: float,
    opened_at: float,
    resolved_at: float | None,
    outcome: Any,
    detail: str,
) -> Entry:
    kept = json.loads(detail)
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in kept["finding"].items()
    }
    fields["severity"] = Severity(fields["severity"])
    finding = Finding(**fields)
    around, before = kept["circumstances"], tuple(kept["changes_before"])
    texts = [finding.kind, finding.summary, finding.fix, source]
    texts += (*finding.evidence, *finding.places, *before)
    if None in texts:
        raise ValueError(f"incident {number} lacks a value")
    times, texts = (began_at, opened_at, resolved_at), [*texts, finding.confirm, outcome]
    _require(times=times, texts=texts, counts=[number])
    return Entry(
        finding,
        source,
        began_at,
        Circumstances(
            frozenset(around["blind_spots"]), frozenset(around["anchors"]), around["loss"]
        ),
        Incident(number, finding, source, opened_at, resolved_at, before, began_at, outcome),
        int(kept["returns"]),
    )
