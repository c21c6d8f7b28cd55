"""What is asked of the switch, and the state that its replies come to."""

import re
from collections.abc import Iterable

from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.switch._cli import document_of, optional_text, text_of
from fabricctl.drivers.switch._indented import Block, at, matching
from fabricctl.drivers.switch._indented import parse as tree_of
from fabricctl.drivers.switch.nxos import balancing, telemetry
from fabricctl.drivers.switch.nxos.config import DLB, Native, home, relevant
from fabricctl.drivers.switch.nxos.settings import View, mtu_in
from fabricctl.drivers.switch.nxos.syntax import ERRORS, long_name, short_name
from fabricctl.model.activity import Clock
from fabricctl.model.inventory import Switch
from fabricctl.model.requests import Capture, Cli
from fabricctl.model.settings import DEVICE, Known, Reading, Unknown
from fabricctl.model.state import DeviceState, PortState, Purpose

SLOW_S = 120

VERSION = Cli("show version")
LLDP = "show lldp neighbors detail"
OPTICS = "show interface transceiver details"
ERROR_COUNTERS = "show interface counters errors"
INTERFACES = Cli("show interface", SLOW_S)
# In parts, since the whole configuration holds secrets, and a snapshot keeps every reply.
PORT_CONFIG = Cli("show running-config interface", SLOW_S)
CLASS_MAPS = Cli("show class-map")
POLICY_MAPS = Cli("show policy-map")
SYSTEM_QOS = Cli('show running-config | section "system qos"', SLOW_S)
GLOBALS = Cli('show running-config | include "^priority-flow-control|^ip load-sharing"', SLOW_S)
_FILTERS = {SYSTEM_QOS: "system qos", GLOBALS: "priority-flow-control|ip load-sharing"}
DLB_CONFIG = Cli(f'show running-config | section "{DLB}"', SLOW_S)
PENDING = Cli("show system config reload-pending")
LOAD_SHARING = Cli("show ip load-sharing")
PFC = Cli("show interface priority-flow-control")
UNSAVED = Cli("show running-config diff", SLOW_S)
SOCKETS = Cli("show sockets connection tcp")
COUNTERS = {
    Cli("show interface counters detailed | json", SLOW_S): telemetry.traffic,
    Cli("show queuing", SLOW_S): telemetry.queues,
    Cli("show queuing pfc-queue detail | json", SLOW_S): telemetry.watchdog,
}


def _as_json(command: str) -> Cli:
    return Cli(f"{command} | json", SLOW_S)


IDENTIFY = (VERSION, _as_json(LLDP))


def _best(command: str, capture: Capture) -> Cli:
    """JSON, unless the switch gave none when it was first asked."""
    has_json = document_of(capture, _as_json(LLDP), ERRORS) is not None
    return _as_json(command) if has_json else Cli(command, SLOW_S)


def reads(found: Capture, purpose: Purpose) -> list[Cli]:
    asked = [_best(LLDP, found), INTERFACES, PORT_CONFIG]
    if purpose is not Purpose.SURVEY:
        asked += [CLASS_MAPS, POLICY_MAPS, SYSTEM_QOS, GLOBALS, DLB_CONFIG, PENDING]
        asked += [LOAD_SHARING, PFC, UNSAVED, SOCKETS]
    if purpose is Purpose.AUDIT:
        asked += [_best(OPTICS, found), _best(ERROR_COUNTERS, found), *COUNTERS]
    return asked


def counter_reads(found: Capture) -> list[Cli]:
    return [VERSION, PFC, INTERFACES, _best(ERROR_COUNTERS, found), *COUNTERS]


def clock(capture: Capture) -> Clock | None:
    uptime = telemetry.uptime(_said(capture, VERSION))
    return None if uptime is None else Clock(uptime)


