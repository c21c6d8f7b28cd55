"""Builds a policy's successor: all that it had, with the wanted values laid over it."""

import re
from collections.abc import Mapping

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._indented import Block, at, find, lines
from fabricctl.drivers.switch._readings import PRIORITIES, Values, number
from fabricctl.drivers.switch.nxos import settings
from fabricctl.drivers.switch.nxos.config import (
    OURS,
    Kind,
    attachment,
    class_header,
    name_in,
    policy_header,
)
from fabricctl.drivers.switch.nxos.settings import KBYTE, PAUSE, SHARE, STRICT, WRED, group_of
from fabricctl.drivers.switch.nxos.syntax import PLAIN
from fabricctl.model.settings import Known, Value

JUMBO = 9216
_STEMS: dict[Kind, str] = {"qos": "in", "queuing": "out", "network-qos": "nq"}
_CATCH_ALL: Block = {"class class-default": {"set qos-group 0": {}}}
# The published order, in which the shares never add up to more than 100 on the way.
_QUEUE_ORDER = (6, 5, 4, 3, 2, 1, 0, 7)


def without(block: Block, pattern: str) -> Block:
    return {line: under for line, under in block.items() if not re.fullmatch(pattern, line)}


def defined(config: Block, kind: Kind, policy: Block, setting: str) -> tuple[Block, str]:
    """The configuration with such a policy, and its name: that of ours, if we have made it."""
    text = list(lines(policy, " "))
    if odd := next((line for line in text if not PLAIN.fullmatch(line)), None):
        reason = f"the {kind} policy has a line that cannot be copied safely: {odd.strip()!a}"
        raise CannotSet(setting, reason, "Rename or remove it, or change the policy by hand.")
    stem = policy_header(kind, OURS + _STEMS[kind])
    for header, body in config.items():
        if header.startswith(stem) and list(lines(body, " ")) == text:
            return config, name_in(header)
    header = _free(config, stem)
    return config | {header: policy}, name_in(header)


def _free(config: Block, stem: str) -> str:
    taken = {name_in(line) for line in config}
    names = (stem, *(f"{stem}-{n}" for n in range(2, len(config) + 3)))
    return next(each for each in names if name_in(each) not in taken)


def pruned(before: Block, after: Block) -> Block:
    """Without the maps of ours that the change has left with no user."""
    for _ in ("policy maps", "their class maps"):
        idle = _used(before) - _used(after)
        after = {
            line: under
            for line, under in after.items()
            if not (line.startswith(("policy-map", "class-map")) and name_in(line) in idle)
        }
    return after


def _used(config: Block) -> set[str]:
    names = set()
    for header, body in config.items():
        if header.startswith("policy-map"):
            names |= {name_in(line) for line in body}
        else:
            names |= {match[1] for kind in _STEMS if (match := attachment(body, kind))}
    return {name for name in names if name.startswith(OURS)}


def classifying(config: Block, policy: Block, wanted: Values) -> tuple[Block, Block]:
    """The configuration with any new class maps, and the policy. Our classes go first."""
    ours = [
        each
        for each in settings.qos_classes(config, policy)
        if _is_plain(config, policy, each) and name_in(each.line).startswith(OURS)
    ]
    theirs = {k: v for k, v in policy.items() if k not in {each.line for each in ours}}
    groups = {dscp: each.group for each in reversed(ours) for dscp in each.takes}
    groups |= {int(s[5:]): number(value) for s, value in wanted.items() if s.startswith("dscp.")}
    underneath = settings.classification(config, theirs)
    first: Block = {}
    for dscp, group in sorted(groups.items()):
        if underneath[f"dscp.{dscp}"] != Known(group):
            _spare_other_actions(config, theirs, dscp)
            config, name = _class_map(config, dscp)
            first[f"class {name}"] = {f"set qos-group {group}": {}}
    if theirs in ({}, _CATCH_ALL):
        return config, first and first | _CATCH_ALL
    return config, first | theirs


def _is_plain(config: Block, policy: Block, found: settings.QosClass) -> bool:
    """As we write them: one that someone has added to is theirs."""
    terms = at(config, class_header(config, "qos", name_in(found.line)) or "")
    return len(found.takes) == len(terms) == len(policy[found.line]) == 1


def _spare_other_actions(config: Block, policy: Block, dscp: int) -> None:
    taker = next((c.line for c in settings.qos_classes(config, policy) if dscp in c.takes), None)
    if taker and (actions := without(policy[taker], r"set qos-group \d")):
        raise CannotSet(
            f"dscp.{dscp}",
            f"the class {name_in(taker)} takes DSCP {dscp} for `{next(iter(actions))}`, "
            "which a class of ours would bypass",
            f"Take DSCP {dscp} out of that class, or give the fabric another DSCP.",
        )


def _class_map(config: Block, dscp: int) -> tuple[Block, str]:
    stem, body = f"class-map type qos match-any {OURS}dscp{dscp}", f"match dscp {dscp}"
    for header in config:
        if header.startswith(stem) and list(config[header]) == [body]:
            return config, name_in(header)
    header = _free(config, stem)
    return config | {header: {body: {}}}, name_in(header)


