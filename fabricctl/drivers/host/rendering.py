"""A host's settings as a shell script, for a host that we never log in to."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping

from fabricctl.drivers.base import CannotSet, Rejected
from fabricctl.drivers.host import memlock, mtu
from fabricctl.drivers.host.arp import ARP
from fabricctl.drivers.nic import named
from fabricctl.drivers.nic.base import Found, NicDriver, Target
from fabricctl.drivers.posix import STEP, SYSTEM_PATH
from fabricctl.model.inventory import Host, Nic
from fabricctl.model.requests import Run, write_file
from fabricctl.model.settings import DEVICE, Value, Wanted, show
from fabricctl.model.state import covering_key

# Names that only the host can tell. Each becomes the script's variable of that name.
_PORT, _TOP = Target("@port@", "@pci@", "@rdma@"), Target("@netdev@")
_VARIABLE = re.compile(r"@(port|pci|rdma|netdev)@")

_PREAMBLE = f"""{SYSTEM_PATH}
{STEP}
first() {{ for path; do [ ! -e "$path" ] || {{ echo "${{path##*/}}"; return; }}; done; }}
# What a VLAN, a bond or a macvlan rests on, from the bottom up.
beneath() (
  for lower in /sys/class/net/"$1"/lower_*; do
    [ ! -e "$lower" ] || {{ beneath "${{lower##*/lower_}}"; echo "${{lower##*/lower_}}"; }}
  done
)
ports_of() {{
  for name in $(beneath "$1") "$1"; do [ -n "$(beneath "$name")" ] || echo "$name"; done
}}
# A bond has the address and the MTU of its members.
top_of() {{
  [ -e "/sys/class/net/$1/bonding_slave" ] || {{ echo "$1"; return; }}
  basename "$(readlink "/sys/class/net/$1/master")"
}}
below() {{ [ "$(cat "/sys/class/net/$1/mtu")" -lt "$2" ]; }}
# Sets rdma, then port and pci to those of the physical function.
find_devices() {{
  rdma=$(first /sys/class/net/"$port"/device/infiniband/*)
  [ -n "$rdma" ] || rdma=$(grep -slxF -e "$(beneath "$netdev"; echo "$netdev")" \\
    /sys/class/infiniband/*/parent /sys/class/infiniband/*/ports/1/gid_attrs/ndevs/0 |
    sed 's|.*/infiniband/||; s|/.*||; q')
  physical=$(first /sys/class/net/"$port"/device/physfn/net/*)
  port=${{physical:-$port}}
  pci=$(basename "$(readlink -f "/sys/class/net/$port/device")")
}}
missing() {{ echo "There is no NIC $1 here." >&2; failed=1; }}"""


def script(host: Host, wanted: Wanted) -> str:
    lines = [
        "#!/bin/sh",
        f"# The RDMA settings of {host.name}, from fabricctl. Run it as root, with the host idle,",
        "# and again after each boot. It has no undo, and writes no firmware setting.",
        _PREAMBLE,
    ]
    if not host.nics:
        lines.append("\n# The inventory declares no NICs for this host.")
    for name, nic in host.nics.items():
        try:
            lines += _nic(nic, wanted[name]) if wanted.get(name) else ()
        except CannotSet as refusal:
            raise Rejected(f"{name}: {refusal.setting}: {refusal.reason}. {refusal.fix}") from None
    if "memlock" in wanted.get(DEVICE, ()):
        limits = write_file(memlock.FILE, memlock.content(wanted[DEVICE]["memlock"]))
        lines += ["", _line(limits)]
    return "\n".join((*lines, 'exit "${failed:-0}"\n'))


def _nic(nic: Nic, wanted: Mapping[str, Value]) -> list[str]:
    driver = named(nic.adapter)
    body = _settings(driver, frozenset(), wanted)
    if driver.vendor_sign:
        vendor = _settings(driver, frozenset(driver.signs), wanted)
        test = f"if [ -e {_word(_PORT.fill(driver.vendor_sign))} ]; then"
        body = [test, *_indented([":", *vendor]), "else", *_indented([":", *body]), "fi"]
    arp = [_line(c) for c in ARP.at_boot(_TOP, Found({}), _part(ARP.names, wanted))]
    loop = ['for port in $(ports_of "$own"); do', *_indented(["find_devices", *body]), "done"]
    return [
        f"\n# {nic.name}",
        f"own={_netdev(nic)}",
        'if [ -n "$own" ] && [ -e "/sys/class/net/$own" ]; then',
        '  netdev=$(top_of "$own")',
        *_indented([*_mtu(wanted.get("mtu")), *loop, *arp]),
        f"else missing {shlex.quote(nic.name)}; fi",
    ]


def _mtu(size: Value | None) -> list[str]:
    if size is None:
        return []
    raise_it = f'! below "$port" {_word(str(size))} || {_line(mtu.set_mtu(_PORT.netdev, size))}'
    physical = '$(first /sys/class/net/"$netdev"/device/physfn/net/*)'
    lowers = f'for port in {physical} $(beneath "$netdev"); do'
    return [lowers, f"  {raise_it}", "done", _line(mtu.set_mtu(_TOP.netdev, size))]


def _netdev(nic: Nic) -> str:
    if nic.netdev:
        return shlex.quote(nic.netdev)
    if nic.pci:
        return f"$(first {shlex.quote(f'/sys/bus/pci/devices/{nic.pci}/net')}/*)"
    return f"$(cat {shlex.quote(f'/sys/class/infiniband/{nic.rdma}/ports/1/gid_attrs/ndevs/0')})"


def _settings(driver: NicDriver, signs: frozenset[str], wanted: Mapping[str, Value]) -> list[str]:
    target = _PORT._replace(signs=signs)
    controls = driver.controls(target)
    by_name = {name: control for control in (*controls, ARP) for name in control.names}
    answers = {setting: by_name.get(covering_key(by_name, setting) or "") for setting in wanted}
    lines: list[str] = []
    left = [name for name, by in answers.items() if by is None and name != "mtu"]
    for control in controls:
        if part := {name: wanted[name] for name, by in answers.items() if by is control}:
            commands = list(control.at_boot(target, Found({}), part))
            lines += map(_line, commands)
            left += () if commands else part
    return [*lines, *(f"# Not set here: {name} = {show(wanted[name])!r}" for name in left)]


def _part(names: Iterable[str], wanted: Mapping[str, Value]) -> dict[str, Value]:
    return {name: wanted[name] for name in names if name in wanted}


def _line(command: Run) -> str:
    return " ".join(map(_word, ("step", command.stdin or "", *command.argv)))


def _word(text: str) -> str:
    parts = enumerate(_VARIABLE.split(text))
    return "".join(f'"${p}"' if n % 2 else shlex.quote(p) for n, p in parts if p) or "''"


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
