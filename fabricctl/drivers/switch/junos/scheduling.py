"""Writes shares, strict priority and ECN: one scheduler map."""

from fabricctl.drivers.switch._readings import PRIORITIES, Values, number
from fabricctl.drivers.switch.junos import settings
from fabricctl.drivers.switch.junos.candidate import Candidate, Obstacle
from fabricctl.drivers.switch.junos.objects import OURS, bind, class_of, object_with
from fabricctl.drivers.switch.junos.settings import SCHEDULER_MAP, PortView
from fabricctl.drivers.switch.junos.statements import Tree, add, at, drop, merged
from fabricctl.model.settings import Value

_ECN = "explicit-congestion-notification"
# Juniper's design, for a profile that turns marking on and gives no numbers.
_STOCK_ECN = {"min_percent": 55, "max_percent": 90, "probability": 100}


def queues(config: Candidate, port: str, values: Values) -> None:
    view = PortView(config, port)
    schedulers = {priority: merged(view.scheduler(priority)) for priority in PRIORITIES}
    for priority, scheduler in schedulers.items():
        _share(scheduler, values.get(f"queue.{priority}"))
        prefix = f"ecn.{priority}."
        marking = {s.removeprefix(prefix): v for s, v in values.items() if s.startswith(prefix)}
        _marking(config, view, scheduler, marking)
    _make_room(view, schedulers, values)
    content = merged(view.scheduler_map)
    for priority, scheduler in schedulers.items():
        if scheduler == view.scheduler(priority):
            continue
        for name in view.scheduled(priority) or [class_of(config, port, priority)]:
            drop(content, "forwarding-class", name)
            if scheduler:
                bound = object_with(config, ("schedulers",), scheduler)
                add(content, "forwarding-class", name, "scheduler", bound)
    chosen = object_with(config, ("scheduler-maps",), content) if content else None
    bind(config, port, (SCHEDULER_MAP,), chosen)


def _make_room(view: PortView, schedulers: dict[int, Tree], values: Values) -> None:
    """A priority that an earlier profile used gives its share back. Anyone else's is kept."""
    for priority, scheduler in schedulers.items():
        if sum(map(settings.share, schedulers.values())) <= 100:
            return
        names = view.scheduled(priority)
        if f"queue.{priority}" not in values and all(name.startswith(OURS) for name in names):
            scheduler.pop("transmit-rate", None)
    if (total := sum(map(settings.share, schedulers.values()))) > 100:
        raise Obstacle(
            f"with the other queues of {view.bound(SCHEDULER_MAP)}, the shares come to {total}%",
            "Lower their transmit rates, or give the port a scheduler map without them.",
        )


def _share(scheduler: Tree, wanted: Value | None) -> None:
    strict = settings.is_strict(scheduler)
    if wanted is None or wanted == ("strict" if strict else settings.share(scheduler)):
        return
    scheduler.pop("transmit-rate", None)
    if wanted == "strict":
        scheduler["priority"] = {"strict-high": {}}
        return
    if strict:
        del scheduler["priority"]
    if wanted:
        add(scheduler, "transmit-rate", "percent", str(wanted))


def _marking(config: Candidate, view: PortView, scheduler: Tree, wanted: Values) -> None:
    profile = view.drop_profile(scheduler)
    marks = _ECN in scheduler and bool(profile)
    enabled = wanted.get("enabled", marks)
    if marks and not enabled:
        # Without marking, the same profile would drop.
        del scheduler[_ECN], scheduler["drop-profile-map"]
        return
    if enabled:
        add(scheduler, _ECN)
    present = settings.thresholds(profile)
    new = present if profile or not enabled else _STOCK_ECN
    new = new | {name: number(wanted[name]) for name in new if name in wanted}
    if new == present:
        return
    low, high, odds = new["min_percent"], new["max_percent"], new["probability"]
    if not (0 <= low < high <= 100 and 0 < odds <= 100):
        reason = f"no drop profile rises from {low}% to {high}% of the buffer and marks {odds}%"
        raise Obstacle(reason, "Set a lower threshold below the upper, and a probability above 0.")
    curve: Tree = {"fill-level": {str(low): {}, str(high): {}}}
    curve["drop-probability"] = {"0": {}, str(odds): {}}
    name = object_with(config, ("drop-profiles",), {"interpolate": curve})
    levels = at(scheduler, "drop-profile-map", "loss-priority")
    level = "low" if levels and "any" not in levels else "any"
    drop(scheduler, "drop-profile-map", "loss-priority", level)
    add(
        scheduler,
        "drop-profile-map",
        "loss-priority",
        level,
        "protocol",
        "any",
        "drop-profile",
        name,
    )
