"""Named class-of-service objects, and their bindings to ports.

A classifier, profile or map may serve other ports, so none is ever edited. A port is bound to one
that already has the right content, or to a copy of its present one with our values laid over it.
"""

import zlib

from fabricctl.drivers.switch.junos.candidate import COS, Candidate, Obstacle
from fabricctl.drivers.switch.junos.classes import BEST_EFFORT, NETWORK_CONTROL
from fabricctl.drivers.switch.junos.settings import PFC_PROFILE, PortView
from fabricctl.drivers.switch.junos.statements import Path, Tree, at, paths, word

OURS = "FABRICCTL-"
MAX_MTU = 9216
CLASSIFIERS = ("classifiers", "dscp")
_TABLES = (CLASSIFIERS, (PFC_PROFILE,), ("scheduler-maps",), ("schedulers",), ("drop-profiles",))


def class_of(config: Candidate, port: str, priority: int) -> str:
    """The forwarding class to use for a priority, made if there is none."""
    view = PortView(config, port)
    classes = view.classes
    configured = [name for name, each in classes.by_name.items() if each.configured]
    configured.sort(key=lambda name: classes.pausing(name) is None)
    for name in (*dict.fromkeys(view.dscp_classes), *configured, BEST_EFFORT, NETWORK_CONTROL):
        if classes.priority(name) == priority:
            return name
    name = f"{OURS}P{priority}"
    queue = str(classes.queues[priority])
    config.replace((COS, "forwarding-classes", "class", name), {"queue-num": {queue: {}}})
    return name


def object_with(config: Candidate, table: Path, content: Tree) -> str:
    """The name of an object with this content, made if there is none."""
    present = config.at(COS, *table)
    if name := min((name for name, each in present.items() if each == content), default=""):
        return name
    digest = zlib.crc32(repr(sorted(paths(content))).encode())
    while (name := f"{OURS}{digest:08X}") in present:
        digest += 1
    config.replace((COS, *table, name), content)
    return name


def bind(config: Candidate, port: str, place: Path, name: str | None) -> None:
    view = PortView(config, port)
    if word(view.stanza, *place) == name:
        return
    entry = (COS, "interfaces", view.holder)
    if not config.at(*entry):
        # The port leaves a wildcard, and takes along all else that it had from it.
        for path in paths(view.stanza):
            if path[: len(place)] != place:
                _copy(config, entry, path)
    # A classifier is an entry of a list, to which `set` would add a second.
    single = len(place) == 1
    if not single and at(config.inherited, *entry, *place).keys() - {name}:
        raise Obstacle("a group gives the port its classifier", "Change it in that group.")
    config.replace((*entry, *place), {name: {}} if name else None, overwrites=single)


def _copy(config: Candidate, entry: Path, path: Path) -> None:
    if path[1:] and not at(config.own, *entry, *path[:-1]) and path[-2] != "unit":
        config.put((*entry, *path[:-1]), path[-1])
    else:
        config.replace((*entry, *path), {})


def remove_orphans(config: Candidate, was: set[str]) -> None:
    """Delete those of our objects that were in use, and no longer are."""
    while orphans := was - (now := in_use(config)):
        for table in _TABLES:
            for name in sorted(orphans & at(config.own, COS, *table).keys()):
                config.replace((COS, *table, name), None)
        was = now


def in_use(config: Candidate) -> set[str]:
    """Our objects that something refers to. A deactivated statement might refer to any."""
    if any(path[0] == COS for path in config.inactive):
        return set()
    return {path[-1] for path in paths(config.at(COS)) if path[-1].startswith(OURS)}
