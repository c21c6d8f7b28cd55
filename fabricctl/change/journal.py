"""A run's journal: JSON Lines, each on the disk before what it announces is sent."""

import contextlib
import fcntl
import json
import os
import threading
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from fabricctl.change.document import from_json
from fabricctl.change.journal_edits import edit_document, edit_from, require_type
from fabricctl.change.plan import Phase, Plan, Step, net_changes
from fabricctl.files.stored import check_format, sync_directory
from fabricctl.files.text import bad_file
from fabricctl.model.errors import FabricctlError
from fabricctl.model.settings import Value, Wanted

FORMAT = "fabricctl/journal/1"
_OPTIONS: dict[str, Any] = {"forks": int, "timeout": int | float}


class JournalError(Exception):
    """The journal cannot be written, so nothing more may be sent."""


@dataclass(frozen=True, kw_only=True)
class Flags:
    """How a run is carried out. `resume` and `rollback` inherit them."""

    allow_disruption: bool = False
    pause_after_canary: bool = False
    probe: bool = True
    undo_timer_s: int = 300
    unattended: bool = False


@dataclass(frozen=True, kw_only=True)
class Header:
    run: str
    started: str
    simulated: bool
    # The inventory's path, and how its devices were selected and reached. Never a secret.
    options: Mapping[str, Any]
    flags: Flags


@dataclass
class Entry:
    """A step that may have been sent. `begun` means that its fate is not known."""

    number: int
    step: Step
    # The device had no unsaved changes before it, so saving it saves only ours.
    clean: bool
    undoes: int | None = None
    status: Literal["begun", "done", "void"] = "begun"
    # When it was begun, in a journal that was loaded.
    at: str = ""
    # By port and setting, the values that the boot files which it replaces had kept in place.
    booted: Wanted = field(default_factory=dict)


