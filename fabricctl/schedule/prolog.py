"""The script that Slurm runs, and how a node drains itself without emptying the cluster."""

import re
import shlex
import time
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files

from fabricctl.transport.base import Unreachable
from fabricctl.transport.launched import ask
from fabricctl.transport.srun import as_reason, query

# Starts the reason of each node that drained itself.
REASON = "health-check (fabricctl):"
# A claim that a killed check left behind stops counting. Clocks may differ by as much.
CLAIM_S = 600
_CLAIM = re.compile(r" ?\[fabricctl-claim ([0-9]{1,12})\]")
_TIMEOUT_S = 5


def script(command: Sequence[str]) -> str:
    template = files(__package__).joinpath("prolog.sh").read_text(encoding="utf-8")
    return template.replace("@COMMAND@", shlex.join(command))


class NotDrained(Exception):
    """The message says why."""


def drain(node: str, why: str, budget: int | None) -> None:
    """Drains `node`, unless more than `budget` nodes would then be out by their own hand.

    All nodes of a job run their prologs at once, so counting first would let each of them through.
    A node writes a claim into its Comment, and only then counts: the nth to write sees n or more.
    """
    try:
        _drain(node, why, budget)
    except Unreachable as error:
        raise NotDrained(f"Slurm could not be asked: {error}") from None


def _drain(node: str, why: str, budget: int | None) -> None:
    before = _column("Comment", node).get(node)
    if before is None:
        raise NotDrained(f"Slurm has no node {node}")
    comment = _CLAIM.sub("", "" if before == "(null)" else before)
    try:
        _update(node, "Comment=" + f"{comment} [fabricctl-claim {int(time.time())}]".lstrip())
        # In this order, as a node gives up its claim only after it has its reason.
        comments, reasons = _column("Comment"), _column("Reason")
        if reasons.get(node, "none") != "none":
            raise NotDrained(f"{node} is out of service already: {reasons[node]}")
        out = {node} | {name for name, text in comments.items() if _is_claim(text)}
        out |= {name for name, text in reasons.items() if text.startswith(REASON)}
        most = max(1, len(reasons) // 50) if budget is None else budget
        if len(out) > most:
            raise NotDrained(
                f"{len(out):,} nodes have failed this check, and the budget is {most:,}. "
                "The cause may be one that they share"
            )
        _update(node, "State=DRAIN", f"Reason={REASON} {as_reason(why, 300)}")
    finally:
        with suppress(Unreachable):
            _update(node, f"Comment={comment}")


def _is_claim(comment: str) -> bool:
    return any(time.time() - int(at) < CLAIM_S for at in _CLAIM.findall(comment))


def _column(field: str, node: str = "") -> dict[str, str]:
    argv = ["sinfo", "--all", "--noheader", "--Node", f"--Format=NodeList:|,{field}:"]
    rows = query([*argv, f"--nodes={node}"] if node else argv, _TIMEOUT_S, 2)
    return {name: text.rstrip() for name, text in rows}


def _update(node: str, *settings: str) -> None:
    ask(("scontrol", "update", f"NodeName={node}", *settings), _TIMEOUT_S)
