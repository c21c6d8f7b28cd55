"""Writes the MTU, classification and load balancing."""

from fabricctl.drivers.switch._readings import Values, integer, number
from fabricctl.drivers.switch.junos import settings
from fabricctl.drivers.switch.junos.candidate import COS, Candidate, Obstacle
from fabricctl.drivers.switch.junos.classes import code_point
from fabricctl.drivers.switch.junos.objects import CLASSIFIERS, bind, class_of, object_with
from fabricctl.drivers.switch.junos.pausing import bind_profile, pause
from fabricctl.drivers.switch.junos.settings import HASH, PortView
from fabricctl.drivers.switch.junos.statements import Tree, add, at, drop, merged, paths

# As in Juniper's design.
_STOCK_DLB: Tree = {"flowlet": {"inactivity-interval": {"128": {}}}}


def mtu(config: Candidate, port: str, values: Values) -> None:
    view, wanted = PortView(config, port), number(values["mtu"])
    config.put(("interfaces", view.holder, "mtu"), str(wanted + view.overhead))
    for place in view.family_mtus():
        config.put(("interfaces", view.holder, *place), str(wanted))


def classification(config: Candidate, port: str, values: Values) -> None:
    view = PortView(config, port)
    if view.fixed_class:
        reason = f"all of the port's traffic is put in the forwarding class {view.fixed_class}"
        raise Obstacle(reason, "Delete `forwarding-class` from its class-of-service interface.")
    paused = view.paused()
    places = [place[:-1] for place in paths(view.stanza) if place[-3:-1] == CLASSIFIERS]
    name = None
    if values.get("trust", "dscp") == "dscp":
        name = object_with(config, CLASSIFIERS, _classifier(config, view, values))
    for place in places or [("unit", "*", *CLASSIFIERS)]:
        bind(config, port, place, name)
    # The PFC profile lists DSCPs, so it follows those that join or leave a paused priority.
    now = PortView(config, port)
    follows = now.paused() != paused or now.unlisted() - view.unlisted()
    if follows and not now.pausing_points("ieee-802.1"):
        content = merged(now.pfc_profile)
        pause(config, now, content, paused)
        bind_profile(config, now, content)


def _classifier(config: Candidate, view: PortView, values: Values) -> Tree:
    present = view.classifier()
    content = merged(config.at(COS, *CLASSIFIERS, present)) if present else {}
    content = content or {"import": {"default": {}}}
    for setting, value in values.items():
        dscp = integer(setting.removeprefix("dscp."))
        if dscp is None:
            continue
        if view.trust == "dscp" and view.classes.priority(view.dscp_classes[dscp]) == value:
            continue
        for path in list(paths(content)):
            if path[-2:-1] == ("code-points",) and code_point(config, path[-1]) == dscp:
                drop(content, *path)
        name = class_of(config, view.port, number(value))
        add(content, "forwarding-class", name, "loss-priority", "low", "code-points", f"{dscp:06b}")
    return content


def hash_fields(config: Candidate, _: str, values: Values) -> None:
    chosen = values["ecmp.hash"]
    assert isinstance(chosen, tuple)
    if "layer2-header" in config.at(*HASH, "hash-mode"):
        raise Obstacle("the switch hashes Ethernet headers alone", "Delete its `hash-mode`.")
    section = ("family", "inet") if "family" in config.at(*HASH) else ("inet",)
    for name, exclusion in settings.HASH_EXCLUSIONS.items():
        config.replace((*HASH, *section, exclusion), None if name in chosen else {})
    classic = config.at(*settings.CLASSIC_HASH)
    if classic and "layer-4" not in classic and {"src-port", "dst-port"} & {*chosen}:
        config.replace((*settings.CLASSIC_HASH, "layer-4"), {})


def adaptive_routing(config: Candidate, _: str, values: Values) -> None:
    place = (*HASH, "ecmp-dlb")
    content = merged(at(config.own, *place), _STOCK_DLB)
    content.setdefault("ether-type", {"ipv4": {}, "ipv6": {}})
    config.replace(place, content if values["adaptive_routing"] else None)
