"""Has a device drop what is not confirmed, and finds out what that has left."""

import contextlib
from functools import partial

from fabricctl.change.fleet import Fleet, Login
from fabricctl.change.guards import surprises
from fabricctl.change.journal import Entry, Journal
from fabricctl.change.plan import Step
from fabricctl.change.undoing import reverse, seemingly_run
from fabricctl.drivers.base import Rejected
from fabricctl.drivers.host import etc
from fabricctl.model.state import DeviceState
from fabricctl.model.words import listing
from fabricctl.transport.base import Unreachable


def abort(fleet: Fleet, step: Step, patience: int = 0) -> DeviceState:
    """A change that has cut us off lets us in again once its timer has undone it."""
    for waited in fleet.waiting(patience):
        try:
            # Aborting is safe to repeat, and one garbled reply must not leave a step open.
            with contextlib.suppress(Rejected):
                return _abort_once(fleet, step)
            return _abort_once(fleet, step)
        except Unreachable:
            activity = f"Waiting for {step.device} to undo its change"
            fleet.progress(activity, waited, patience)
            if waited >= patience:
                raise
    raise AssertionError("the last wait either returns or raises")


def close_undo_of(fleet: Fleet, journal: Journal, entry: Entry) -> bool:
    """Settle an undo of this open step that was cut short. Gives whether it took effect.

    It is kept or dropped, and never reversed, which would send a failed step once more.
    """
    undo = next((e for e in journal.unsettled() if e.undoes == entry.number), None)
    if undo is None:
        return False
    state = abort(fleet, undo.step)
    if unknown := reverse(undo.step, state).unknown:
        raise Rejected(listing(unknown, 3))
    if surprises(state, undo.step.net, written=True):
        journal.void(undo)
        return False
    if undo.clean:
        with fleet.login(undo.step.device) as login:
            login.transaction.save(login.send)
    journal.done(undo)
    return True


def _abort_once(fleet: Fleet, step: Step) -> DeviceState:
    with fleet.login(step.device) as login:
        login.has_written = True
        state = login.read_steady(partial(_abort_on, login, step))
        # A reboot ends the timer, and may have come between a folder and its files.
        etc.sweep(login.send, seemingly_run(step, state))
        return state


def _abort_on(login: Login, step: Step) -> None:
    try:
        login.transaction.abort(login.send)
    except Rejected:
        # An undo can fail for the very reason that there is nothing to undo.
        if surprises(login.read(), step.net, written=False):
            raise
