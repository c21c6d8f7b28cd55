"""Each feature of a port as the lines that give it. None stands for a line that must be absent."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.switch._readings import (
    PRIORITIES,
    Values,
    check_range,
    integer,
    number,
    numbers,
)
from fabricctl.drivers.switch.eos import settings, syntax
from fabricctl.drivers.switch.eos.config import Config, Key, keyed
from fabricctl.drivers.switch.eos.settings import Lines
from fabricctl.drivers.switch.eos.syntax import ECN, PFC, WATCHDOG, Marking
from fabricctl.model.settings import Value

Needs: TypeAlias = dict[Key, str | None]

_COUNT = "random-detect ecn count"


def require_range(setting: str, value: Value, low: int, high: int) -> int:
    check_range("EOS", setting, number(value), low, high)
    return number(value)


def _trust(config: Config, lines: Lines, values: Values) -> Needs:
    words = {"dscp": "qos trust dscp", "pcp": "qos trust cos", "none": "no qos trust"}
    return {(None, "qos trust"): words[str(values["trust"])]}


def _pfc(config: Config, lines: Lines, values: Values) -> Needs:
    paused = numbers(values["pfc.priorities"])
    if paused and f"{PFC} all off" in config.tree:
        reason = f"`{PFC} all off` turns PFC off on the whole switch"
        raise CannotSet("pfc.priorities", reason, "Remove that line if other ports may pause too.")
    needs: Needs = {(None, PFC): f"{PFC} on" if paused else None}
    for priority in PRIORITIES:
        words = f"{PFC} priority {priority}"
        if priority in paused:
            if settings.is_remapped(config, priority):
                reason = f"`qos map cos` gives priority {priority} another traffic class"
                raise CannotSet("pfc.priorities", reason, "Map it back, or use another priority.")
            needs[None, words] = f"{words} no-drop"
        elif lines.get((None, words), "").endswith("no-drop"):
            needs[None, words] = None
    return needs


def _watchdog(config: Config, lines: Lines, values: Values) -> Needs:
    """The times and the action are the switch's: here a port only stops overruling them."""
    if values.get("watchdog.enabled") is False:
        return {(None, WATCHDOG): f"no {WATCHDOG}"}
    needs: Needs = {(None, WATCHDOG): WATCHDOG} if "watchdog.enabled" in values else {}
    if values.keys() - {"watchdog.enabled"}:
        needs[None, syntax.PORT_TIMER] = None
    if values.get("watchdog.enabled") and settings.is_passive(
        lines.get((None, syntax.PORT_ACTION), "")
    ):
        needs[None, syntax.PORT_ACTION] = None
    return needs


def former_shares(config: Config, port: str, values: Values) -> Needs:
    """Where all of the port is to be shared out anew, the shares that an earlier run gave."""
    ours = (config.profile_name(port) or "").startswith(syntax.OURS)
    if not ours or sum(share for share in values.values() if isinstance(share, int)) < 100:
        return {}
    direct = dict(keyed(config.interface(port)))
    shares = (key for key, _ in keyed(config.profile(port)) if key[1] == "bandwidth percent")
    return {key: None for key in shares if key not in direct}


def _scheduling(config: Config, lines: Lines, values: Values) -> Needs:
    needs: Needs = {}
    for setting, share in values.items():
        queue = config.queue(int(setting.partition(".")[2]))
        if share == "strict":
            needs[queue, "priority"] = "priority strict"
        else:
            percent = require_range(setting, share, 0, 100)
            needs[queue, "priority"] = "no priority"
            needs[queue, "bandwidth percent"] = f"bandwidth percent {percent}" if percent else None
    after = {key: line for key, line in (lines | needs).items() if line}
    highest = settings.shares_from(after)
    for setting, share in values.items():
        if share == "strict" and config.queue(int(setting.partition(".")[2])) < highest:
            reason = f"queue {highest} is round robin, which makes every queue below it so"
            raise CannotSet(setting, reason, f"Make queue {highest} strict.")
    shares = {
        key: integer(line.split()[-1]) or 0
        for key, line in after.items()
        if key[1] == "bandwidth percent" and key[0] is not None and key[0] <= highest
    }
    theirs = [f"queue {key[0]} has {share}%" for key, share in shares.items() if key not in needs]
    if theirs and sum(shares.values()) > 100:
        reason = f"the shares would add up to {sum(shares.values())}%, as {', '.join(theirs)}"
        raise CannotSet(next(iter(values)), reason, "Lower those, or the profile's `data.share`.")
    return needs


def _ecn(config: Config, lines: Lines, values: Values) -> Needs:
    needs: Needs = {}
    for priority in sorted({int(setting.split(".")[1]) for setting in values}):
        prefix, queue = f"ecn.{priority}.", config.queue(priority)
        present = Marking.of(lines.get((queue, ECN), ""))
        if not values.get(f"{prefix}enabled", present is not None):
            needs[queue, ECN] = None
            continue
        if any(q == queue and words.startswith("random-detect drop") for q, words in lines):
            reason = (
                f"queue {queue} drops early (`random-detect drop`), which marking would replace"
            )
            raise CannotSet(
                f"{prefix}enabled", reason, "Remove that line, or use another priority."
            )
        needs[queue, ECN] = str(_marking(present, prefix, values))
        if present is None:
            needs[queue, _COUNT] = _COUNT
    return needs


def _marking(present: Marking | None, prefix: str, values: Values) -> Marking:
    marking = present or Marking("", "", weight=" weight 0")
    # In bytes, which leave no doubt about the size of a kilobyte.
    if low := values.get(f"{prefix}min_bytes"):
        marking = replace(marking, low=f"{number(low)} bytes")
    if high := values.get(f"{prefix}max_bytes"):
        marking = replace(marking, high=f"{number(high)} bytes")
    if (chance := values.get(f"{prefix}probability")) is not None:
        marking = replace(
            marking, probability=require_range(f"{prefix}probability", chance, 1, 100)
        )
    if not (marking.low and marking.high):
        reason = "EOS has no default thresholds"
        raise CannotSet(f"{prefix}min_bytes", reason, "Set both `ecn.min` and `ecn.max`.")
    start, end = syntax.in_bytes(marking.low), syntax.in_bytes(marking.high)
    if start and end:
        if start > end:
            reason = f"marking would start at {start} bytes, above its end at {end}"
            raise CannotSet(f"{prefix}min_bytes", reason, "Set both thresholds.")
        if marking.low.split()[1] != marking.high.split()[1]:
            marking = replace(marking, low=f"{start} bytes", high=f"{end} bytes")
    return marking


# By the start of their settings' names.
FEATURES: dict[str, Callable[[Config, Lines, Values], Needs]] = {
    "trust": _trust,
    "pfc.": _pfc,
    "watchdog.": _watchdog,
    "queue.": _scheduling,
    "ecn.": _ecn,
}
