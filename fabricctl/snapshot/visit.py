"""One login to one device: identify, read, and for an audit read the counters again."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic

from fabricctl.drivers.base import Unreadable, understanding
from fabricctl.drivers.registry import driver_for
from fabricctl.model.activity import Clock, Counters, rise
from fabricctl.model.inventory import Device
from fabricctl.model.requests import Reply, Request
from fabricctl.model.state import DeviceState, Purpose
from fabricctl.transport.base import Session, Unreachable

# Between two readings of a counter. Switches refresh theirs every second or two.
INTERVAL_S = 2.0
# A sum of 64-bit counters.
LARGEST_COUNT = 2**72
# A driver loads its plug-ins and tables on first use, which every waiting thread would repeat.
_FIRST_USE = threading.Lock()


def host_interval_s(state: DeviceState) -> float:
    """With no switch to wait for. mlx5 asks the card at each read; others may refresh by timer."""
    drivers = {port.nic.driver for port in state.ports.values() if port.nic}
    return 0.5 if drivers <= {"mlx5_core"} else 1.0


class Visit:
    def __init__(self, session: Session, device: Device, root: bool) -> None:
        self._session, self._device, self._root = session, device, root
        self._driver = driver_for(device)
        self._capture: dict[Request, Reply] = {}
        self._counter_reads: Sequence[Request] = ()
        self._counted_at = 0.0

    def read(self, purpose: Purpose, log_s: int | None = None) -> DeviceState:
        """The first two batches, with the last `log_s` seconds of the kernel's log."""
        driver, device, capture = self._driver, self._device, self._capture
        with _as_unreachable():
            with _FIRST_USE:
                first = driver.identify(device)
            self._ask(first)
            log = None
            with understanding():
                reads = driver.reads(device, capture, purpose, self._root)
                if purpose is Purpose.AUDIT:
                    self._counter_reads = driver.counter_reads(device, capture)
                    log = driver.log_read(log_s, self._root) if log_s else None
            asked = [request for request in reads if request not in capture]
            self._counted_at = monotonic()
            # Counters go first, so that the time which the rest takes counts toward the interval.
            self._ask([*dict.fromkeys((*self._counter_reads, *asked)), *filter(None, [log])])
            with understanding():
                state = driver.parse(device, capture, purpose, self._root)
                _require_text(state)
                if log and log_s:
                    state.kernel_log = driver.kernel_log(capture[log], log_s)
        for port in state.ports.values():
            port.counters = _possible(port.counters)
        return state

    def wait_s(self, interval_s: float) -> float:
        """What is left of the interval."""
        left = interval_s - (monotonic() - self._counted_at)
        return max(0.0, left) if self._counter_reads else 0.0

    def count_again(self, state: DeviceState, *, last: bool = True) -> DeviceState:
        """A later batch, which gives `state` its later counters and their rise."""
        if not self._counter_reads:
            return state
        driver, capture = self._driver, self._capture
        earlier = self._clock()
        self._ask(self._counter_reads)
        state.clock = self._clock()
        seconds = (state.clock.since(earlier) or None) if earlier and state.clock else None
        try:
            with understanding():
                later = driver.counters(self._device, state, capture)
        except Unreadable:
            later = {}
        if last:
            self._capture = {}
        for name, port in state.cabled_ports().items():
            counters = _possible(later.get(name, {}))
            port.recent = rise(port.counters, counters, seconds)
            port.counters |= counters
        return state

    def _clock(self) -> Clock | None:
        with suppress(Unreadable), understanding():
            clock = self._driver.clock(self._capture)
            return clock if clock and 0 <= clock.uptime < LARGEST_COUNT else None
        return None

    def _ask(self, requests: Sequence[Request]) -> None:
        if requests:
            self._capture.update(zip(requests, self._session.batch(requests), strict=True))


def _require_text(state: DeviceState) -> None:
    """Drivers hand these on from JSON, in which a device may put a value of any type."""
    names: list[object] = [state.hostname, state.version, state.identity]
    for port in state.ports.values():
        names += (port.mac, *port.aliases)
        if port.neighbour:
            names += (port.neighbour.system, *port.neighbour.port_ids)
    if not {str, type(None)}.issuperset(map(type, names)):
        raise TypeError("a name is not text")


def _possible(counters: Counters) -> dict[str, int]:
    """Without those that no hardware can hold, which are then unknown."""
    if max(counters.values(), default=0) < LARGEST_COUNT:
        return dict(counters)
    return {name: count for name, count in counters.items() if count < LARGEST_COUNT}


@contextmanager
def _as_unreachable() -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise Unreachable(str(error)) from None
