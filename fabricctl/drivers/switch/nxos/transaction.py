"""Lines act at once and there is no timer, so a change is bracketed by two checkpoints.

A checkpoint is also the lock: it is outside the configuration, and any login can list it.
"""

import re
from collections.abc import Sequence

from fabricctl.drivers.base import Rejected
from fabricctl.drivers.switch._cli import CliTransaction
from fabricctl.drivers.switch.nxos.config import OURS
from fabricctl.drivers.switch.nxos.syntax import DENIALS, ERRORS
from fabricctl.drivers.switch.nxos.telemetry import checkpoints
from fabricctl.model.requests import Command, Send

SLOW_S = 300
BEFORE, AFTER = f"{OURS}before-", f"{OURS}after-"
# The kinds of line that a change of ours can hold.
_MANAGED = re.compile(
    r"(?:no )?(?:interface (?:Ethernet|port-channel)\S+$|system qos|(?:class|policy)-map |class "
    r"|match |set |police |pause |mtu|bandwidth |priority|random-detect|queue-limit|shape |afd "
    r"|service-policy |flowcontrol |ip load-sharing |exit$)"
)


class NxosTransaction(CliTransaction):
    has_timer = False
    managed = _MANAGED
    errors = ERRORS
    denials = DENIALS

    def list_markers(self, send: Send) -> str:
        return "\n".join(checkpoints(self.ask(send, "show checkpoint summary")))

    def add_marker(self, send: Send, name: str) -> None:
        self.ask(send, f"checkpoint {name}", SLOW_S)

    def remove_marker(self, send: Send, name: str) -> None:
        self.ask(send, f"no checkpoint {name}", SLOW_S)

    def write(
        self, send: Send, commands: Sequence[Command], undo: Sequence[Command], timer_s: int | None
    ) -> str:
        # We hold the lock, so any that are left belong to a run that is over.
        self._forget(send, "")
        self.add_marker(send, BEFORE + self.run)
        if BEFORE + self.run not in self.list_markers(send).split():
            raise Rejected("its checkpoint was not made, so there would be no way back")
        try:
            with self.on_refusal(send, "end"):
                self.ask_each(send, ["configure terminal", *commands, "end"])
            self.add_marker(send, AFTER + self.run)
        except Rejected as refusal:
            try:
                self.abort(send)
            except Rejected as error:
                raise Rejected(f"{refusal}; and it was not undone: {error}") from None
            raise
        return "\n".join(line for line in self._since(send, BEFORE) if self._is_managed(line))

    def confirm(self, send: Send) -> None:
        self._forget(send, self.run)

    def abort(self, send: Send) -> None:
        """A rollback restores the whole switch, so it is never used over someone else's change.

        A finished write that others have built on is left for its own undo commands.
        """
        # Twice, as a checkpoint that a garbled listing hides would be dropped unused.
        names = [name for _ in range(2) for name in self.list_markers(send).split()]
        before = BEFORE + self.run
        finished = AFTER + self.run in names
        changed = self._since(send, BEFORE) if before in names else []
        all_ours = all(map(self._is_managed, changed))
        rollback = f"rollback running-config checkpoint {before}"
        if not all_ours and not finished:
            raise Rejected(
                "someone else has changed the configuration since this run was cut off. "
                f"Review `{_diff(before)}`, then type `{rollback}` or undo the lines by hand, "
                f"and `no checkpoint {before}`"
            )
        if changed and all_ours and not (finished and self._since(send, AFTER)):
            self.ask(send, rollback, SLOW_S)
            if self._since(send, BEFORE):
                raise Rejected(f"`{rollback}` left a difference: see `{_diff(before)}`")
        self._forget(send, self.run)

    def save(self, send: Send) -> None:
        reply = self.ask(send, "copy running-config startup-config", SLOW_S)
        if "Copy complete" not in reply:
            raise Rejected(f"the configuration was not saved: {reply.strip()[-200:]!a}")

    def leftovers(self) -> str:
        return (
            f"{super().leftovers()} The checkpoints {BEFORE}{self.run}, which is the way back, "
            f"and {AFTER}{self.run} may be left. `no checkpoint NAME` removes one by hand."
        )

    def _forget(self, send: Send, run: str) -> None:
        """Removes a run's checkpoints, or every run's. The first goes first: it is the way back."""

        def listed() -> list[str]:
            names = self.list_markers(send).split()
            return [
                name
                for stem in (BEFORE, AFTER)
                for name in names
                if name == stem + run or (not run and name.startswith(stem))
            ]

        self.clear_markers(send, listed)

    def _since(self, send: Send, stem: str) -> list[str]:
        """The switch's own account of what has changed since a checkpoint."""
        asked = _diff(stem + self.run)
        _, found, patch = self.ask(send, asked, SLOW_S).rpartition("Generating Rollback Patch")
        if not found:
            raise Rejected(f"`{asked}` gave no patch")
        rows = map(str.rstrip, patch.replace("Rollback Patch is Empty", "").splitlines())
        return [row for row in rows if row and row.lstrip()[0] not in "!."]

    def _is_managed(self, line: str) -> bool:
        return self.managed.match(line.strip()) is not None


class NxosShutdown(NxosTransaction):
    """Apart from the other changes, so that neither takes the other's lines for its own."""

    managed = re.compile(r"interface Ethernet\S+$|(?:no )?shutdown$|exit$")


def _diff(checkpoint: str) -> str:
    return f"show diff rollback-patch checkpoint {checkpoint} running-config"
