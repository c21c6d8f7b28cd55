"""Reapplies the settings whenever a NIC appears: at boot, on a driver reload, or recreated."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from fabricctl.drivers import stamps
from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.host import etc, mtu
from fabricctl.drivers.host.configuration import Configuration, digest
from fabricctl.drivers.host.hardware import OURS, SYSTEMD, UDEV, UDEV_RULES, Hardware
from fabricctl.drivers.host.layout import Attachment, Binding
from fabricctl.drivers.host.planner import FrozenWanted, by_binding
from fabricctl.drivers.posix import STEP, SYSTEM_PATH, step_line
from fabricctl.model.requests import Reply, Run
from fabricctl.model.settings import DEVICE, Change, Edit, Unknown, Unsupported, Value, Wanted
from fabricctl.model.state import PortState

# Of the three files together.
FORMAT = "fabricctl/boot-script/1"
SCRIPT = f"{OURS}/boot.sh"
SERVICE = "fabricctl-boot.service"
UNIT = f"/etc/systemd/system/{SERVICE}"
# After systemd's own 99-systemd.rules, which sets each new interface's sysctls.
RULES = f"{UDEV_RULES}/99-zz-fabricctl.rules"
PATHS = (SCRIPT, UNIT, RULES)

NO_UDEV = Unsupported("udev is not running, so nothing can reapply settings when a NIC appears")

_HEADING = stamps.heading(FORMAT)
_PREAMBLE = f"""#!/bin/sh
{_HEADING}
# Given the name of a netdev or an RDMA device, it sets only the NICs that rest on that one.
{SYSTEM_PATH}
{STEP}
only=$1
concerns() {{ for name; do [ "${{only:-$name}}" != "$name" ] || return 0; done; return 1; }}
"""
_SECTION = re.compile(
    r"(?m)^# (?P<nic>\S+): (?P<settings>.*)\n"
    r"if concerns (?P<devices>[\w. -]+); then\n(?s:.*?)^fi\n"
)

# udev's run can come before configfs is mounted, and before the network's manager has its say.
_UNIT = f"""{_HEADING}
[Unit]
Description=Reapply the RDMA settings of fabricctl
Wants=network-online.target
After=network-online.target sys-kernel-config.mount

[Service]
Type=oneshot
ExecStart=/bin/sh {SCRIPT}
"""


def parse(reply: Reply, host: Hardware) -> Mapping[str, str] | Unknown | Unsupported:
    if UDEV not in host.paths:
        return NO_UDEV
    for path in PATHS:
        if path in reply.unreadable or not reply.ok:
            return Unknown(f"{path}: {reply.unreadable.get(path, 'no answer')}")
    files = {path: reply.files[path] for path in PATHS if path in reply.files}
    return stamps.newer(files, FORMAT) or files


@lru_cache(maxsize=256)
def edits(now: Configuration, wanted: FrozenWanted) -> tuple[Edit, ...]:
    if isinstance(now.boot, Unknown | Unsupported):
        return ()
    try:
        files = _files(now, now.boot.get(SCRIPT, ""), {port: dict(part) for port, part in wanted})
    except CannotSet:
        # The plan already has it as a conflict.
        return ()
    if files == now.boot:
        return ()
    change = Change(DEVICE, "persisted", digest(now.boot), digest(files))
    return (Edit((change,), *etc.rewrite(now.boot, files, now.existing)),)


def settings(now: Configuration) -> list[tuple[str, str]]:
    """Each NIC and setting that the script sets."""
    script = "" if isinstance(now.boot, Unknown | Unsupported) else now.boot.get(SCRIPT, "")
    sections = _SECTION.finditer(script)
    return [(found["nic"], name) for found in sections for name in found["settings"].split()]


def _files(now: Configuration, old: str, wanted: Wanted) -> dict[str, str]:
    parts, _ = by_binding(now.layout, wanted)
    # Firmware keeps these by itself, and they leave `wanted` while they wait for a reboot.
    stored = {
        setting
        for binding, part in parts.items()
        if not list(binding.control.at_boot(binding.target, now.found[binding], part))
        for setting in part
    }
    sections = {}
    for name, nic in now.layout.nics.items():
        if commands := list(_commands(now, nic, wanted[name], parts) if name in wanted else ()):
            rdma = [nic.rdma.name] if nic.rdma else []
            devices = dict.fromkeys((*nic.stack, *(port.name for port in nic.ports), *rdma))
            sections[name] = _lines(
                f"# {name}: {' '.join(sorted(wanted[name].keys() - stored))}",
                f"if concerns {' '.join(devices)}; then",
                *(f"  {step_line(command)}" for command in commands),
                "fi",
            )
    sections |= _unread_sections(now, old)
    if not sections:
        return {}
    body = (sections[name] for name in sorted(sections))
    script = "\n".join((_PREAMBLE, *body, 'exit "${failed:-0}"\n'))
    names = {name for found in _SECTION.finditer(script) for name in found["devices"].split()}
    systemd = SYSTEMD in now.layout.hardware.paths
    # The rule comes last, so that it never names a file that is not there yet.
    return {SCRIPT: script, **({UNIT: _UNIT} if systemd else {}), RULES: _rule(names, systemd)}


def _unread_sections(now: Configuration, script: str) -> dict[str, str]:
    """A NIC that is missing today, or has a value that was not read, keeps what it had."""
    kept = {}
    for found in _SECTION.finditer(script):
        name = found["nic"]
        port = PortState(now.settings.get(name, {}))
        unread = any(isinstance(port.reading(s), Unknown) for s in found["settings"].split())
        if unread and name in now.layout.declared:
            kept[name] = found[0]
    return kept


def _commands(
    now: Configuration,
    nic: Attachment,
    wanted: Mapping[str, Value],
    parts: Mapping[Binding, Mapping[str, Value]],
) -> Iterator[Run]:
    if "mtu" in wanted:
        for name in mtu.settable(now.layout.hardware, nic):
            yield mtu.set_mtu(name, wanted["mtu"] if name == nic.top else now.mtus[name])
    for binding in (binding for group in nic.groups for binding in group if binding in parts):
        part = dict(sorted(parts[binding].items()))
        yield from binding.control.at_boot(binding.target, now.found[binding], part)


def _rule(names: set[str], systemd: bool) -> str:
    # A device that udev renames has its lasting name only in the "move" that follows.
    match = f'ACTION=="add|move", SUBSYSTEM=="net|infiniband", KERNEL=="{"|".join(sorted(names))}"'
    again = f', RUN+="/bin/systemctl --no-block start {SERVICE}"' if systemd else ""
    return _lines(_HEADING, f'{match}, RUN+="/bin/sh {SCRIPT} %k"{again}')


def _lines(*lines: str) -> str:
    return "".join(f"{line}\n" for line in lines)
