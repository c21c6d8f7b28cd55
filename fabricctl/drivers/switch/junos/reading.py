"""What is asked of a switch, and its replies as a state."""

import re

from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.switch._cli import optional_text, text_of
from fabricctl.drivers.switch.junos import settings, telemetry
from fabricctl.drivers.switch.junos.candidate import COS, Config
from fabricctl.drivers.switch.junos.classes import Classes
from fabricctl.drivers.switch.junos.statements import Parsed, Tree, add, at, has, merged, paths
from fabricctl.drivers.switch.junos.statements import parse as parse_configuration
from fabricctl.model.activity import Clock
from fabricctl.model.findings import Finding, Severity
from fabricctl.model.requests import Capture, Cli
from fabricctl.model.settings import DEVICE, Unknown
from fabricctl.model.state import DeviceState, PortState, Purpose

ERRORS = re.compile(
    r"^(?:error:|syntax error|unknown command|missing (?:mandatory )?argument|invalid "
    r"|could not |Value \S+ is not within range|'.*' is ambiguous)"
)
_SLOW_S = 180
SYSTEM = Cli("show system information | display json")
LLDP = Cli("show lldp neighbors detail | display json")
BRIEF_LLDP = Cli("show lldp neighbors | display xml")
LINKS = Cli("show interfaces", _SLOW_S)
COUNTERS = Cli("show interfaces extensive", _SLOW_S)
QUEUES = Cli("show interfaces queue", _SLOW_S)
OPTICS = Cli("show interfaces diagnostics optics | display xml", _SLOW_S)
PLAIN_OPTICS = Cli("show interfaces diagnostics optics", _SLOW_S)
CONNECTIONS = Cli("show system connections | match ESTABLISHED")
UPTIME = Cli("show system uptime")
COUNTER_READS = (UPTIME, COUNTERS, QUEUES)
# Never the whole configuration, which holds secrets.
SECTIONS = ("interfaces", COS, "forwarding-options")
_ROUTING = ("routing-options forwarding-table", "policy-options")


def _in_force(section: str) -> Cli:
    return Cli(f"show configuration {section} | display inheritance no-comments | display set")


def _as_typed(section: str) -> Cli:
    return Cli(f"show configuration {section} | display set")


def reads(found: Capture, purpose: Purpose) -> list[Cli]:
    # Older releases have neither `detail` nor JSON.
    modern = bool(_optional(found, LLDP))
    asked = [*map(_in_force, SECTIONS), *(() if modern else (BRIEF_LLDP,))]
    if purpose is Purpose.AUDIT:
        optics = OPTICS if modern else PLAIN_OPTICS
        return [*asked, *map(_in_force, _ROUTING), COUNTERS, QUEUES, optics]
    if purpose is Purpose.CHANGE:
        asked += [*map(_as_typed, SECTIONS), CONNECTIONS]
    return [*asked, LINKS]


def clock(capture: Capture) -> Clock | None:
    uptime = telemetry.uptime(_optional(capture, UPTIME))
    return None if uptime is None else Clock(uptime)


def parse(name: str, capture: Capture, purpose: Purpose) -> DeviceState:
    request = COUNTERS if COUNTERS in capture else LINKS
    interfaces = telemetry.interfaces(text_of(capture, request, ERRORS))
    ports = {n: port for n, port in interfaces.items() if settings.PORT_NAME.fullmatch(n)}
    if not ports:
        raise Unreadable(f"`{request}` lists no port")
    state = DeviceState(name, ports | {DEVICE: PortState()})
    for system in telemetry.records(_optional(capture, SYSTEM), "system-information"):
        state.hostname = telemetry.first(system, "host-name")
        state.version = telemetry.first(system, "os-version")
        state.identity = telemetry.first(system, "serial-number")
    heard = telemetry.neighbours(_optional(capture, LLDP) or _optional(capture, BRIEF_LLDP))
    modules = _optional(capture, OPTICS) or _optional(capture, PLAIN_OPTICS)
    optics, limits = telemetry.optics(modules), telemetry.optics_limits(modules)
    config = None
    try:
        if purpose is Purpose.CHANGE:
            # Without it, any port might be the one that carries our login.
            text_of(capture, CONNECTIONS, ERRORS)
        config = _configuration(capture)
    except Unreadable as error:
        for port in state.ports.values():
            port.settings = {"*": Unknown(str(error))}
    else:
        read_settings(state, config)
        if purpose is Purpose.AUDIT:
            _judge_load_balancing(state, capture)
    ours = telemetry.ssh_addresses(_optional(capture, CONNECTIONS))
    for port_name, port in ports.items():
        port.neighbour, port.optics = heard.get(port_name), optics.get(port_name, {})
        port.optics_limits = limits.get(port_name, {})
        if config and (lag := settings.lag_of(config, port_name)) in interfaces:
            port.addresses = interfaces[lag or ""].addresses
        port.management = any(each.partition("/")[0] in ours for each in port.addresses)
    _add_queue_counters(ports, _optional(capture, QUEUES), config)
    return state


