"""What is asked of a Cumulus Linux switch, and the state that its replies come to."""

import re
from dataclasses import replace
from typing import Any

from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.lldp import LLDPCTL
from fabricctl.drivers.switch import _routes
from fabricctl.drivers.switch._cli import dig
from fabricctl.drivers.switch._readings import PRIORITIES, integer, known_number
from fabricctl.drivers.switch._shell import (
    CONNECTION,
    NOT_ASKED,
    json_of,
    lldp_neighbours,
    mark_management,
    optional_json,
)
from fabricctl.drivers.switch.cumulus import applied, settings, telemetry
from fabricctl.drivers.switch.cumulus.settings import Native
from fabricctl.model.ranges import natural
from fabricctl.model.requests import NOT_FOUND, Capture, Request, Run
from fabricctl.model.settings import DEVICE, Known, Unknown, Unsupported
from fabricctl.model.state import DeviceState, Neighbour, PortState, Purpose

PORT_NAME = re.compile(r"(swp\d+)(?:s(\d+))?", re.ASCII)

KERNEL = Run(("ip", "-json", "-details", "address", "show"))
PLATFORM = Run(("nv", "show", "platform", "-o", "json"), timeout=60)
HOSTNAME = Run(("hostname",))
INTERFACES = Run(("nv", "show", "interface", "-o", "json"), timeout=120)
# Before NVUE there was NCLU. Such a switch still has cables to check.
NCLU_SYSTEM = Run(("net", "show", "system", "json"))
NCLU_LLDP = Run(("net", "show", "lldp", "json"))


def reads(found: Capture, purpose: Purpose) -> list[Request]:
    requests: list[Request] = [HOSTNAME, LLDPCTL, CONNECTION]
    if found.get(PLATFORM, NOT_ASKED).status == NOT_FOUND:
        return [*requests, NCLU_SYSTEM, NCLU_LLDP]
    requests.append(INTERFACES)
    if purpose is not Purpose.SURVEY:
        requests += [applied.CONFIG, applied.PENDING, applied.UNSAVED]
    if purpose is Purpose.AUDIT:
        requests += [_counters_request(found), telemetry.MODULES, *_routes.READS]
    return requests


def counter_reads(found: Capture) -> list[Request]:
    return [] if found.get(PLATFORM, NOT_ASKED).status == NOT_FOUND else [_counters_request(found)]


def parse(name: str, capture: Capture, purpose: Purpose) -> DeviceState:
    try:
        links = _links(json_of(capture.get(KERNEL, NOT_ASKED)))
    except Unreadable as error:
        raise Unreadable(f"its interfaces could not be listed: {error}") from None
    ports = {port: _port(port, links) for port in _front_panel(links)}
    if not ports:
        raise Unreadable("it has no swp ports: is it Cumulus Linux, and is switchd running?")
    if purpose is Purpose.SURVEY and capture.get(NCLU_SYSTEM, NOT_ASKED).status == NOT_FOUND:
        # Any switchdev router calls its ports swp.
        raise Unreadable("it has neither `nv` nor `net`: is it Cumulus Linux?")
    state = DeviceState(name, {DEVICE: PortState(), **ports})
    _add_identity(state, capture, links)
    _add_links(state, capture)
    mark_management(ports.values(), capture)
    if purpose is not Purpose.SURVEY:
        _add_settings(state, capture)
    if purpose is Purpose.AUDIT:
        _add_telemetry(state, capture)
    return state


def configure(state: DeviceState, native: Native) -> None:
    """Add everything that the configuration says."""
    state.native = native
    state.ports[DEVICE].settings = settings.read_hash(native.tree, DEVICE)
    state.ports[DEVICE].settings |= settings.read_adaptive(native.tree, native.gbps)
    for name, port in state.cabled_ports().items():
        port.settings = settings.read_port(native.tree, name) | port.settings


def gbps_of(speed: object) -> float | None:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)([GM])", str(speed))
    return found and float(found[1]) / (1 if found[2] == "G" else 1000)


def _links(document: Any) -> dict[str, Any]:
    rows = document if isinstance(document, list) else ()
    return {name: row for row in rows if isinstance(name := dig(row, "ifname"), str)}


def _front_panel(links: dict[str, Any]) -> list[str]:
    return sorted(filter(PORT_NAME.fullmatch, links), key=natural)


def _counters_request(found: Capture) -> Run:
    links = _links(optional_json(found, KERNEL))
    return telemetry.request([p for p in _front_panel(links) if "UP" in _list(links[p], "flags")])


def _list(row: Any, key: str) -> list[Any]:
    found = dig(row, key)
    return found if isinstance(found, list) else []


def _port(name: str, links: dict[str, Any]) -> PortState:
    link = links[name]
    in_bond = dig(link, "linkinfo", "info_slave_kind") == "bond"
    owner = link.get("master") if in_bond else name
    addresses = (
        f"{each['local']}/{each.get('prefixlen')}"
        for other, row in links.items()
        if other.partition(".")[0] == owner
        for each in _list(row, "addr_info")
        if dig(each, "local") and each.get("scope") != "link"
    )
    return PortState(
        {"mtu": known_number(link.get("mtu"), "mtu")},
        up="LOWER_UP" in _list(link, "flags") if "flags" in link else None,
        mac=_text(link.get("address")),
        addresses=tuple(addresses),
    )


