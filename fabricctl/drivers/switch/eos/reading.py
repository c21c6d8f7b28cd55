"""What is asked of an EOS switch, and the state that its replies come to."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from ipaddress import ip_address, ip_interface
from typing import Any

from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.switch import _indented
from fabricctl.drivers.switch._cli import complaint_in, dig, document_of, optional_text, text_of
from fabricctl.drivers.switch._readings import integer, known_number
from fabricctl.drivers.switch._shell import json_in
from fabricctl.drivers.switch.eos import settings, telemetry
from fabricctl.drivers.switch.eos.config import Config
from fabricctl.drivers.switch.eos.syntax import ERRORS, PORT
from fabricctl.drivers.switch.eos.telemetry import table
from fabricctl.model.activity import Clock
from fabricctl.model.inventory import Switch
from fabricctl.model.requests import Capture, Cli, Reply
from fabricctl.model.settings import DEVICE, Unknown, Unsupported
from fabricctl.model.state import DeviceState, PortState, Purpose

VERSION = Cli("show version | json")
HOSTNAME = Cli("show hostname | json")
INTERFACES = Cli("show interfaces | json")
LLDP = Cli("show lldp neighbors detail | json")
# Replies are kept in snapshots, so none may hold a secret.
RUNNING = Cli("show running-config sanitized", 120)
UNSAVED = Cli("show running-config diffs | exclude secret|password|key|community|auth", 120)
DEFAULTS = Cli("show running-config all | include ^qos map|tx-queue 3$", 120)
USERS = Cli("show users detail | json")
COUNTERS = Cli("show interfaces counters | json")
OPTICS = Cli("show interfaces transceiver | json")
OPTICS_DETAIL = Cli("show interfaces transceiver detail")
MORE_COUNTERS = {
    Cli("show priority-flow-control counters | json"): telemetry.pfc_counters,
    Cli("show qos interfaces ecn counters queue | json"): telemetry.ecn_counters,
    Cli("show interfaces counters queue detail | json"): telemetry.queue_drops,
    Cli("show interfaces phy detail | json", 120): telemetry.fec_counters,
}
COUNTER_READS = (VERSION, INTERFACES, COUNTERS, *MORE_COUNTERS)

_SURVEY = (HOSTNAME, INTERFACES, LLDP)
_SETTINGS = (*_SURVEY, RUNNING, DEFAULTS, UNSAVED)
READS = {
    Purpose.SURVEY: _SURVEY,
    Purpose.CHANGE: (*_SETTINGS, USERS),
    Purpose.AUDIT: (*_SETTINGS, COUNTERS, *MORE_COUNTERS, OPTICS, OPTICS_DETAIL),
}


def clock(capture: Capture) -> Clock | None:
    uptime = dig(_json(capture, VERSION), "uptime")
    return Clock(float(uptime)) if isinstance(uptime, int | float) else None


def parse(device: Switch, capture: Capture, purpose: Purpose) -> DeviceState:
    version, interfaces = _json(capture, VERSION), _interfaces(capture)
    state = DeviceState(
        device.name,
        {
            name: telemetry.port_state(name, entry)
            for name, entry in interfaces.items()
            if PORT.fullmatch(name) or name.startswith("Management")
        },
        hostname=_word(dig(_json(capture, HOSTNAME), "hostname")),
        version=_word(dig(version, "version")),
        identity=_word(dig(version, "serialNumber")) or _word(dig(version, "systemMacAddress")),
    )
    for name, neighbour in telemetry.neighbours(_json(capture, LLDP)).items():
        if name in state.ports:
            state.ports[name].neighbour = neighbour
    for name, port in state.ports.items():
        if PORT.fullmatch(name):
            port.settings["mtu"] = known_number(dig(interfaces[name], "mtu"), "the MTU")
        else:
            port.management = True
            port.settings["*"] = Unsupported("it is a management port")
    state.ports[DEVICE] = PortState()
    if purpose is Purpose.SURVEY:
        return state
    try:
        configure(state, _config(capture, _word(dig(version, "modelName")), interfaces))
    except Unreadable as error:
        for port in state.ports.values():
            port.settings = {"*": port.settings.get("*", Unknown(str(error)))}
    try:
        state.unsaved = bool(text_of(capture, UNSAVED, ERRORS).strip())
    except Unreadable as error:
        state.unsaved = Unknown(str(error))
    _mark_management(state, interfaces, device, _json(capture, USERS))
    if purpose is Purpose.AUDIT:
        _measure(state, interfaces, capture)
    return state


def listed_sections(running: Reply) -> Reply:
    """Only the parts of a running configuration that are read."""
    if running.out.split()[-1:] != ["end"]:
        return replace(running, out=complaint_in(running.out[:1000], ERRORS) or "")
    kept = _indented.lines(Config.relevant(_indented.parse(running.out)), "   ")
    return replace(running, out="\n".join([*kept, "end", ""]))


def configure(state: DeviceState, config: Config) -> DeviceState:
    state.native = config
    state.ports[DEVICE].settings = settings.of_switch(config)
    for name in filter(PORT.fullmatch, state.ports):
        state.ports[name].settings = settings.of_port(config, name)
    return state


def _json(capture: Capture, request: Cli) -> Any:
    return document_of(capture, request, ERRORS)


def _word(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def _interfaces(capture: Capture) -> dict[str, Any]:
    try:
        found = table(json_in(text_of(capture, INTERFACES, ERRORS)), "interfaces")
    except Unreadable as error:
        denied = "Authorization denied" in str(error)
        hint = "; the account's role must allow `| json`" if denied else ""
        raise Unreadable(f"its ports cannot be listed: {error}{hint}") from None
    if not found:
        raise Unreadable(f"`{INTERFACES}` lists no ports: is it an EOS switch?")
    return found


def _config(capture: Capture, model: str | None, interfaces: dict[str, Any]) -> Config:
    text = text_of(capture, RUNNING, ERRORS)
    if text.split()[-1:] != ["end"]:
        raise Unreadable(f"the reply to `{RUNNING}` is cut short")
    shown = _indented.parse(text_of(capture, DEFAULTS, ERRORS))
    if model is None:
        raise Unreadable(f"`{VERSION}` names no model")
    if not _indented.find(shown, "qos map dscp .*"):
        raise Unreadable("the switch shows no DSCP map: it may have no QoS")
    mtus = {name: mtu for name, each in interfaces.items() if (mtu := integer(dig(each, "mtu")))}
    return Config(Config.relevant(_indented.parse(text)), model, shown, mtus)


def _mark_management(
    state: DeviceState, interfaces: dict[str, Any], device: Switch, users: Any
) -> None:
    """EOS does not say which address a login came to, so every sign of one counts."""
    logins = [dig(each, "remoteAddress") for each in table(users, "vtys").values()]
    ends = [device.address or device.name, *filter(None, map(_word, logins))]
    for name in filter(PORT.fullmatch, state.ports):
        carriers = {name}
        if isinstance(config := state.native, Config):
            carriers |= {config.lag(name) or name, settings.mtu_source(config, name) or name}
        subnets = (each for c in carriers for each in telemetry.addresses(interfaces.get(c)))
        state.ports[name].management = any(_holds(subnet, ends) for subnet in subnets)


def _holds(subnet: str, addresses: Iterable[str]) -> bool:
    for text in addresses:
        with suppress(ValueError):
            if ip_address(text.removeprefix("::ffff:")) in ip_interface(subnet).network:
                return True
    return False


def _measure(state: DeviceState, interfaces: dict[str, Any], capture: Capture) -> None:
    totals = table(_json(capture, COUNTERS), "interfaces")
    documents = {read: _json(capture, request) for request, read in MORE_COUNTERS.items()}
    lanes = telemetry.optics_in_json(_json(capture, OPTICS))
    detail = optional_text(capture, OPTICS_DETAIL, ERRORS)
    for lane, levels in telemetry.optics_in_text(detail).items():
        lanes[lane] = levels | lanes.get(lane, {})
    limits = telemetry.optics_limits(detail)
    optics = telemetry.by_port(lanes, state.ports)
    for name, port in state.cabled_ports().items():
        port.counters = telemetry.basic_counters(dig(interfaces[name], "interfaceCounters"))
        port.counters |= telemetry.basic_counters(totals.get(name))
        for read, document in documents.items():
            port.counters |= read(document, name)
        port.optics, port.optics_limits = optics.get(name, {}), limits.get(name, {})
