"""The two files that bring the settings back at boot: a udev rule, and sysctls."""

import hashlib
import re
from collections.abc import Iterator, Mapping

from fabricctl.drivers import stamps
from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch.linux import hashing
from fabricctl.drivers.switch.linux.native import Native, native_of
from fabricctl.model.findings import Finding, Severity
from fabricctl.model.requests import Run, write_file
from fabricctl.model.settings import DEVICE, Change, Edit, Known, Reading, Unknown, Wanted
from fabricctl.model.state import DeviceState

FORMAT = "fabricctl/switch-boot/1"
SETTING = "persisted"
RULES = "/etc/udev/rules.d/90-fabricctl-switch.rules"
SYSCTLS = "/etc/sysctl.d/90-fabricctl-switch.conf"
FILES = {RULES: "the ports' MTU", SYSCTLS: "the ECMP hash"}
_HEADER = f"{stamps.heading(FORMAT)}\n"
# udev reads other characters as patterns or quotes.
_PLAIN = re.compile(r"[\w.-]+", re.ASCII)


def read(files: Mapping[str, str] | None) -> Reading:
    if files is None:
        return Unknown("its boot files could not be read")
    return stamps.newer(files, FORMAT) or Known(_digest(files))


def cautions(name: str, files: Mapping[str, str] | None) -> Iterator[Finding]:
    for path, what in FILES.items():
        if files is None or path not in files:
            folder = path.rpartition("/")[0]
            why = "could not be read" if files is None else "does not exist"
            summary = f"fabricctl cannot keep {what} over a reboot: {folder} {why}"
            fix = "Have the switch run, at boot, the script from: fabricctl render -o DIR"
            yield Finding("not-persistent", Severity.WARNING, name, summary, fix=fix)


def contents(native: Native, wanted: Wanted) -> dict[str, str]:
    mtus = {native.mtu_holder(port).name: w["mtu"] for port, w in wanted.items() if "mtu" in w}
    # A port is renamed after it is added, and that is a `move`.
    rules = [
        f'ACTION=="add|move", SUBSYSTEM=="net", KERNEL=="{name}", ATTR{{mtu}}="{mtu}"\n'
        for name, mtu in sorted(mtus.items())
        if _PLAIN.fullmatch(name)
    ]
    chosen = wanted.get(DEVICE, {}).get(hashing.SETTING)
    values = hashing.values_for(native.sysctls, chosen) if isinstance(chosen, tuple) else {}
    sysctls = [f"{hashing.dotted(key)} = {value}\n" for key, value in values.items()]
    both = {RULES: rules, SYSCTLS: sysctls}
    return {path: _HEADER + "".join(lines) for path, lines in both.items() if lines}


def persist(state: DeviceState, wanted: Wanted) -> list[Edit]:
    native = native_of(state)
    old = native.boot_files or {}
    if stamps.newer(old, FORMAT):
        return []
    try:
        texts = contents(native, wanted)
    except CannotSet:
        # `propose` has reported the same conflict.
        return []
    new = {path: text for path, text in texts.items() if old.get(path, text) != text}
    if not new:
        return []
    change = Change(DEVICE, SETTING, _digest(old), _digest({**old, **new}))
    undo = (write_file(p, old[p]) if old[p] else Run(("rm", "-f", p), root=True) for p in new)
    return [Edit((change,), tuple(write_file(*each) for each in new.items()), tuple(undo))]


def _digest(files: Mapping[str, str]) -> str:
    text = "".join(files.get(path, "") for path in FILES)
    return hashlib.sha256(text.encode()).hexdigest()[:12] if text else "none"