class Journal:
    """Holds the file's lock while open, which is how others know that the run is alive."""

    def __init__(self, path: Path, header: Header) -> None:
        self.path = path
        self.header = header
        self.identities: dict[str, str | None] = {}
        # The value that the approved plan ends with, by device, port and setting.
        self.goals: dict[str, dict[str, dict[str, Value]]] = {}
        self.entries: list[Entry] = []
        # The phase and kind of device of each canary that has passed.
        self.proven: set[tuple[str, str]] = set()
        self.status = "unfinished"
        self.rolling_back = False
        self._descriptor = -1
        self._size = 0
        self._lock = threading.Lock()

    @classmethod
    def create(cls, path: Path, header: Header, plan: Plan) -> Self:
        journal = cls(path, header)
        goals: dict[str, dict[str, dict[str, Value]]] = {}
        for name, changes in net_changes(plan.steps).items():
            for change in changes:
                goals.setdefault(name, {}).setdefault(change.port, {})[change.setting] = change.new
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            journal._open(os.O_CREAT | os.O_EXCL)
            journal._append({"format": FORMAT, **asdict(header)})
            journal._record("plan", devices=dict(plan.identities), goals=goals)
            sync_directory(path.parent)
        except (OSError, JournalError) as error:
            journal.discard()
            reason = error.strerror if isinstance(error, OSError) else str(error)
            raise FabricctlError(
                f"No journal can be kept in {path.parent}: {reason}",
                "Nothing was changed. Make room there, or choose another --state-dir.",
            ) from None
        return journal

    @classmethod
    def load(cls, path: Path, *, exclusive: bool = True) -> Self:
        """With `exclusive`, to add to it: refused while the run is still going."""
        journal = cls(path, read_header(path))
        try:
            if exclusive:
                journal._open(0)
            journal._replay()
        except BlockingIOError:
            journal.close()
            raise FabricctlError(
                f"Run {journal.header.run} is still going, in another process.",
                "Wait for it, or stop it with Ctrl-C.",
            ) from None
        except OSError as error:
            journal.close()
            raise bad_file(path, f"cannot be opened: {error.strerror}") from None
        except FabricctlError:
            journal.close()
            raise
        return journal

    def start(self, action: str) -> None:
        self._record("start", action=action)

    def begin(self, step: Step, *, clean: bool, undoes: int | None, booted: Wanted) -> Entry:
        edits = [edit_document(edit) for edit in step.edits]
        with self._lock:
            number = len(self.entries)
            fields = {"device": step.device, "phase": step.phase, "clean": clean, "undoes": undoes}
            kept = {"booted": booted} if booted else {}
            self._append(_event("begin", step=number, **fields, **kept, edits=edits))
            self.entries.append(Entry(number, step, clean, undoes, booted=booted))
            return self.entries[-1]

    def written(self, entry: Entry, diff: str) -> None:
        if diff:
            self._record("written", step=entry.number, diff=diff)

    def done(self, entry: Entry) -> None:
        self._record("done", step=entry.number)

    def void(self, entry: Entry) -> None:
        """Nothing of the step is left on its device."""
        self._record("void", step=entry.number)

    def canary_passed(self, phase: Phase, kind: str) -> None:
        self._record("canary", phase=phase, kind=kind)

    def end(self, status: str, reasons: Iterable[str]) -> None:
        self._record("end", status=status, reasons=list(reasons))

    def standing(self) -> list[Entry]:
        """The steps that may have left something on a device, newest first."""
        cancelled, found = set(), []
        for entry in reversed(self.entries):
            if entry.status == "void" or entry.number in cancelled:
                continue
            if entry.undoes is not None and entry.status == "done":
                cancelled.add(entry.undoes)
            else:
                found.append(entry)
        return found

    def unsettled(self) -> list[Entry]:
        """The standing steps whose fate is not known, newest first."""
        return [entry for entry in self.standing() if entry.status == "begun"]

    def discard(self) -> None:
        """For a run that was refused before it wrote anything."""
        if self._descriptor >= 0:
            self.path.unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _open(self, flags: int) -> None:
        self._descriptor = os.open(self.path, os.O_WRONLY | flags, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _record(self, event: str, **fields: Any) -> None:
        record = _event(event, **fields)
        with self._lock:
            self._append(record)
            self._absorb(record)

    def _append(self, record: Mapping[str, Any]) -> None:
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            # This drops a torn line, left by a crash or a full disk.
            os.ftruncate(self._descriptor, self._size)
            sent = 0
            while sent < len(line):
                sent += os.pwrite(self._descriptor, line[sent:], self._size + sent)
            os.fsync(self._descriptor)
        except OSError as error:
            raise JournalError(error.strerror) from None
        self._size += len(line)

    def _replay(self) -> None:
        with self.path.open("rb") as file:
            self._size = len(file.readline())
            for number, line in enumerate(file, 2):
                try:
                    if not line.endswith(b"\n"):
                        break
                    self._absorb(json.loads(line))
                except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                    # A crash can tear only the last line, and what that announced was not sent.
                    if not file.read(1):
                        break
                    fix = "Restore it from a copy, or see what is left to do: fabricctl plan"
                    raise bad_file(self.path, "is damaged", fix, number) from None
                self._size += len(line)

    def _absorb(self, record: Mapping[str, Any]) -> None:
        match record["event"]:
            case "plan":
                self.identities = dict(record["devices"])
                self.goals = {name: _values(ports) for name, ports in record["goals"].items()}
            case "start":
                self.status = "unfinished"
                self.rolling_back = record["action"] == "rollback"
            case "begin":
                if record["step"] != len(self.entries) or record["device"] not in self.identities:
                    raise ValueError("a line is missing")
                require_type(record["clean"], bool)
                require_type(record["undoes"], int | None)
                edits = tuple(map(edit_from, record["edits"]))
                step = Step(Phase(record["phase"]), record["device"], edits)
                self.entries.append(Entry(record["step"], step, record["clean"], record["undoes"]))
                self.entries[-1].at = str(record.get("at", ""))
                self.entries[-1].booted = _values(record.get("booted", {}))
            case "done" | "void":
                if record["step"] < 0:
                    raise ValueError("there is no such step")
                self.entries[record["step"]].status = record["event"]
            case "canary":
                self.proven.add((record["phase"], record["kind"]))
            case "end":
                self.status = str(record["status"])


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            record = json.loads(file.readline(2**20))
        check_format(path, record.pop("format", None), FORMAT, 1)
        header = Header(**record | {"flags": Flags(**record["flags"])})
        datetime.fromisoformat(header.started)
        require_type(header.run, str)
        require_type(header.simulated, bool)
        for name, value in asdict(header.flags).items():
            require_type(value, type(getattr(Flags, name)))
        for name, value in header.options.items():
            require_type(value, _OPTIONS.get(name, str | None))
        if b"\0" in os.fsencode(header.options.get("inventory") or ""):
            raise ValueError("not a path")
    except OSError as error:
        raise bad_file(path, f"cannot be read: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise bad_file(path, "is not a journal, or is damaged", line=1) from None
    return header


def is_alive(path: Path) -> bool:
    """Whether some process is still carrying out the run."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _event(event: str, **fields: Any) -> dict[str, Any]:
    return {"event": event, "at": datetime.now(UTC).isoformat(timespec="seconds"), **fields}


def _values(ports: Mapping[str, Any]) -> dict[str, dict[str, Value]]:
    return {port: {s: from_json(value) for s, value in ports[port].items()} for port in ports}
