"""Settings that are each one number in one file: reading, command and undo come from a row."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic.base import Control, Found, Step, Target, as_root, failure
from fabricctl.model.requests import Files, Reply, Request, Run, write_file
from fabricctl.model.settings import Impact, Known, Reading, Unknown, Unsupported, Value, show
from fabricctl.model.state import Purpose


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    # Relative to the table's directory.
    file: str
    values: range
    impact: Impact = Impact.NONE


class FileTable(Control):
    """With `root`, as for debugfs, the whole directory is read by one `grep`."""

    def __init__(self, directory: str, rows: Sequence[Row], *, root: bool = False) -> None:
        self.directory = directory
        self.rows = {row.name: row for row in rows}
        self.root = root
        self.names = tuple(self.rows)

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        if self.root:
            return [read_all(nic.fill(self.directory))]
        return [Files(tuple(self.path(nic, name) for name in self.rows))]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        reply = replies[-1]
        if self.root and not reply.out:
            return self.without_value(failure("grep", reply))
        files = reply.files
        if self.root:
            files = dict(line.rpartition(":")[::2] for line in reply.out.splitlines())
            reply = Reply(files=files, status=reply.status)
        return Found({name: number_in(reply, self.path(nic, name)) for name in self.rows})

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        for name, value in wanted.items():
            old = found.value(name)
            if old != value:
                require_within(name, value, self.rows[name].values)
                found = found.having({name: value})
                undo = [self.write(nic, name, old)]
                yield Step([self.write(nic, name, value)], undo, self.rows[name].impact, found)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [self.write(nic, name, value) for name, value in wanted.items()]

    def path(self, nic: Target, name: str) -> str:
        return f"{nic.fill(self.directory)}/{self.rows[name].file}"

    def write(self, nic: Target, name: str, value: object) -> Run:
        return write_file(self.path(nic, name), f"{value}\n")


def read_all(directory: str) -> Run:
    # sudo compares arguments joined by spaces. After -r, the pattern and the directory could be
    # given as one, and root's grep would then search whichever folder its caller is in.
    return as_root("grep", ".", "-r", directory)


def text_in(reply: Reply, path: str) -> str | Unknown | Unsupported:
    if path in reply.files:
        return reply.files[path].strip()
    error = reply.unreadable.get(path, "ENOENT" if reply.ok else "no answer")
    if error in ("EOPNOTSUPP", "ENOTSUP"):
        return Unsupported(f"the adapter's driver does not offer {path}")
    return Unknown(f"{path} does not exist" if error == "ENOENT" else f"{path}: {error}")


def number_in(reply: Reply, path: str) -> Reading:
    text = text_in(reply, path)
    if not isinstance(text, str):
        return text
    try:
        return Known(int(text, 0))
    except ValueError:
        return Unknown(f"{path} holds {text[:40]!r}, which is not a number")


def require_within(setting: str, value: Value, values: range) -> int:
    if not isinstance(value, int) or value not in values:
        fix = f"Choose a value from {values[0]} to {values[-1]}."
        raise CannotSet(setting, f"the adapter cannot take {show(value)}", fix)
    return value
