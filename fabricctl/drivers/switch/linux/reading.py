"""What is asked of a Linux router, and the state that its replies come to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from fabricctl.drivers import lldp, stamps
from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.nic.dcb import parse_pfc
from fabricctl.drivers.posix import complaint
from fabricctl.drivers.switch._readings import integer
from fabricctl.drivers.switch._shell import CONNECTION, NOT_ASKED, json_of, mark_management
from fabricctl.drivers.switch.linux import boot, hashing
from fabricctl.drivers.switch.linux.native import VIRTUAL, Interface, Native, parse_interfaces
from fabricctl.model.requests import Capture, Reply, Request, Run
from fabricctl.model.settings import DEVICE, Known, Reading, Unknown, Unsupported
from fabricctl.model.state import DeviceState, Neighbour, PortState, Purpose

INTERFACES = Run(("ip", "-j", "-d", "-s", "-s", "address", "show"))
LLDP = lldp.LLDPCTL
_LLDP_AS_ROOT = Run(LLDP.argv, root=True)
_HOSTNAME, _RELEASE = "/proc/sys/kernel/hostname", "/proc/sys/kernel/osrelease"
_MACHINE_ID = "/etc/machine-id"
_MANAGERS = {
    "/etc/netplan": "netplan",
    "/etc/systemd/network": "systemd-networkd",
    "/etc/network/interfaces": "ifupdown",
    "/etc/network/interfaces.d": "ifupdown",
    "/etc/NetworkManager/system-connections": "NetworkManager",
}
# Only names leave the switch: these files can hold keys. Some are for root's eyes alone.
_MTU_FILES = Run(("grep", "-rsliE", r"^\s*mtu", *_MANAGERS), root=True)
_UNMANAGED = Unsupported("the linux driver manages only MTU and the ECMP hash")
_NO_QUEUES = Unsupported("the port has no PFC and no hardware queues")


def _contents(paths: Iterable[str]) -> Run:
    return Run(("grep", "-sH", "", *paths))


_SYSTEM = _contents(
    (_HOSTNAME, _RELEASE, _MACHINE_ID, *(f"/proc/sys/{key}" for key in hashing.SYSCTLS))
)
_BOOT_FILES = _contents(boot.FILES)
_BOOT_FOLDERS = Run(("ls", "-d", "/etc", *(path.rpartition("/")[0] for path in boot.FILES)))


def reads(found: Capture, purpose: Purpose, root: bool) -> list[Request]:
    ports = [each for each in _interfaces(found).values() if each.is_port]
    requests: list[Request] = [_SYSTEM, _speeds(each.name for each in ports)]
    if purpose is Purpose.SURVEY:
        return requests
    requests += [_BOOT_FILES, _BOOT_FOLDERS]
    requests += [_pfc(each.name) for each in ports if each.kind not in VIRTUAL]
    if root and not found.get(LLDP, NOT_ASKED).ok:
        requests.append(_LLDP_AS_ROOT)
    return [*requests, CONNECTION, _MTU_FILES] if purpose is Purpose.CHANGE else requests


def configured_state(name: str, native: Native) -> DeviceState:
    ports = {DEVICE: PortState({"*": _UNMANAGED, hashing.SETTING: hashing.read(native.sysctls)})}
    for each in native.interfaces.values():
        if each.is_port:
            ports[each.name] = PortState(
                {"*": _NO_QUEUES if each.kind in VIRTUAL else _UNMANAGED, "mtu": Known(each.mtu)},
                up=each.up,
                mac=each.mac,
                addresses=native.addresses(each.name),
                aliases=each.aliases,
                counters=dict(each.counters),
            )
    return DeviceState(name, ports, native=native)


def parse(name: str, capture: Capture, purpose: Purpose) -> DeviceState:
    system = {path: text.strip() for path, text in _texts(capture, _SYSTEM).items()}
    sysctls = {
        key: value
        for key in hashing.SYSCTLS
        if (value := integer(system.get(f"/proc/sys/{key}"))) is not None
    }
    native = Native(_interfaces(capture), sysctls, _boot_files(capture))
    state = configured_state(name, native)
    state.hostname, state.version = system.get(_HOSTNAME), system.get(_RELEASE)
    state.identity = system.get(_MACHINE_ID) or None
    ports = state.cabled_ports()
    speeds = _texts(capture, _speeds(ports))
    heard = _neighbours(capture.get(_LLDP_AS_ROOT) or capture.get(LLDP, NOT_ASKED))
    owner = _mtu_owner(capture.get(_MTU_FILES, NOT_ASKED))
    for port, found in ports.items():
        mbps = integer(speeds.get(_speed_file(port))) or 0
        found.gbps = mbps / 1000 if mbps > 0 else None
        found.neighbour = heard.get(port)
        found.owners = {"mtu": owner} if owner else {}
        if _pfc(port) in capture:
            found.settings["pfc.priorities"] = _paused(capture[_pfc(port)])
    if purpose is not Purpose.SURVEY:
        state.ports[DEVICE].settings[boot.SETTING] = boot.read(native.boot_files)
        state.unsaved = stamps.newer(native.boot_files or {}, boot.FORMAT) or False
        state.notes += boot.cautions(name, native.boot_files)
    mark_management(ports.values(), capture)
    return state


def _interfaces(capture: Capture) -> dict[str, Interface]:
    try:
        return parse_interfaces(json_of(capture.get(INTERFACES, NOT_ASKED)))
    except Unreadable as error:
        raise Unreadable(f"`{INTERFACES}` could not be read: {error}") from None


def _neighbours(reply: Reply) -> Mapping[str, Neighbour]:
    try:
        return lldp.neighbours(reply.out[reply.out.find("{") :])
    except ValueError:
        return {}


def _speed_file(port: str) -> str:
    return f"/sys/class/net/{port}/speed"


def _speeds(ports: Iterable[str]) -> Run:
    # With no file at all, grep would wait for its input.
    return _contents([*map(_speed_file, ports)] or ["/dev/null"])


def _pfc(port: str) -> Run:
    return Run(("dcb", "pfc", "show", "dev", port))


def _paused(reply: Reply) -> Reading:
    if "Operation not supported" in reply.err:
        return Unsupported("the port has no PFC")
    try:
        return Known(parse_pfc(reply.out)[0])
    except ValueError as error:
        return Unknown(f"dcb: {error if reply.ok else complaint(reply)}")


def _texts(capture: Capture, request: Run) -> dict[str, str]:
    """What grep printed of each file. Its status is 2 if any one of them is missing."""
    texts: dict[str, str] = defaultdict(str)
    for path, line in re.findall(r"(?m)^(/[^:\n]+):(.*\n?)", capture.get(request, NOT_ASKED).out):
        texts[path] += line
    return dict(texts)


def _boot_files(capture: Capture) -> Mapping[str, str] | None:
    folders = capture.get(_BOOT_FOLDERS, NOT_ASKED).out.split()
    reply = capture.get(_BOOT_FILES, NOT_ASKED)
    if "/etc" not in folders or reply.status > 2 or (reply.err and not reply.ok):
        return None
    texts = _texts(capture, _BOOT_FILES)
    return {path: texts.get(path, "") for path in boot.FILES if path.rpartition("/")[0] in folders}


def _mtu_owner(reply: Reply) -> str | None:
    files = reply.out.splitlines()
    return next((who for at, who in _MANAGERS.items() for f in files if f.startswith(at)), None)
