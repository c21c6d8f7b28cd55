"""A device that waits keeps its login and gives up its fork, as far as open files allow."""

import resource
import threading
from itertools import accumulate
from unittest.mock import Mock

import pytest

from fabricctl.change.fleet import Fleet
from fabricctl.inventory import from_hosts
from fabricctl.model.state import Purpose
from fabricctl.snapshot import collect, reading
from fabricctl.transport.base import Unreachable
from fabricctl.transport.open_files import files_for


@pytest.mark.parametrize(("room", "together"), [(100, 8), (4, 4), (0, 2)])
def test_waiting_devices_make_way_for_others(monkeypatch, room, together):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (files_for(room), files_for(room)))
    all_waiting, events = threading.Barrier(together, timeout=120), []

    class Login:
        simulated = False

        def connect(self, device, access):
            events.append((1, 1))
            return self

        def sleep(self, seconds):
            all_waiting.wait()

        def close(self):
            events.append((-1, 0))

    class Visit:
        def __init__(self, *args):
            pass

        def read(self, *args):
            return None

        def wait_s(self, interval_s):
            events.append((0, -1))
            return interval_s

        def count_again(self, state):
            raise Unreachable("done")

    monkeypatch.setattr(reading, "Visit", Visit)
    snapshot = collect(from_hosts("node[1-16]"), Login(), Purpose.SURVEY, forks=2, overlap=True)
    logins, working = (max(accumulate(column)) for column in zip(*events, strict=True))
    assert (len(snapshot.unreachable), logins) == (16, together)
    assert working <= 2


@pytest.mark.parametrize(("room", "kept"), [(100, 6), (5, 3), (0, 2)])
def test_a_change_keeps_logins_until_they_have_written(monkeypatch, room, kept):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (files_for(room), files_for(room)))
    inventory, transport = from_hosts("node[1-16]"), Mock(simulated=False)
    fleet = Fleet(inventory, transport, "run", forks=2)

    def new_logins(*, writing):
        transport.connect.reset_mock()
        for name in inventory.hosts:
            with fleet.login(name) as login:
                login.has_written = writing
        return transport.connect.call_count

    assert [new_logins(writing=each) for each in (False, True, False)] == [16, 16 - kept, 16]
