"""The locked memory of new logins, as pam_limits sets it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fabricctl.drivers import stamps
from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.host.hardware import LIMITS
from fabricctl.model.findings import Finding, Severity
from fabricctl.model.machine import LEAST_MEMLOCK_KIB
from fabricctl.model.requests import Reply
from fabricctl.model.settings import Known, Reading, Unknown, Value

FORMAT = "fabricctl/memlock/1"
OUR_LOGIN, MAIN = "/proc/self/limits", "/etc/security/limits.conf"
FILE = f"{LIMITS}/99-fabricctl.conf"
PATTERNS = (OUR_LOGIN, MAIN, f"{LIMITS}/*.conf")
UNLIMITED = "unlimited"

_ENTRY = re.compile(r"(?mi)^[ \t]*(\S+)[ \t]+(soft|hard|-)[ \t]+memlock[ \t]+(-?\w+)")
_LIMIT = re.compile(r"(?m)^Max locked memory\s+(unlimited|\d+)")


class Memlock(NamedTuple):
    reading: Reading
    # Our own file, if it is there, and a file read after it that sets the limit too.
    ours: str | None = None
    overridden_by: str | None = None


def parse(reply: Reply) -> Memlock:
    """What the files give every user. Where they say nothing, what our own login inherited."""
    if unread := [path for path in reply.unreadable if path.startswith("/etc/security")]:
        return Memlock(Unknown(f"{unread[0]}: {reply.unreadable[unread[0]]}"))
    if newer := stamps.newer({FILE: reply.files.get(FILE, "")}, FORMAT):
        return Memlock(newer)
    limits, sources = _configured(reply.files)
    soft = limits.get("soft", of_process(reply.files.get(OUR_LOGIN, "")))
    if soft is None:
        return Memlock(Unknown(f"{OUR_LOGIN} could not be read"))
    value = min(soft, limits.get("hard", UNLIMITED), key=_size)
    later = next((path for path in sources if path > FILE), None)
    return Memlock(Known(value), reply.files.get(FILE), later)


def of_process(limits: str) -> Value | None:
    found = _LIMIT.search(limits)
    return found and (UNLIMITED if found[1] == UNLIMITED else int(found[1]) // 1024)


def own_line(limits: str) -> str:
    found = _LIMIT.search(limits)
    return found[0] if found else ""


def content(value: Value) -> str:
    # On Debian the wildcard leaves root out.
    return f"{stamps.heading(FORMAT)}\n* - memlock {value}\nroot - memlock {value}\n"


def changed(old: Memlock, value: Value) -> Memlock:
    if value != UNLIMITED and not isinstance(value, int):
        raise CannotSet("memlock", f"{value!r} is not a limit", "Write `unlimited`, or a size.")
    if old.overridden_by:
        reason = f"{old.overridden_by} sets it, and is read after our file"
        raise CannotSet("memlock", reason, "Change it there, or remove it from there.")
    return Memlock(Known(value), content(value))


def shortfalls(
    host: str, reply: Reply, reading: Reading, user: str | None, slurmd: str | None
) -> Iterator[Finding]:
    """Processes that have less than the files give, as they never went through pam_limits."""
    if not isinstance(reading, Known):
        return
    login = (
        OUR_LOGIN if user not in (None, "root") else None,
        f"An SSH login as {user}",
        "Turn on UsePAM and pam_limits for sshd, and look for a lower limit on that user",
    )
    jobs = (slurmd, "slurmd, whose jobs inherit it,", "Give its unit LimitMEMLOCK=infinity")
    for path, who, fix in (login, jobs):
        has = of_process(reply.files.get(path or "", ""))
        if has is not None and _size(has) < _size(reading.value):
            summary = f"{who} may lock only {has} KiB, and the limit of logins is {reading.value}"
            yield Finding("memlock-low", Severity.WARNING, host, summary, fix=fix)
        elif path == slurmd and has is not None and _size(has) < LEAST_MEMLOCK_KIB:
            summary = f"{who} may lock only {has} KiB"
            yield Finding("memlock-low", Severity.WARNING, host, summary, fix=fix)


def _configured(files: Mapping[str, str]) -> tuple[dict[str, Value], list[str]]:
    limits: dict[str, Value] = {}
    sources = []
    for path in (MAIN, *sorted(path for path in files if path.startswith(f"{LIMITS}/"))):
        for who, kind, word in _ENTRY.findall(files.get(path, "")):
            unlimited = word.lower() in (UNLIMITED, "infinity", "-1")
            if who == "*" and (unlimited or word.isdecimal()):
                kinds = ("soft", "hard") if kind == "-" else (kind.lower(),)
                limits |= dict.fromkeys(kinds, UNLIMITED if unlimited else int(word))
                sources.append(path)
    return limits, sources


def _size(value: Value) -> float:
    return value if isinstance(value, int) else float("inf")
