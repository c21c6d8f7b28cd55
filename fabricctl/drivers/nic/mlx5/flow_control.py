"""PFC, global pause, cable length and buffers, which move each other on mlx5."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fabricctl.drivers.base import CannotSet
from fabricctl.drivers.nic import dcb
from fabricctl.drivers.nic.base import Control, Found, Step, Target, as_root, failure
from fabricctl.drivers.nic.table import require_within
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.model.settings import Impact, Known, Reading, Value
from fabricctl.model.state import Purpose

PFC, PAUSE, CABLE = "pfc.priorities", "pause", "cable.metres"
OFF = dcb.Pause(False, False)
# The kernel rounds sizes down to the card's cell. This is a multiple of a ConnectX-5's 128 bytes,
# and of the 288 that the published sizes of later cards have in common.
CELL_BYTES = 1152
# What the buffer of all other traffic is left at least: two of the largest frames.
LEAST_LOSSY_BYTES = 20 * 1024
# A ConnectX-5's, the smallest of the family.
FACTORY_BUFFERS = dcb.Buffers((0,) * 8, (262016, *(0,) * 7), 262016)


class Flow(NamedTuple):
    priorities: tuple[int, ...]
    metres: int
    # None where it could not be read.
    pause: dcb.Pause | None
    buffers: dcb.Buffers | None


class FlowControl(Control):
    """PFC on turns global pause off, and global pause on silently clears PFC."""

    names = (PFC, PAUSE, CABLE, "buffer.*")

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [*(dcb.show(nic, table) for table in ("pfc", "buffer", "dcbx")), dcb.show_pause(nic)]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        pfc, buffer, dcbx, pause = replies
        if not pfc.ok:
            return self.without_value(failure("dcb", pfc))
        flow = Flow(
            *dcb.parse_pfc(pfc.out),
            dcb.parse_pause(pause.out) if pause.ok else None,
            dcb.parse_buffers(buffer.out) if buffer.ok else None,
        )
        gaps: dict[str, Reading] = {}
        if not pause.ok:
            gaps[PAUSE] = failure("ethtool", pause)
        if not buffer.ok:
            gaps["buffer.*"] = failure("dcb", buffer)
        return Found(gaps, owners=dcb.dcbx_owners(dcbx, [PFC])).having(_values(flow), flow)

    def effective(self, found: Found, setting: str, value: Value) -> Value:
        old = found.value(setting)
        if not (setting.startswith("buffer.") and isinstance(value, int) and isinstance(old, int)):
            return value
        # A larger buffer serves as well.
        return old if old >= value else _in_cells(value)

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        old: Flow = found.native
        new = _changed(old, wanted)
        moves_pfc = new.priorities != old.priorities
        if moves_pfc:
            dcb.require_host_mode(nic, found, PFC)
        if moves_pfc and old.pause is None:
            reason = "it turns global pause off, which could not be read and so not be put back"
            raise CannotSet(PFC, reason, "Install ethtool.")
        # Whether resizing a buffer drops what is in it is not documented.
        impact = Impact.DROPS_PACKETS if new.buffers != old.buffers else Impact.NONE
        if moves_pfc:
            impact = Impact.BOUNCES_LINK
        after = found.having(_values(new), new)
        yield Step(_commands(nic, old, new), _commands(nic, new, old, undoing=True), impact, after)

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        new = _changed(found.native or Flow((), 7, OFF, FACTORY_BUFFERS), wanted)
        if new.pause is not None and (PAUSE in wanted or new.priorities):
            yield dcb.set_pause(nic, new.pause)
        if new.buffers and dcb.numbered(wanted, "buffer"):
            yield dcb.set_buffers(nic, new.buffers)
        if PFC in wanted or CABLE in wanted:
            priorities = new.priorities if PFC in wanted else None
            yield dcb.set_pfc(nic, priorities, new.metres if CABLE in wanted else None)


def _values(flow: Flow) -> dict[str, Value]:
    values: dict[str, Value] = {PFC: flow.priorities, CABLE: flow.metres}
    if flow.pause is not None:
        values[PAUSE] = any(flow.pause)
    if flow.buffers is not None:
        # Buffer 0 is that of all other traffic, so a priority in it has none of its own.
        for priority, index in enumerate(flow.buffers.of_priority):
            values[f"buffer.{priority}.bytes"] = flow.buffers.sizes[index] if index else 0
    return values


def _changed(old: Flow, wanted: Mapping[str, Value]) -> Flow:
    priorities = dcb.priorities_in(wanted.get(PFC, old.priorities))
    pause = old.pause
    if wanted.get(PAUSE):
        if wanted.get(PFC):
            reason = "the adapter cannot have global pause and PFC at once"
            raise CannotSet(PAUSE, reason, "Turn one of them off.")
        priorities, pause = (), pause if pause and any(pause) else dcb.Pause(True, True)
    elif pause is not None and (PAUSE in wanted or priorities):
        pause = OFF
    # The driver silently ignores any other length.
    metres = require_within(CABLE, wanted[CABLE], range(1, 1000)) if CABLE in wanted else old.metres
    buffers = old.buffers
    for priority, size in dcb.numbered(wanted, "buffer").items():
        if buffers and isinstance(size, int):
            buffers = _with_room(buffers, priority, size)
    return Flow(priorities, metres, pause, buffers)


def _with_room(old: dcb.Buffers, priority: int, size: int) -> dcb.Buffers:
    of_priority, sizes = list(old.of_priority), list(old.sizes)
    index = of_priority[priority] = of_priority[priority] or 1
    sizes[index] = max(sizes[index], _in_cells(size))
    room = (old.total - sum(sizes[1:])) // CELL_BYTES * CELL_BYTES
    if room < min(sizes[0], LEAST_LOSSY_BYTES):
        reason = f"{size:,} bytes do not fit in the port's {old.total:,} beside its other buffers"
        raise CannotSet(f"buffer.{priority}.bytes", reason, "Check the link's speed and length.")
    sizes[0] = min(sizes[0], room)
    return dcb.Buffers(tuple(of_priority), tuple(sizes), old.total)


def _in_cells(size: int) -> int:
    return -(-size // CELL_BYTES) * CELL_BYTES


def _commands(nic: Target, old: Flow, new: Flow, *, undoing: bool = False) -> list[Run]:
    """A lossless buffer must hold its headroom at every moment, so it grows first, and shrinks
    last. Global pause goes off first, and on last."""
    resized = new.buffers if new.buffers != old.buffers else None
    buffers = [dcb.set_buffers(nic, resized)] if resized else []
    # Under PFC the kernel judges a new map by the sizes from before the same command.
    small, large = (new, old) if undoing else (old, new)
    if resized and small.priorities and small.buffers and large.buffers:
        halfway = small.buffers._replace(sizes=large.buffers.sizes)
        if halfway not in (small.buffers, large.buffers):
            buffers.insert(0, dcb.set_buffers(nic, halfway))
    priorities = None if new.priorities == old.priorities else new.priorities
    metres = None if new.metres == old.metres else new.metres
    pfc = [] if priorities is None and metres is None else [dcb.set_pfc(nic, priorities, metres)]
    middle = pfc + buffers if undoing else buffers + pfc
    if new.pause is None or new.pause == old.pause:
        return middle
    pause = dcb.set_pause(nic, new.pause)
    return [*middle, pause] if any(new.pause) else [pause, *middle]


class StormGuard(Control):
    names = ("pfc.storm_guard_ms",)
    TUNABLE = "pfc-prevention-tout"

    def reads(self, nic: Target, purpose: Purpose) -> Sequence[Request]:
        return [Run(("ethtool", "--get-tunable", nic.netdev, self.TUNABLE))]

    def parse(self, nic: Target, replies: Sequence[Reply], purpose: Purpose) -> Found:
        (reply,) = replies
        if not reply.ok:
            return self.without_value(failure("ethtool", reply))
        return Found({self.names[0]: Known(int(reply.out.removeprefix(f"{self.TUNABLE}:")))})

    def steps(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Step]:
        ((name, value),) = wanted.items()
        if value != 0:
            require_within(name, value, range(80, 8001))
        undo = [self._set(nic, found.value(name))]
        yield Step([self._set(nic, value)], undo, Impact.NONE, found.having(wanted))

    def at_boot(self, nic: Target, found: Found, wanted: Mapping[str, Value]) -> Iterable[Run]:
        return [self._set(nic, value) for value in wanted.values()]

    def _set(self, nic: Target, value: object) -> Run:
        return as_root("ethtool", "--set-tunable", nic.netdev, self.TUNABLE, value)