def _add_identity(state: DeviceState, capture: Capture, links: dict[str, Any]) -> None:
    hostname, nclu = capture.get(HOSTNAME, NOT_ASKED), optional_json(capture, NCLU_SYSTEM)
    state.hostname = _text(hostname.ok and hostname.out.strip(), dig(nclu, "hostname"))
    state.version = _text(dig(nclu, "os-version"))
    serial = dig(nclu, "eeprom", "tlv", "Serial Number", "value")
    state.identity = _text(serial, dig(links, "eth0", "address"))


def _text(*candidates: object) -> str | None:
    return next((each for each in candidates if each and isinstance(each, str)), None)


def _add_links(state: DeviceState, capture: Capture) -> None:
    shown = optional_json(capture, INTERFACES)
    document = optional_json(capture, LLDPCTL) or optional_json(capture, NCLU_LLDP)
    heard = lldp_neighbours(_upstream_form(document))
    for name, port in state.cabled_ports().items():
        port.gbps = gbps_of(dig(shown, name, "link", "speed"))
        # lldpd answers only some accounts, and NVUE any.
        listed = dig(shown, name, "lldp", "neighbor")
        port.neighbour = _neighbour(listed) if heard is None else heard.get(name)


def _upstream_form(document: Any) -> Any:
    """Cumulus's lldpd wraps every field in a list, and has names as fields and not as keys."""
    if not isinstance(dig(document, "lldp"), list):
        return document

    def first(row: Any, *keys: str) -> Any:
        for key in keys:
            row = next(iter(_list(row, key)), None)
        return row

    def text(row: Any, *keys: str) -> str:
        return _text(dig(first(row, *keys), "value")) or ""

    def entry(row: Any) -> Any:
        system = {text(row, "chassis", "name"): {"descr": text(row, "chassis", "descr")}}
        port = {"id": {"value": text(row, "port", "id")}, "descr": text(row, "port", "descr")}
        return {str(dig(row, "name")): {"chassis": system, "port": port}}

    return {"lldp": {"interface": list(map(entry, _list(first(document, "lldp"), "interface")))}}


def _neighbour(listed: Any) -> Neighbour | None:
    if not isinstance(listed, dict) or len(listed) != 1:
        return None
    ((name, far),) = listed.items()
    ids = (_text(dig(far, "port", field)) for field in ("name", "description"))
    system, about = (_text(dig(far, "chassis", f"system-{x}")) for x in ("name", "description"))
    return Neighbour(system or name, tuple(filter(None, ids)), about or "")


def _add_settings(state: DeviceState, capture: Capture) -> None:
    try:
        if NCLU_SYSTEM in capture:
            raise Unreadable("it has no `nv` command, which Cumulus Linux 5 has")
        native, state.version = applied.from_parts(json_of(capture.get(applied.CONFIG, NOT_ASKED)))
    except Unreadable as error:
        state.unsaved = unknown = Unknown(f"NVUE's configuration could not be read: {error}")
        for port in state.ports.values():
            # With no configuration to undo it by, not even the MTU may be written.
            port.settings = {"*": unknown}
        return
    ports = state.cabled_ports()
    stray = {
        name: mtu
        for name, port in ports.items()
        if isinstance(live := port.reading("mtu"), Known)
        and live != settings.read_mtu(native.tree, name)["mtu"]
        and (mtu := integer(live.value))
    }
    speeds = {name: port.gbps for name, port in ports.items() if not port.management}
    known = optional_json(capture, INTERFACES)
    configure(state, replace(native, gbps=speeds if known else None, stray_mtu=stray))
    asic = str(dig(optional_json(capture, PLATFORM), "asic-model"))
    if re.fullmatch(r"Spectrum(-[123])?", asic):
        reason = f"adaptive routing needs Spectrum-4, and this is {asic}"
        state.ports[DEVICE].settings["adaptive_routing"] = Unsupported(reason)
    try:
        diffs = (capture.get(each, NOT_ASKED) for each in (applied.PENDING, applied.UNSAVED))
        state.unsaved = any(map(applied.differs, diffs))
    except Unreadable as error:
        state.unsaved = Unknown(f"the saved configuration could not be compared: {error}")


def _add_telemetry(state: DeviceState, capture: Capture) -> None:
    outputs = optional_json(capture, _counters_request(capture))
    modules = optional_json(capture, telemetry.MODULES)
    state.static_routes = _routes.static_routes(capture)
    native = state.native
    classes = (
        {priority: settings.class_of(native.tree, priority) for priority in PRIORITIES}
        if isinstance(native, Native)
        else {}
    )
    cages: dict[str, list[str]] = {}
    for name in state.cabled_ports():
        cages.setdefault(re.sub(r"s\d+$", "", name), []).append(name)
    for cage, names in cages.items():
        for place, name in enumerate(names):
            port = state.ports[name]
            port.counters = telemetry.counters(dig(outputs, name), classes)
            module = dig(modules, name) or dig(modules, cage)
            port.optics = telemetry.optics(module, place, len(names))
            port.optics_limits = telemetry.optics_limits(module)
