"""What a driver is. Drivers are pure: only a `Transaction` is handed a way to send."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from traceback import extract_tb
from typing import Generic, TypeVar

from fabricctl.model.activity import Clock, Counters, KernelLog
from fabricctl.model.inventory import Device
from fabricctl.model.requests import Access, Capture, Cli, Command, Reply, Request, Send
from fabricctl.model.settings import DEVICE, Edit, Unknown, Value, Wanted
from fabricctl.model.state import DeviceState, Purpose

D = TypeVar("D", bound=Device)

# What a switch's command line acts on: another command, a pipe, a file, help, or a variable.
_CLI_SYNTAX = re.compile(r"[;|>?`\x00-\x1f\x7f]|\$\(")
_QUOTED = re.compile(r'"(?:[^"\\\x00-\x1f]|\\.)*"')
_ODD = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


class Unreadable(Exception):
    """A device answered, but with nothing that its driver can use. Give a reason for a user."""


@contextmanager
def understanding() -> Iterator[None]:
    """Around a parser: an answer that it did not foresee costs one device, and not the run."""
    try:
        yield
    except _ODD as error:
        last = extract_tb(error.__traceback__)[-1]
        where = f"{'/'.join(last.filename.split('/')[-2:])}:{last.lineno}"
        why = f"{type(error).__name__} at {where}"
        raise Unreadable(f"it holds something that its driver does not expect ({why})") from error


class Rejected(Exception):
    """A device refused a change, or is in a state in which we must not make one."""


@dataclass(frozen=True, slots=True)
class Conflict:
    """A wanted value that cannot be written without harm to what someone else set up."""

    port: str
    setting: str
    reason: str
    fix: str


class CannotSet(Exception):
    """A wanted value that a planner cannot write, or could not undo. It becomes a `Conflict`."""

    def __init__(self, setting: str, reason: str, fix: str) -> None:
        super().__init__(reason)
        self.setting, self.reason, self.fix = setting, reason, fix

    def on(self, port: str) -> Conflict:
        return Conflict(port, self.setting, self.reason, self.fix)


@dataclass(frozen=True, slots=True)
class Proposal:
    # Sent in this order, and undone in the reverse one.
    edits: tuple[Edit, ...]
    # The state once they are made, `native` included, from which the next phase is planned.
    after: DeviceState
    conflicts: tuple[Conflict, ...] = ()
    # Whether the switch takes what is in double quotes as text.
    has_quoting: bool = False

    def __post_init__(self) -> None:
        # Commands repeat names that were read from the switch.
        for edit in self.edits:
            lines = (each.line for each in (*edit.commands, *edit.undo) if isinstance(each, Cli))
            if line := next(filter(self._has_syntax, lines), None):
                reason = f"a name on the switch would be taken as a command in {line[:120]!r}"
                fix = "Rename it with only letters, digits, hyphens and underscores."
                conflicts = [Conflict(c.port, c.setting, reason, fix) for c in edit.changes]
                conflicts = conflicts or [Conflict(DEVICE, "its configuration", reason, fix)]
                object.__setattr__(self, "edits", ())
                object.__setattr__(self, "conflicts", (*self.conflicts, *conflicts))
                return

    def _has_syntax(self, line: str) -> bool:
        return bool(_CLI_SYNTAX.search(_QUOTED.sub("", line) if self.has_quoting else line))


@dataclass(frozen=True, slots=True)
class Shutdown:
    """How a switch port is turned off and on again."""

    is_shut: bool
    off: tuple[Command, ...]
    on: tuple[Command, ...]
    # Why `on` would not restore all that `off` takes away, or "".
    objection: str = ""


class Transaction(ABC):
    """One platform's way of making a change safely, on behalf of one run.

    It keeps nothing between calls that the device does not: each may come on a new login, or
    from another process after a crash. Methods raise `Rejected`, and leave no session open.
    """

    # Whether the device can undo a change by itself.
    has_timer = True

    def __init__(self, run: str) -> None:
        self.run = run

    @abstractmethod
    def lock(self, send: Send) -> None:
        """Take the device for this run, or name the run that has it. Safe to repeat."""

    @abstractmethod
    def unlock(self, send: Send, *, force: bool = False) -> None:
        """Release this run's lock, or with `force` anyone's. Safe where there is none."""

    @abstractmethod
    def write(
        self, send: Send, commands: Sequence[Command], undo: Sequence[Command], timer_s: int | None
    ) -> str:
        """Make the change, to undo itself after `timer_s`. Returns the device's own diff, if any.

        Refuses where someone else has uncommitted changes that would be committed too.
        """

    @abstractmethod
    def confirm(self, send: Send) -> None:
        """Stop the timer and keep the change. Raises if the timer has already undone it."""

    @abstractmethod
    def abort(self, send: Send) -> None:
        """Undo this run's unconfirmed change now. Does nothing where there is none."""

    @abstractmethod
    def save(self, send: Send) -> None:
        """Make the running configuration the saved one, where the platform has the two."""

    def leftovers(self) -> str:
        """For the user: what a write that is neither confirmed nor aborted may leave behind."""
        if self.has_timer:
            return "Its undo timer takes it back, unless the device had the confirmation."
        return "This platform has no undo timer, so nothing takes it back by itself."


