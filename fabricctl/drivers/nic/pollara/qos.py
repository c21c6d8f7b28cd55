"""What picks a packet's priority, and how priorities share the port."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target
from fabricctl.drivers.nic.generic import dscp_entries
from fabricctl.drivers.nic.pollara import nicctl
from fabricctl.drivers.nic.pollara.nicctl import Queue
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Unknown, Value, show
from fabricctl.model.state import Purpose

# The firmware refuses a strict queue with no limit. This is the one in AMD's recipe.
STRICT_GBPS = 10


class Classification(Control):
    """nicctl sets it on every card of the host at once."""

    names = ("trust",)
    level = "host"

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [nicctl.QOS]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        if unread := nicctl.trouble(replies):
            return self.without_value(unread)
        kinds = {qos.classification for qos in nicctl.parse_qos(replies[0].out).values()}
        if kinds not in ({"dscp"}, {"pcp"}):
            raise ValueError(f"the host's cards classify by {show(tuple(sorted(kinds)))[:40]!r}")
        return Found({"trust": Known(min(kinds))})

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        if wanted["trust"] not in ("dscp", "pcp"):
            raise CannotSet("trust", "Pollara trusts either dscp or pcp", "Use dscp.")
        commands, undo = [_classify(wanted["trust"])], [_classify(found.value("trust"))]
        yield Step(commands, undo, Impact.DROPS_PACKETS, found.having(wanted))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [_classify(wanted["trust"])]


def _classify(kind: object) -> Run:
    return nicctl.nicctl("update", "qos", "--classification-type", kind)


class Map(NamedTuple):
    port: str
    # By DSCP.
    priorities: tuple[int, ...]
    # Of the priorities that have a DSCP, and a share or a limit.
    queues: Mapping[int, Queue]


class Priorities(Control):
    """The firmware schedules only priorities that a DSCP maps to."""

    names = ("dscp.*", "queue.*")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [nicctl.CARDS, nicctl.PORTS, nicctl.QOS]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        if unread := nicctl.trouble(replies):
            return self.without_value(unread)
        port, qos = nicctl.port_and_qos(nic, replies)
        # Changing the classification flushes the map, so what it will be is not known before.
        if qos.classification != "dscp":
            return self.without_value(Unknown("the map can be read only once trust is dscp"))
        if not qos.priorities or not qos.queues:
            raise ValueError("nicctl shows no whole DSCP map and schedule")
        queues = {p: queue for p, queue in qos.queues.items() if p in qos.priorities}
        # A new card shows its only queue with a share of 0, which cannot be written.
        if list(queues.values()) == [Queue(0)]:
            queues = dict.fromkeys(queues, Queue(100))
        found = Map(port.id, qos.priorities, queues)
        return Found({}).having(_settings(found), found)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        old = found.native
        new = _with(old, wanted)
        after = found.having(_settings(new), new)
        yield Step(_between(old, new), _between(new, old), Impact.DROPS_PACKETS, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        """The whole map, as the schedule names priorities that other entries may bring in."""
        new = _with(found.native or Map("", (0,) * 64, {0: Queue(100)}), wanted)
        return [*_mapping(new, range(64)), _scheduling(new)]


def _settings(found: Map) -> dict[str, Value]:
    settings: dict[str, Value] = {f"dscp.{n}": p for n, p in enumerate(found.priorities)}
    for priority in range(8):
        share = found.queues.get(priority, Queue(0)).share
        settings[f"queue.{priority}"] = "strict" if share is None else share
    return settings


def _with(old: Map, wanted: Mapping[str, Value]) -> Map:
    entries, asked = dscp_entries(wanted), dcb.numbered(wanted, "queue")
    priorities = tuple(entries.get(dscp, was) for dscp, was in enumerate(old.priorities))
    queues = {p: queue for p, queue in old.queues.items() if p in priorities}
    for priority, value in asked.items():
        setting, limit = f"queue.{priority}", queues.pop(priority, Queue(0)).limit
        if value and priority not in priorities:
            reason = f"Pollara schedules priority {priority} only once a DSCP maps to it"
            raise CannotSet(setting, reason, "Apply the whole profile, which maps one.")
        if value == "strict":
            queues[priority] = Queue(None, limit or STRICT_GBPS)
        elif require_within(setting, value, range(101)):
            queues[priority] = Queue(int(str(value)), limit)
    return Map(old.port, priorities, _whole(queues, asked, priorities))


def _whole(
    queues: Mapping[int, Queue], asked: Mapping[int, Value], mapped: Sequence[int]
) -> dict[int, Queue]:
    """The queues that the profile leaves out give up, or take up, what makes the sum 100%."""
    shares = {p: queue.share for p, queue in sorted(queues.items()) if queue.share is not None}
    left = 100 - sum(share for p, share in shares.items() if p in asked)
    others = [p for p in shares if p not in asked]
    others = others or sorted(set(mapped) - asked.keys() - queues.keys())[:1]
    if left < 0 or (left and not others):
        reason = f"the shares add up to {100 - left}%"
        raise CannotSet(f"queue.{min(asked, default=0)}", reason, "Make them add up to 100%.")
    for priority in others:
        shares[priority] = min(shares.get(priority, 0), left)
        left -= shares[priority]
    if left:
        shares[others[0]] += left
    whole = dict(queues)
    for priority, share in shares.items():
        limit = whole.pop(priority, Queue(0)).limit
        if share:
            whole[priority] = Queue(share, limit)
    return whole


def _between(old: Map, new: Map) -> list[Run]:
    moved = [dscp for dscp in range(64) if old.priorities[dscp] != new.priorities[dscp]]
    return _mapping(new, moved) + ([_scheduling(new)] if new.queues != old.queues else [])


def _mapping(goal: Map, dscps: Iterable[int]) -> list[Run]:
    by_priority = defaultdict(list)
    for dscp in dscps:
        by_priority[goal.priorities[dscp]].append(dscp)
    command = ("update", "qos", *nicctl.on_port(goal.port), "dscp-to-priority")
    return [
        nicctl.nicctl(*command, "--dscp", _spans(its), "--priority", priority)
        for priority, its in sorted(by_priority.items())
    ]


def _spans(numbers: Sequence[int]) -> str:
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda e: e[1] - e[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)


def _scheduling(goal: Map) -> Run:
    # A queue with neither a share nor a limit is refused, and gets nothing by being left out.
    rows = sorted((p, q.share or 0, q.limit) for p, q in goal.queues.items() if q.share or q.limit)
    priorities, shares, limits = (",".join(str(row[n]) for row in rows) for n in range(3))
    options = ("--priority", priorities, "--dwrr", shares, "--rate-limit", limits)
    return nicctl.nicctl("update", "qos", *nicctl.on_port(goal.port), "scheduling", *options)