def parse(device: Switch, capture: Capture, purpose: Purpose) -> DeviceState:
    about = telemetry.identity(text_of(capture, VERSION, ERRORS))
    if about.version is None:
        raise Unreadable("`show version` is not that of NX-OS")
    interfaces = telemetry.interfaces(text_of(capture, INTERFACES, ERRORS))
    ports = {name: port for name, port in interfaces.items() if long_name(name) == name}
    if not ports:
        raise Unreadable("`show interface` lists no Ethernet port")
    heard = telemetry.neighbours(_said(capture, _best(LLDP, capture)))
    sections = relevant(tree_of(_said(capture, PORT_CONFIG)))
    logins = telemetry.ssh_addresses(_said(capture, SOCKETS)) | {device.address}
    for name, port in ports.items():
        header = home(sections, name)
        port.neighbour, port.aliases = heard.get(name), (short_name(name),)
        routed = interfaces.get(header.removeprefix("interface "), port)
        ipv6 = matching(at(sections, header), r"ipv6 address ([0-9a-f:]+/\d+).*")
        port.addresses = (*routed.addresses, *(match[1] for match, _ in ipv6))
        port.management = any(each.partition("/")[0] in logins for each in port.addresses)
        if header in sections and purpose is Purpose.SURVEY:
            port.settings["mtu"] = Known(mtu_in(sections[header]))
    state = DeviceState(
        device.name, ports | {DEVICE: PortState()}, about.hostname, about.version, about.serial
    )
    if purpose is not Purpose.SURVEY:
        _read_settings(state, sections, capture)
    if purpose is Purpose.AUDIT:
        _read_health(ports, capture)
    return state


def configure(state: DeviceState, native: Native, ports: Iterable[str]) -> None:
    view, state.native = View(native), native
    for name in ports:
        state.ports[name].settings = view.port(name)


def _said(capture: Capture, request: Cli) -> str:
    return optional_text(capture, request, ERRORS)


def _read_settings(state: DeviceState, sections: Block, capture: Capture) -> None:
    try:
        state.unsaved = telemetry.unsaved(text_of(capture, UNSAVED, ERRORS))
    except Unreadable as error:
        state.unsaved = Unknown(str(error))
    try:
        config = _config(capture) | sections
    except Unreadable as error:
        for port in state.ports.values():
            port.settings = {"*": Unknown(str(error))}
        return
    config = balancing.with_mode_shown(config, _said(capture, LOAD_SHARING))
    configure(state, Native(config, telemetry.pfc(_said(capture, PFC))[0]), state.cabled_ports())
    no_mode = Unknown(f"`{LOAD_SHARING}` gave no mode that is known")
    state.ports[DEVICE].settings = {
        "ecmp.hash": balancing.hash_fields(config) or no_mode,
        "adaptive_routing": _dlb(capture),
    }


def _config(capture: Capture) -> Block:
    text_of(capture, PORT_CONFIG, ERRORS)
    config: Block = {}
    for request in CLASS_MAPS, POLICY_MAPS, SYSTEM_QOS, GLOBALS:
        text = text_of(capture, request, ERRORS)
        if text.strip() and not re.search(_FILTERS.get(request, ""), text):
            raise Unreadable(f"`{request}` gave only lines that it should have left out")
        part = relevant(tree_of(text))
        if not part and request in (CLASS_MAPS, POLICY_MAPS):
            raise Unreadable(f"`{request}` lists not even the switch's own maps")
        config |= part
    return config


def _dlb(capture: Capture) -> Reading:
    try:
        configured = balancing.has_dlb(tree_of(text_of(capture, DLB_CONFIG, ERRORS)))
        pending = text_of(capture, PENDING, ERRORS) if configured else _said(capture, PENDING)
    except Unreadable as error:
        return Unknown(str(error))
    return Known(not configured, next_boot=configured) if DLB in pending else Known(configured)


def _read_health(ports: dict[str, PortState], capture: Capture) -> None:
    tables = [parser(_said(capture, request)) for request, parser in COUNTERS.items()]
    tables.append(telemetry.errors(_said(capture, _best(ERROR_COUNTERS, capture))))
    tables.append(telemetry.pfc(_said(capture, PFC))[1])
    modules = _said(capture, _best(OPTICS, capture))
    optics, limits = telemetry.optics(modules), telemetry.optics_limits(modules)
    for name, port in ports.items():
        port.optics, port.optics_limits = optics.get(name, {}), limits.get(name, {})
        for table in tables:
            port.counters |= table.get(name, {})