class Driver(ABC, Generic[D]):
    access: Access
    # What the driver was checked against, for the docs and for `plan`.
    checked_against: str
    met_real_device = False

    def port_name(self, written: str) -> str:
        """A port as the device names it, given any spelling that its command line takes."""
        return written

    @abstractmethod
    def identify(self, device: D) -> Sequence[Request]:
        """The first batch: enough to decide what else to read."""

    @abstractmethod
    def reads(self, device: D, found: Capture, purpose: Purpose, root: bool) -> Sequence[Request]:
        """The second batch. Without `root`, what needs it is out of scope."""

    @abstractmethod
    def parse(self, device: D, capture: Capture, purpose: Purpose, root: bool) -> DeviceState:
        """Both batches as a state. A failed or odd reply gives `Unknown`, never a default."""

    def counter_reads(self, device: D, found: Capture) -> Sequence[Request]:
        """What gives the counters and the clock. An audit asks it first and, after a wait, last."""
        return ()

    def counters(self, device: D, state: DeviceState, capture: Capture) -> Mapping[str, Counters]:
        """By port, from a capture in which `counter_reads` have their later replies."""
        ports = self.parse(device, capture, Purpose.AUDIT, True).cabled_ports()
        return {name: port.counters for name, port in ports.items()}

    def clock(self, capture: Capture) -> Clock | None:
        """From the replies to `counter_reads`."""
        return None

    def log_read(self, seconds: int, root: bool) -> Request | None:
        """What gives the last `seconds` of the kernel's log."""
        return None

    def kernel_log(self, reply: Reply, seconds: int) -> KernelLog | Unknown:
        return Unknown("its driver reads no log")

    def shareable(self, request: Request, reply: Reply) -> Reply:
        """The reply as a snapshot may keep it: it parses alike, and holds no secret."""
        return reply

    def effective(self, state: DeviceState, port: str, setting: str, value: Value) -> Value:
        """What the device reports once `value` is written, if it rounds or accepts others too.

        Of `state`, it may depend only on `native` and the readings.
        """
        return value

    @abstractmethod
    def propose(self, device: D, state: DeviceState, wanted: Wanted) -> Proposal:
        """The edits that bring `state` to `wanted`, without touching `state`.

        `wanted` may be a part of the profile, and may hold values that are already right. Each
        of its settings is `Known` in `state`, and has been through `effective`. Devices that share
        one `native` object, with equal readings, are given the same edits without asking again.
        """

    def persist(self, device: D, state: DeviceState, wanted: Wanted) -> Sequence[Edit]:
        """Edits that make all of `wanted` outlive a reboot, where `Transaction.save` does not."""
        return ()

    def persisted(self, state: DeviceState) -> Collection[tuple[str, str]]:
        """Each port and setting that earlier edits from `persist` have it set at boot."""
        return ()

    @abstractmethod
    def transaction(self, device: D, state: DeviceState | None, run: str) -> Transaction: ...

    def shutdown_reads(self, port: str) -> Sequence[Request]:
        """What `shutdown` needs beside the state."""
        return ()

    def shutdown(self, state: DeviceState, port: str, capture: Capture) -> Shutdown:
        """For a port of a state that was read for a change. Raises `Rejected` where it cannot."""
        raise Rejected("shutting a port is unsupported by its driver")

    def shutdown_transaction(self, device: D, state: DeviceState | None, run: str) -> Transaction:
        return self.transaction(device, state, run)

    @abstractmethod
    def render(self, device: D, wanted: Wanted, saved: str | None) -> Mapping[str, str]:
        """Files for a person or another tool to push, by suffix: {".cfg": ...}.

        Without `saved`, the whole configuration. Given the running one as a user saved it,
        only the change, and its backout under ".backout" plus the suffix. Raises `Unreadable`
        for a file that is no such configuration, and `Rejected` for a conflict.
        """
