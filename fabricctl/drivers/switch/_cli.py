"""What the drivers of switches that have their own command line share."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

from fabricctl.drivers.base import Rejected, Transaction, Unreadable
from fabricctl.drivers.stamps import too_new
from fabricctl.drivers.switch._shell import json_in
from fabricctl.model.requests import Capture, Cli, Command, Send

# Then the version of fabricctl/lock/1 and the run. Every release takes any such name as a lock.
ANY_MARKER = "fabricctl-lock-"
MARKER = f"{ANY_MARKER}v1-"
LOOKS = 3
_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]*")


def complaint_in(text: str, errors: re.Pattern[str]) -> str | None:
    """The first line in which `errors` finds something."""
    found = next(filter(errors.search, text.splitlines()), None)
    return found and "".join(filter(str.isprintable, found.strip()))[:200]


def text_of(capture: Capture, request: Cli, errors: re.Pattern[str]) -> str:
    """A reply's text. Raises `Unreadable` where it is missing, or starts with an error."""
    reply = capture.get(request)
    if reply is None or not reply.ok:
        raise Unreadable(f"`{request}` was not answered")
    # Further down, a banner or a description may read like an error.
    head = "\n".join(reply.out.strip().split("\n", 3)[:3])
    if complaint := complaint_in(head, errors):
        raise Unreadable(f"`{request}` was refused: {complaint}")
    return reply.out


def optional_text(capture: Capture, request: Cli, errors: re.Pattern[str]) -> str:
    """A reply's text, or "", for readings that are simply absent when unknown."""
    try:
        return text_of(capture, request, errors)
    except Unreadable:
        return ""


def document_of(capture: Capture, request: Cli, errors: re.Pattern[str]) -> Any:
    """A reply's JSON, or None, for readings that are simply absent when unknown."""
    try:
        return json_in(text_of(capture, request, errors))
    except Unreadable:
        return None


def dig(document: Any, *keys: str) -> Any:
    """What is nested under these keys, or None where the document has another shape."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document


def _holder(marker: str) -> str:
    """Raises `Rejected` for a later release's lock, which is neither taken nor removed."""
    if (named := re.match(rf"{ANY_MARKER}v([0-9]+)-", marker)) and named[0] != MARKER:
        raise Rejected(too_new(f"its lock {marker}", f"fabricctl/lock/{named[1]}"))
    return marker.removeprefix(MARKER)


class CliTransaction(Transaction):
    """Types one line at a time, since only the wording of a reply tells that it failed.

    The lock is a marker on the switch's file system, outside the configuration, named after
    the run. A run makes its own and then looks again, so of two at once at most one goes on.
    """

    # Searched for in each line of a reply. `denials` are those that mean a lack of rights.
    errors: ClassVar[re.Pattern[str]]
    denials: ClassVar[re.Pattern[str]]

    def __init__(self, run: str) -> None:
        if not _WORD.fullmatch(run):
            raise Rejected(f"{run!r} cannot be the name of a run")
        super().__init__(run)

    @abstractmethod
    def list_markers(self, send: Send) -> str:
        """A listing of the folder that holds the markers."""

    @abstractmethod
    def add_marker(self, send: Send, name: str) -> None: ...

    @abstractmethod
    def remove_marker(self, send: Send, name: str) -> None: ...

    def lock(self, send: Send) -> None:
        ours = MARKER + self.run
        locks = self._locks(send)
        if not locks:
            self.add_marker(send, ours)
            locks = self._locks(send)
            if ours in locks and locks[1:]:
                self.remove_marker(send, ours)
        if others := [name for name in locks if name != ours]:
            raise Rejected(f"it is locked by run {_holder(others[0])}")
        if not locks:
            raise Rejected("the lock could not be written: is the switch's storage full?")

    def unlock(self, send: Send, *, force: bool = False) -> None:
        def listed() -> list[str]:
            names = [name for name in self._locks(send) if force or name.endswith(f"-{self.run}")]
            holders = {name: _holder(name) for name in names}
            return [name for name, run in holders.items() if force or run == self.run]

        self.clear_markers(send, listed)

    def clear_markers(self, send: Send, listed: Callable[[], list[str]]) -> None:
        """Until several looks running find none, as a garbled listing looks like an empty one."""
        removals = 0
        while names := next(filter(None, (listed() for _ in range(LOOKS))), None):
            if (removals := removals + 1) > LOOKS:
                raise Rejected(f"{names[0]} could not be removed")
            for name in names:
                self.remove_marker(send, name)

    def _locks(self, send: Send) -> list[str]:
        return sorted(set(re.findall(ANY_MARKER + _WORD.pattern, self.list_markers(send))))

    def ask(self, send: Send, line: str | Command, timeout: float | None = None) -> str:
        """The reply to one line. Raises `Rejected` if it holds an error."""
        request = Cli(line, timeout) if isinstance(line, str) else line
        (reply,) = send([request])
        text = reply.out + reply.err
        if denial := complaint_in(text, self.denials):
            raise Rejected(f"the account is read-only, or lacks the privilege: {denial}")
        complaint = complaint_in(text, self.errors)
        if complaint or not reply.ok:
            raise Rejected(f"`{str(request).strip()}` was refused: {complaint or text.strip()}")
        return text

    def ask_each(self, send: Send, lines: Iterable[str | Command]) -> None:
        """Lines of configuration, which a switch takes in silence.

        Anything else may be a notice, or a refusal in words that we do not know. So that line is
        typed again: were it lost, the next ones could land on another interface.
        """
        for line in lines:
            said, verb = self.ask(send, line).strip(), str(line).strip().partition(" ")[0]
            if said and verb == "exit":
                raise Rejected(f"`exit` was answered with {said[-200:]!a}")
            if said and verb != "configure":
                with suppress(Rejected):
                    self.ask(send, line)

    @contextmanager
    def on_refusal(self, send: Send, *lines: str) -> Iterator[None]:
        """Types `lines` if the body is rejected. A lost login is left to `abort`."""
        try:
            yield
        except Rejected:
            for line in lines:
                with suppress(Rejected):
                    self.ask(send, line)
            raise
