"""A configuration session of our own for each step, committed under the switch's timer."""

import re
from collections.abc import Sequence

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.drivers.switch._cli import CliTransaction, dig
from fabricctl.drivers.switch._secrets import without_keys
from fabricctl.drivers.switch._shell import json_in
from fabricctl.drivers.switch.eos.config import Config
from fabricctl.drivers.switch.eos.profiles import lean
from fabricctl.drivers.switch.eos.syntax import DENIALS, DYNAMIC, ERRORS, MMU, WATCHDOG, slot
from fabricctl.model.requests import Command, Reply, Send

_OURS = "fabricctl-"
_OPEN, _TIMED = "pending", "pendingCommitTimer"
_SLOW_S = 120
# Only a running timer tells a change that stands from one that was undone, so there always is one.
_USUAL_TIMER_S = 300
_TELLING = re.compile(r"[-+@]| +(?:interface|qos profile|(?:uc-|mc-)?tx-queue) \S+$")

# Arista's rule for `no` gives these, and no example of them was found. `no qos profile` is not
# among them: a profile that no port names is harmless, and some are kept on purpose.
_BY_GENERAL_RULE = re.compile(
    rf"no ((?:service-profile|{WATCHDOG} (?:default|action)|{MMU}|ingress headroom|{DYNAMIC}).*)"
)


class EosTransaction(CliTransaction):
    errors = ERRORS
    denials = DENIALS

    def __init__(self, run: str, config: Config | None = None) -> None:
        super().__init__(run)
        self._config = config
        self._prefix = f"{_OURS}{run}-"

    def list_markers(self, send: Send) -> str:
        return self.ask(send, "dir flash:")

    def add_marker(self, send: Send, name: str) -> None:
        self.ask(send, f"show clock > flash:{name}")

    def remove_marker(self, send: Send, name: str) -> None:
        self.ask(send, f"delete flash:{name}")

    def lock(self, send: Send) -> None:
        super().lock(send)
        sessions = self._sessions(send)
        self._require_no_timer({k: v for k, v in sessions.items() if not self._is_ours(k)})

    def unlock(self, send: Send, *, force: bool = False) -> None:
        # A session outlives the login that was lost while it was being filled.
        def left() -> list[str]:
            names = (name for name, state in self._sessions(send).items() if state == _OPEN)
            return [n for n in names if self._is_ours(n) or (force and n.startswith(_OURS))]

        if names := left():
            for name in names:
                self._drop(send, name)
            if names := left():
                raise Rejected(f"its configuration session {names[0]} could not be aborted")
        super().unlock(send, force=force)

    def write(
        self, send: Send, commands: Sequence[Command], undo: Sequence[Command], timer_s: int | None
    ) -> str:
        sessions = self._sessions(send)
        self._require_no_timer(sessions)
        ours = {name: state for name, state in sessions.items() if self._is_ours(name)}
        for leftover in (name for name, state in ours.items() if state == _OPEN):
            self._drop(send, leftover)
        # A session that was committed cannot be entered again.
        last = max((int(name.removeprefix(self._prefix)) for name in ours), default=0)
        name = f"{self._prefix}{last + 1}"
        session = f"configure session {name}"
        minutes, seconds = divmod(timer_s or _USUAL_TIMER_S, 60)
        timer = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
        with self.on_refusal(send, "end", f"{session} abort"):
            self._rehearse(send, name, commands, undo)
            self.ask_each(send, [session, *lean(commands, self._config), "end"])
            diff = self.ask(send, f"show session-config named {name} diffs", _SLOW_S)
            self.ask(send, f"{session} commit timer {timer}", _SLOW_S)
            if self._sessions(send).get(name) != _TIMED:
                raise Rejected("the switch did not start the commit timer")
        return _without_surroundings(diff)

    def confirm(self, send: Send) -> None:
        sessions = self._sessions(send)
        name = next((k for k in sessions if self._is_ours(k) and sessions[k] == _TIMED), None)
        if name is None:
            raise Rejected("the commit timer ran out, and the switch has undone the change")
        self.ask(send, f"configure session {name} commit", _SLOW_S)
        if self._sessions(send).get(name) != "completed":
            # Had the timer just run out, that line would have begun a new session.
            self.abort(send)
            raise Rejected("the switch did not confirm the change")

    def abort(self, send: Send) -> None:
        for name, state in self._sessions(send).items():
            if self._is_ours(name) and state in (_OPEN, _TIMED):
                self._drop(send, name)

    def save(self, send: Send) -> None:
        self._require_no_timer(self._sessions(send))
        reply = self.ask(send, "write memory", _SLOW_S)
        if "Copy completed" not in reply:
            raise Rejected(f"the configuration was not saved: {reply.strip()[-200:]!a}")

    def _rehearse(
        self, send: Send, name: str, commands: Sequence[Command], undo: Sequence[Command]
    ) -> None:
        """Nothing is committed whose undo this switch would refuse, or take without effect."""
        session = f"configure session {name}"
        self.ask_each(send, [session, *lean([*commands, *undo], self._config), "end"])
        diff = self.ask(send, f"show session-config named {name} diffs", _SLOW_S)
        left = [" ".join(row[1:].split()) for row in diff.splitlines() if row.startswith("+")]
        for line in (str(each).strip() for each in undo):
            found = _BY_GENERAL_RULE.fullmatch(line)
            if found and any(found[1] in (row, slot(row)) for row in left):
                raise Rejected(f"the change could not be undone: `{line}` has no effect here")
        self._drop(send, name)

    def _is_ours(self, name: str) -> bool:
        return name.startswith(self._prefix) and name.removeprefix(self._prefix).isdecimal()

    def _drop(self, send: Send, name: str) -> None:
        self.ask(send, f"configure session {name} abort", _SLOW_S)

    def _sessions(self, send: Send) -> dict[str, object]:
        """The state of each configuration session."""
        try:
            reply = self.ask(send, "show configuration sessions detail | json")
            sessions = dig(json_in(reply), "sessions")
        except Unreadable:
            sessions = None
        if not isinstance(sessions, dict):
            raise Rejected("its list of configuration sessions cannot be read")
        return {name: dig(each, "state") for name, each in sessions.items()}

    @staticmethod
    def _require_no_timer(sessions: dict[str, object]) -> None:
        for name, state in sessions.items():
            if state == _TIMED:
                raise Rejected(f"session {name!r} has a change that waits to be confirmed")


def _without_surroundings(diff: str) -> str:
    """A diff also shows the lines around each change, and they can hold passwords and keys."""
    rows = filter(_TELLING.match, diff.splitlines())
    return without_keys(Reply("".join(f"{row}\n" for row in rows))).out