def read_settings(state: DeviceState, config: Config) -> None:
    state.native = config
    state.ports[DEVICE].settings = settings.read_device(config)
    for name, port in state.cabled_ports().items():
        port.settings = settings.read_port(config, name)


def _optional(capture: Capture, request: Cli) -> str:
    return optional_text(capture, request, ERRORS)


def _section(capture: Capture, request: Cli) -> Parsed:
    text = text_of(capture, request, ERRORS)
    if "ACCESS-DENIED" in text:
        raise Unreadable(f"the account may not see all of `{request}`")
    found = parse_configuration(text)
    if not (found.active or found.inactive) and re.search(r"(?m)^[ \t]*[^#\s]", text):
        raise Unreadable(f"`{request}` gave no configuration")
    return found


def _configuration(capture: Capture) -> Config:
    in_force = merged(*(_section(capture, _in_force(each)).active for each in SECTIONS))
    if "interfaces" not in in_force:
        # To an account that may not see it, the other sections would look empty too.
        raise Unreadable("no interface is configured, or the account may not see the configuration")
    if _as_typed(COS) not in capture:
        return Config(in_force)
    typed = [_section(capture, _as_typed(each)) for each in SECTIONS]
    own = merged(*(each.active for each in typed))
    inherited: Tree = {}
    for path in paths(in_force):
        if not has(own, *path):
            add(inherited, *path)
    inactive = [path for each in typed for path in each.inactive]
    # A section that is deactivated as a whole may still list its statements.
    inactive += [(each,) for each in (COS, "forwarding-options") if _is_off(each, own, in_force)]
    own = {name: below for name, below in own.items() if (name,) not in inactive}
    return Config(own, inherited, tuple(inactive))


def _is_off(section: str, own: Tree, in_force: Tree) -> bool:
    return section not in in_force and bool(at(own, section).keys() - {"apply-groups"})


def _add_queue_counters(ports: dict[str, PortState], text: str, config: Config | None) -> None:
    queue_of = Classes(config).queues if config else {}
    for name, queues in telemetry.queues(text).items():
        if port := ports.get(name):
            drops = queues.drops
            port.counters |= {f"drops.{p}": drops[q] for p, q in queue_of.items() if q in drops}
            if queues.marked is not None:
                port.counters["ecn.marked"] = queues.marked


def _judge_load_balancing(state: DeviceState, capture: Capture) -> None:
    try:
        routing = merged(*(_section(capture, _in_force(each)).active for each in _ROUTING))
    except Unreadable as error:
        state.ports[DEVICE].unread["load-balancing policy"] = str(error)
        return
    policies = at(routing, "policy-options", "policy-statement")
    exported = at(routing, "routing-options", "forwarding-table", "export")
    if any("load-balance" in path for each in exported for path in paths(at(policies, each))):
        return
    summary = "No forwarding-table policy balances load, so a route may use only one of its paths"
    fix = "Export a policy with `then load-balance per-packet` to routing-options forwarding-table."
    state.notes.append(Finding("ecmp-imbalance", Severity.WARNING, state.name, summary, fix=fix))
