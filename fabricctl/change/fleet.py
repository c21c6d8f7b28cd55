"""The devices of one run: logins to them, and their locks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from fabricctl.drivers.base import Rejected, Transaction
from fabricctl.drivers.registry import driver_for
from fabricctl.model.inventory import Device, Inventory
from fabricctl.model.progress import Progress, silent
from fabricctl.model.requests import Reply, Request
from fabricctl.model.settings import Unknown
from fabricctl.model.state import DeviceState, Purpose
from fabricctl.snapshot import read_device
from fabricctl.transport.base import AgentError, Session, Transport, Unreachable
from fabricctl.transport.open_files import logins_for

T = TypeVar("T")
R = TypeVar("R")

# What a device can do to us. Anything else is a bug of ours.
TROUBLE = (Rejected, Unreachable, AgentError)
MOST_READINGS = 4
# Seconds.
LONGEST_PAUSE = 15


@dataclass
class Login:
    device: Device
    session: Session
    fleet: "Fleet"
    # Only a new login shows that a device can still be reached after a change.
    has_written: bool = False

    @property
    def transaction(self) -> Transaction:
        return self.fleet.transaction(self.device.name)

    def send(self, requests: Sequence[Request]) -> list[Reply]:
        return self.session.batch(requests, stop_on_error=True)

    def read(self) -> DeviceState:
        state = read_device(self.session, self.device, Purpose.CHANGE)
        self.fleet.states[self.device.name] = state
        return state

    def read_steady(self, first: Callable[[], object] = lambda: None) -> DeviceState:
        """Until two readings agree: a garbled reply can parse as a device that lacks a setting.

        `first` is done before each reading.
        """
        first()
        return self._until_agreed(self.read(), first)

    def read_again(self) -> DeviceState:
        """As `read_steady`, where the device's last reading may be the first of the two."""
        last, state = self.fleet.states.get(self.device.name), self.read()
        # The last reading may be from before a save, so it cannot vouch for unsaved changes.
        if last and state.unsaved is False and _values(last) == _values(state):
            return state
        return self._until_agreed(state, lambda: None)

    def _until_agreed(self, state: DeviceState, first: Callable[[], object]) -> DeviceState:
        for _ in range(MOST_READINGS - 1):
            first()
            last, state = state, self.read()
            if last.unsaved == state.unsaved and _values(last) == _values(state):
                return state
        raise Rejected(f"it gave different values in each of {MOST_READINGS} readings")


def _values(state: DeviceState) -> object:
    """Without those that are unknown, whose reasons may be worded anew each time."""
    return {
        name: {key: each for key, each in port.settings.items() if not isinstance(each, Unknown)}
        for name, port in state.ports.items()
    }


@dataclass
class Fleet:
    inventory: Inventory
    transport: Transport
    run: str
    forks: int = 32
    progress: Progress = silent
    # Each device as it was last read.
    states: dict[str, DeviceState] = field(default_factory=dict)
    # Those that we have asked for their lock, whether or not the answer arrived.
    held: set[str] = field(default_factory=set)
    _idle: dict[str, Session] = field(default_factory=dict)

    def transaction(self, name: str) -> Transaction:
        device = self.inventory.device(name)
        return driver_for(device).transaction(device, self.states.get(name), self.run)

    @contextmanager
    def login(self, name: str) -> Iterator[Login]:
        """A login made since the device's last change. A few hosts' are kept for their next use."""
        device = self.inventory.device(name)
        session = self._kept(name) or self.transport.connect(device, driver_for(device).access)
        login = Login(device, session, self)
        try:
            yield login
        except BaseException:
            session.close()
            raise
        # A switch allows few logins at once, and one to a simulated device costs nothing.
        worth_keeping = name in self.inventory.hosts and not self.transport.simulated
        if worth_keeping and not login.has_written and len(self._idle) < self._most_idle:
            self._idle[name] = session
        else:
            session.close()

    @property
    def _most_idle(self) -> int:
        return max(self.forks, logins_for(self.forks) - self.forks)

    def _kept(self, name: str) -> Session | None:
        if (session := self._idle.pop(name, None)) is None:
            return None
        try:
            session.batch([])
        except TROUBLE:
            session.close()
            return None
        return session

    def waiting(self, patience: int) -> Iterator[int]:
        """The seconds waited before each try. The first is at once, and the last at `patience`."""
        waited = 0
        yield waited
        while waited < patience:
            pause = min(waited + 1, LONGEST_PAUSE, patience - waited)
            self.transport.sleep(pause)
            waited += pause
            yield waited

    def each(self, items: Sequence[T], work: Callable[[T], R], activity: str = "") -> list[R]:
        """Unlike `fan_out`, this lets what has started finish when it is interrupted."""
        results = []
        with ThreadPoolExecutor(self.forks) as pool:
            # Simulated devices answer at once, so threads would only make their order vary.
            at_once = len(items) > 1 and not self.transport.simulated
            for result in pool.map(work, items) if at_once else map(work, items):
                results.append(result)
                self.progress(activity, len(results), len(items))
        return results

    def attempt(
        self, names: Iterable[str], work: Callable[[Login], object], activity: str = ""
    ) -> dict[str, str]:
        """Log in to each device to do `work`. Gives the reason for each where that failed."""

        def guarded(name: str) -> tuple[str, str | None]:
            try:
                with self.login(name) as login:
                    work(login)
            except TROUBLE as error:
                return name, str(error)
            return name, None

        outcomes = self.each(sorted(names), guarded, activity)
        return {name: reason for name, reason in outcomes if reason is not None}

    def read(
        self, names: Iterable[str], activity: str = ""
    ) -> tuple[dict[str, DeviceState], dict[str, str]]:
        asked = list(names)
        failures = self.attempt(asked, Login.read, activity)
        return {name: self.states[name] for name in asked if name not in failures}, failures

    def lock(self, names: Iterable[str]) -> dict[str, str]:
        """Lock each device, and then read it."""

        def take(login: Login) -> None:
            self.held.add(login.device.name)
            login.transaction.lock(login.send)
            login.read()

        # One alone first: of two runs that start together, one then wins and the other waits.
        ordered = sorted(names)
        return self.attempt(ordered[:1], take) or self.attempt(ordered[1:], take, "Locking devices")

    def unlock(self, *, force: bool = False) -> dict[str, str]:
        """Gives the reason for each lock that may still be there."""

        def release(login: Login) -> None:
            login.transaction.unlock(login.send, force=force)
            # At once, so that an interrupt leaves in `held` only those that may be locked.
            self.held.discard(login.device.name)

        failures = self.attempt(self.held, release, "Releasing locks")
        while self._idle:
            self._idle.popitem()[1].close()
        return failures