def scheduling(name: str, policy: Block, wanted: Values) -> Block:
    setting = next(iter(wanted))
    if any("-8q-" not in line for line in policy):
        reason = f"the queuing policy {name} has four queues, and the profile needs eight"
        raise CannotSet(setting, reason, "Move the switch to its 8q policies by hand.")
    present = {group_of({}, line): actions for line, actions in policy.items()}
    queues = {priority: present.get(priority, {}) for priority in PRIORITIES}
    asked = {p: wanted[f"queue.{p}"] for p in PRIORITIES if f"queue.{p}" in wanted}
    for priority, value in asked.items():
        queues[priority] = _scheduled(priority, queues[priority], value)
    if sum(map(settings.share, queues.values())) > 100:
        others = [p for p in PRIORITIES if p not in asked and settings.share(queues[p])]
        if not (others and name.startswith(OURS)):
            raise CannotSet(
                next((s for s in wanted if s.startswith("queue.")), setting),
                f"the queuing policy {name} gives a share to queue "
                f"{', '.join(map(str, others))}, so the shares would exceed 100%",
                "Set `bandwidth remaining percent 0` there, or attach another policy to the port.",
            )
        # Those of an earlier profile.
        queues |= {priority: _scheduled(priority, queues[priority], 0) for priority in others}
    for priority, actions in queues.items():
        # A policy with a strict queue takes only shares of what remains.
        if not find(actions, STRICT) and (asked or not find(actions, SHARE)):
            actions = _scheduled(priority, actions, settings.share(actions))
        queues[priority] = _marked(priority, actions, settings.queuing(policy), wanted)
    return {f"class type queuing c-out-8q-q{p or '-default'}": queues[p] for p in _QUEUE_ORDER}


def _scheduled(priority: int, actions: Block, value: Value) -> Block:
    if value == "strict" and find(actions, STRICT):
        return actions
    if value == "strict" and priority != 7:
        reason = "the first level of strict priority belongs to queue 7"
        raise CannotSet(f"queue.{priority}", reason, "Set cnp.priority to 7.")
    line = "priority level 1" if value == "strict" else f"bandwidth remaining percent {value:d}"
    return {line: {}} | without(actions, f"{SHARE}|{STRICT}")


def _marked(priority: int, actions: Block, now: Mapping[str, object], wanted: Values) -> Block:
    stem = f"ecn.{priority}."
    values = {s: each.value for s, each in now.items() if isinstance(each, Known)}
    if all(values.get(s) == value for s, value in wanted.items() if s.startswith(stem)):
        return actions
    values |= wanted
    if afd := find(actions, r"afd .*"):
        reason = f"the queue is managed by `{afd[0]}`, which excludes WRED"
        raise CannotSet(f"{stem}enabled", reason, "Add or remove its `ecn` by hand.")
    if not values[f"{stem}enabled"]:
        # Without its `ecn`, the line would drop what it now marks.
        return without(actions, WRED)
    low, high, chance = (values.get(stem + s) for s in ("min_bytes", "max_bytes", "probability"))
    if not (isinstance(low, int) and isinstance(high, int) and 0 < low <= high and chance):
        reason = "marking needs both thresholds in bytes, and a probability"
        raise CannotSet(f"{stem}enabled", reason, "Remove the queue's `random-detect` by hand.")
    weight = find(actions, r"random-detect .* weight (\d+).*")
    line = (
        f"random-detect minimum-threshold {low // KBYTE} kbytes "
        f"maximum-threshold {high // KBYTE} kbytes drop-probability {chance:d} "
        f"weight {weight[1] if weight else 0} ecn"
    )
    return without(actions, WRED) | {line: {}}


def pausing(config: Block, name: str, policy: Block, paused: frozenset[int]) -> Block:
    """With exactly these priorities paused, in classes that take a frame of any size."""
    if name.startswith("default-8q"):
        policy = {"class type network-qos c-8q-nq-default": {f"mtu {JUMBO}": {}}}
    present = settings.no_drop_classes(config, policy)
    kept = {line for line, priorities in present.items() if priorities <= paused}
    policy = policy | {line: without(policy[line], PAUSE) for line in present if line not in kept}
    for priority in sorted(paused.difference(*(present[line] for line in kept))):
        line = next((each for each in policy if group_of(config, each) == priority), None)
        if line is None and any(name_in(each).startswith("c-nq") for each in policy):
            reason = f"the network-qos policy {name} has four queues, and none for {priority}"
            raise CannotSet("pfc.priorities", reason, "Move the switch to its 8q policies by hand.")
        line = line or f"class type network-qos c-8q-nq{priority or '-default'}"
        actions: Block = {f"pause pfc-cos {priority}": {}} | at(policy, line)
        policy = policy | {line: actions} if line in policy else {line: actions} | policy
        kept.add(line)
    for line in kept:
        policy[line] = without(policy[line], r"mtu \d+") | {f"mtu {JUMBO}": {}}
    return policy
