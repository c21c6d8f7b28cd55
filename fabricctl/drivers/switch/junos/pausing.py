"""Writes PFC, its watchdog and the cable length: one congestion notification profile."""

from math import ceil

from fabricctl.drivers.switch._readings import Values, integer, number, numbers
from fabricctl.drivers.switch.junos.candidate import COS, Candidate, Obstacle
from fabricctl.drivers.switch.junos.classes import code_point
from fabricctl.drivers.switch.junos.objects import MAX_MTU, OURS, bind, class_of, object_with
from fabricctl.drivers.switch.junos.settings import PFC_PROFILE, PortView
from fabricctl.drivers.switch.junos.statements import Tree, add, at, drop, merged, word

_POLL_MS = 100


def flow_control(config: Candidate, port: str, values: Values) -> None:
    view = PortView(config, port)
    content = merged(view.pfc_profile)
    if "pfc.priorities" in values:
        paused = numbers(values["pfc.priorities"])
        if paused != view.paused():
            pause(config, view, content, paused)
    if metres := values.get("cable.metres"):
        if metres != view.read_flow_control()["cable.metres"]:
            drop(content, "input", "cable-length")
            add(content, "input", "cable-length", str(metres))
    elif metres == 0:
        drop(content, "input", "cable-length")
    _watchdog(content, values)
    bind_profile(config, view, content)


def bind_profile(config: Candidate, view: PortView, content: Tree) -> None:
    if not content and _bound_from_elsewhere(config, view):
        # Only another profile can take its place, and a profile cannot be empty.
        add(content, "input", "cable-length", "100")
    name = object_with(config, (PFC_PROFILE,), content) if content else None
    bind(config, view.port, (PFC_PROFILE,), name)


def _bound_from_elsewhere(config: Candidate, view: PortView) -> bool:
    """Whether a wildcard or a group would still give the port a PFC profile."""
    wildcards = (body for name, body in config.at(COS, "interfaces").items() if "*" in name)
    stanzas = (*wildcards, at(config.inherited, COS, "interfaces", view.holder))
    return any(PFC_PROFILE in stanza for stanza in stanzas)


def pause(config: Candidate, view: PortView, content: Tree, paused: tuple[int, ...]) -> None:
    if paused and view.pausing_points("ieee-802.1"):
        raise Obstacle(
            f"its profile {view.bound(PFC_PROFILE)} pauses by 802.1p, and Junos cannot mix that "
            "with pausing by DSCP",
            "Take that profile off the port.",
        )
    if paused and at(view.interface, "ether-options").keys() & {"flow-control"}:
        raise Obstacle("the port has global pause", "Delete its `ether-options flow-control`.")
    listed = {
        code_point(config, text): body
        for text, body in at(content, "input", "dscp", "code-point").items()
    }
    for section in ("input", "dscp"), ("input", "ieee-802.1"), ("output", "ieee-802.1"):
        drop(content, *section)
    if not paused:
        drop(content, "pfc-watchdog")
    for priority in paused:
        ours = [n for n, c in enumerate(view.dscp_classes) if view.classes.priority(c) == priority]
        names = {view.dscp_classes[dscp] for dscp in ours}
        for name in sorted(names or {class_of(config, view.port, priority)}):
            _make_lossless(config, view.port, name, priority)
        for dscp in ours:
            add(content, "input", "dscp", "code-point", f"{dscp:06b}", "pfc")
            # Headroom is sized for packets of 2,500 bytes unless it is told otherwise.
            options = listed.get(dscp, {"mru": {str(MAX_MTU): {}}})
            at(content, "input", "dscp", "code-point", f"{dscp:06b}").update(options)
        queue = str(view.classes.queues[priority])
        add(
            content,
            "output",
            "ieee-802.1",
            "code-point",
            f"{priority:03b}",
            "flow-control-queue",
            queue,
        )


def _make_lossless(config: Candidate, port: str, name: str, priority: int) -> None:
    present = PortView(config, port).classes.by_name[name]
    if not present.no_loss and not name.startswith(OURS):
        raise Obstacle(
            f"priority {priority} is the lossy forwarding class {name}, which other ports share",
            f"Give that class `no-loss pfc-priority {priority}`, or choose another priority.",
        )
    place = (COS, "forwarding-classes", "class", name)
    lossless: Tree = {"no-loss": {}, "pfc-priority": {str(priority): {}}}
    if not present.configured:
        config.replace(place, {"queue-num": {str(present.queue): {}}, **lossless})
    elif present.pfc_priority is None or not present.no_loss:
        for statement, body in lossless.items():
            config.replace((*place, statement), body)


def _watchdog(content: Tree, values: Values) -> None:
    if values.get("watchdog.enabled") is False:
        drop(content, "pfc-watchdog")
        return
    if values.get("watchdog.enabled"):
        add(content, "pfc-watchdog")
    times: dict[str, int] = {}
    if "watchdog.detect_ms" in values:
        poll = poll_ms(content)
        polls = ceil(number(values["watchdog.detect_ms"]) / poll)
        times |= {"poll-interval": poll if polls else 0, "detection": polls}
    if "watchdog.recover_ms" in values:
        times["recovery"] = number(values["watchdog.recover_ms"])
    for name, value in times.items():
        at(content, "pfc-watchdog").pop(name, None)
        if value:
            add(content, "pfc-watchdog", name, str(value))


def poll_ms(profile: Tree) -> int:
    return integer(word(profile, "pfc-watchdog", "poll-interval")) or _POLL_MS
