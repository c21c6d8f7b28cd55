"""A transport that keeps what devices said, and one that says it again."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from fabricctl.drivers.registry import driver_for
from fabricctl.model.inventory import Device
from fabricctl.model.requests import Access, Files, Reply, Request
from fabricctl.transport.base import Session, Transport, Unreachable

NOT_KEPT = "it is not in the snapshot"
Exchange = tuple[Request, Reply]


@dataclass
class Recording:
    simulated: bool
    # By device, in the order in which they were asked.
    exchanges: dict[str, list[Exchange]] = field(default_factory=dict)
    unreachable: dict[str, str] = field(default_factory=dict)


class Recorder:
    """With `redact`, the caller too gets each reply as it is kept, without its secrets."""

    def __init__(self, transport: Transport, *, redact: bool = False) -> None:
        self._transport, self._redact = transport, redact
        self._lock = threading.Lock()
        self.simulated = transport.simulated
        self.recording = Recording(transport.simulated)

    def connect(self, device: Device, access: Access) -> Session:
        session = self._transport.connect(device, access)
        with self._lock:
            kept = self.recording.exchanges.setdefault(device.name, [])
        return _RecordedSession(session, device, kept, self._redact)

    def sleep(self, seconds: float) -> None:
        self._transport.sleep(seconds)

    def close(self) -> None:
        """The transport beneath belongs to the caller."""


class _RecordedSession:
    def __init__(
        self, session: Session, device: Device, kept: list[Exchange], redact: bool
    ) -> None:
        self._session, self._kept, self._redact = session, kept, redact
        self._shareable = driver_for(device).shareable

    def batch(self, requests: Sequence[Request], *, stop_on_error: bool = False) -> list[Reply]:
        replies = self._session.batch(requests, stop_on_error=stop_on_error)
        kept = list(map(self._shareable, requests, replies))
        self._kept += zip(requests, kept, strict=False)
        return kept if self._redact else replies

    def call(self, op: str, args: Mapping[str, Any], timeout: float | None = None) -> Any:
        return self._session.call(op, args, timeout)

    def close(self) -> None:
        self._session.close()


class Player:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.simulated = recording.simulated
        self._places: dict[tuple[int, ...], Mapping[Request, list[int]]] = {}

    def connect(self, device: Device, access: Access) -> Session:
        exchanges = self._recording.exchanges.get(device.name)
        if exchanges is None:
            raise Unreachable(self._recording.unreachable.get(device.name, NOT_KEPT))
        # In a file, alike devices share their requests.
        asked = tuple([id(request) for request, _ in exchanges])
        if asked not in self._places:
            places = defaultdict(list)
            for place, (request, _) in enumerate(exchanges):
                places[request].append(place)
            self._places[asked] = places
        return _PlayedSession(exchanges, self._places[asked])

    def sleep(self, seconds: float) -> None:
        """The time has passed already."""

    def close(self) -> None:
        pass


class _PlayedSession:
    """A request that was asked twice, as counters are, gets its replies in their order."""

    def __init__(self, exchanges: list[Exchange], places: Mapping[Request, list[int]]) -> None:
        self._exchanges, self._places = exchanges, places
        self._times_asked = [0] * len(exchanges)

    def batch(self, requests: Sequence[Request], *, stop_on_error: bool = False) -> list[Reply]:
        return [self._answer(request) for request in requests]

    def call(self, op: str, args: Mapping[str, Any], timeout: float | None = None) -> Any:
        raise Unreachable("a snapshot cannot send traffic")

    def close(self) -> None:
        pass

    def _answer(self, request: Request) -> Reply:
        if places := self._places.get(request):
            times = self._times_asked[places[0]]
            self._times_asked[places[0]] += 1
            return self._exchanges[places[times if times < len(places) else -1]][1]
        if isinstance(request, Files):
            return self._pieced_together(request)
        for kept in self._places:
            # Another release may wait longer for the same command.
            if not isinstance(kept, Files) and replace(kept, timeout=request.timeout) == request:
                return self._answer(kept)
        # Not 1, which some programs give for "none found".
        return Reply(err=NOT_KEPT, status=2)

    def _pieced_together(self, request: Files) -> Reply:
        """Another release may group the same patterns in another way."""
        read = {
            pattern: reply
            for asked, reply in reversed(self._exchanges)
            if isinstance(asked, Files) and asked.links == request.links and reply.ok
            for pattern in asked.patterns
        }
        files: dict[str, str] = {}
        unreadable: dict[str, str] = {}
        for pattern in request.patterns:
            reply = read.get(pattern, Reply(unreadable={pattern: NOT_KEPT}))
            files |= _matching(reply.files, pattern)
            unreadable |= _matching(reply.unreadable, pattern)
        return Reply(files=files, unreadable=unreadable)


def _matching(by_path: Mapping[str, str], pattern: str) -> dict[str, str]:
    depth = pattern.count("/")
    return {
        path: text
        for path, text in by_path.items()
        if path == pattern or (path.count("/") == depth and fnmatchcase(path, pattern))
    }
