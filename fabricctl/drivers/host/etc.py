"""The files under /etc that are ours alone, written and removed with an exact undo."""

from collections.abc import Collection, Iterable, Mapping
from posixpath import dirname

from fabricctl.drivers.base import Rejected
from fabricctl.drivers.host.hardware import LIMITS, OURS, UDEV_RULES
from fabricctl.drivers.nic.base import as_root
from fabricctl.drivers.posix import complaint
from fabricctl.model.requests import Command, Run, Send, write_file

# Or a crash just after the change could leave them empty.
_SYNC = as_root("sync", "-f", "/etc")
# By folder, the command that removes it if it is empty.
_REMOVE = {f: as_root("rmdir", "--ignore-fail-on-non-empty", f) for f in (OURS, UDEV_RULES, LIMITS)}


def rewrite(
    old: Mapping[str, str], new: Mapping[str, str], existing: Collection[str]
) -> tuple[tuple[Run, ...], tuple[Run, ...]]:
    """The commands that turn the `old` files into the `new`, and their undo."""
    needed = {dirname(path) for path in new}
    folders = [f for f in _REMOVE if f in needed and f not in existing]
    make = [as_root("mkdir", "-p", "-m", "755", folder) for folder in folders]
    remove = [_REMOVE[folder] for folder in folders]
    return (*make, *_turn(old, new), _SYNC), (*_turn(new, old), *remove, _SYNC)


def sweep(send: Send, commands: Iterable[Command]) -> None:
    """Remove again the empty folders that `commands` remove: no reading shows one that is left."""
    for command in commands:
        if command in _REMOVE.values():
            (reply,) = send([command])
            # 1 is for a folder that is gone already.
            if reply.status not in (0, 1):
                raise Rejected(f"`{command}` failed: {complaint(reply)}")


def _turn(old: Mapping[str, str], new: Mapping[str, str]) -> list[Run]:
    commands = [as_root("rm", "-f", path) for path in reversed(list(old)) if path not in new]
    for path, content in new.items():
        if content != old.get(path):
            commands.append(write_file(path, content))
        if path not in old:
            # Whatever root's umask is, an audit account must be able to read it.
            commands.append(as_root("chmod", "644", path))
    return commands
