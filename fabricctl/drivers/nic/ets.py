"""Scheduling of priorities, for any adapter that speaks IEEE ETS to `dcb`."""

from collections.abc import Iterable, Mapping, Sequence

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target, failure
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Value
from fabricctl.model.state import Purpose

ONE_CLASS = dcb.Classes((0,) * 8, ("strict",) * 8, (0,) * 8)


class Ets(Control):
    """Priorities that the profile leaves out keep their class, and lose only a share that
    would take the sum past 100%."""

    names = tuple(f"queue.{priority}" for priority in range(8))

    def __init__(self, impact: Impact, factory: dcb.Classes = ONE_CLASS) -> None:
        self.impact = impact
        self.factory = factory

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [dcb.show(nic, "ets"), dcb.show(nic, "dcbx")]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        ets, dcbx = replies
        if not ets.ok:
            return self.without_value(failure("dcb", ets))
        classes = dcb.parse_ets(ets.out)
        settings = {name: Known(value) for name, value in queues(classes).items()}
        return Found(settings, classes, dcb.dcbx_owners(dcbx, self.names))

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        dcb.require_host_mode(nic, found, next(iter(wanted)))
        new = arranged(found.native, dcb.numbered(wanted, "queue"))
        after = found.having(queues(new), new)
        yield Step([dcb.set_ets(nic, new)], [dcb.set_ets(nic, found.native)], self.impact, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        classes = arranged(found.native or self.factory, dcb.numbered(wanted, "queue"))
        return [dcb.set_ets(nic, classes)]


def queues(classes: dcb.Classes) -> dict[str, Value]:
    """The share of the class of priority 0 is its own: those that ride along are promised none."""
    found: dict[str, Value] = {}
    for priority, tc in enumerate(classes.of_priority):
        share = 0 if priority and tc == classes.of_priority[0] else classes.shares[tc]
        found[f"queue.{priority}"] = share if (how := classes.algorithms[tc]) == "ets" else how
    return found


def arranged(old: dcb.Classes, wanted: Mapping[int, Value]) -> dcb.Classes:
    of_priority, algorithms, shares = list(old.of_priority), list(old.algorithms), list(old.shares)
    for priority, value in sorted(wanted.items()):
        # Priority 0 stays with the other traffic. Any other needs a class to itself.
        sharing = [p for p, tc in enumerate(of_priority) if tc == of_priority[priority]]
        if priority and len(sharing) > 1:
            free = [tc for tc in range(old.most) if tc not in of_priority]
            if not free:
                reason = f"all {old.most} traffic classes of the adapter are in use"
                raise CannotSet(f"queue.{priority}", reason, "Free one with `dcb ets set`.")
            of_priority[priority] = free[0]
        tc = of_priority[priority]
        algorithms[tc], shares[tc] = ("ets", value) if isinstance(value, int) else (str(value), 0)
    ours = {of_priority[priority] for priority in wanted}
    shared = [tc for tc in range(8) if algorithms[tc] == "ets"]
    others = [tc for tc in shared if tc not in ours]
    left = 100 - sum(shares[tc] for tc in shared if tc in ours)
    if not others and shared and left > 0 and 0 not in wanted:
        others = [of_priority[0]]
        algorithms[of_priority[0]] = "ets"
    if shared and (left < 0 or (left and not others)):
        reason = f"the shares add up to {100 - left}%"
        raise CannotSet(f"queue.{min(wanted)}", reason, "Make them add up to 100%.")
    for tc in sorted(others, key=lambda tc: tc != of_priority[0]):
        shares[tc] = min(shares[tc], left)
        left -= shares[tc]
    if others:
        shares[of_priority[0] if of_priority[0] in others else others[0]] += left
    return dcb.Classes(tuple(of_priority), tuple(algorithms), tuple(shares), old.most)
