"""Holding a node out of Slurm or Kubernetes, under a mark that tells our hold from anyone's."""

import json
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from fabricctl.drivers.base import Rejected
from fabricctl.model.errors import FabricctlError
from fabricctl.model.requests import Run
from fabricctl.transport.srun import as_reason

KEY = "fabricctl/bad-nic"


@dataclass(frozen=True)
class Node:
    name: str
    # The mark or reason of the hold that is on it, "" for one that has none, or None.
    hold: str | None
    # Someone else has it out of service, in whatever way.
    theirs: str = ""
    document: dict[str, Any] = field(default_factory=dict)


class Scheduler(ABC):
    program: str
    verb: str
    done: str
    # Whether someone else's later hold would show, so that lifting ours cannot lift theirs.
    shows_later_holds = True

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout

    @abstractmethod
    def mark(self, reason: str, token: str) -> str: ...

    @abstractmethod
    def read(self, name: str) -> Node: ...

    @abstractmethod
    def holding(self, node: Node, mark: str) -> Run: ...

    @abstractmethod
    def releasing(self, node: Node) -> Run: ...

    def require_program(self) -> None:
        if shutil.which(self.program) is None:
            raise FabricctlError(
                f"--heal {self.verb} needs {self.program}, which is not on the PATH.",
                f"Run the watcher where {self.program} works, as a user who may change nodes.",
            )

    def run(self, command: Run) -> str:
        try:
            done = subprocess.run(
                command.argv,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=self._timeout,
            )
        except subprocess.TimeoutExpired:
            raise Rejected(f"{self.program} gave no answer in {self._timeout:g} s") from None
        except OSError as error:
            raise Rejected(f"{self.program} cannot be run: {error.strerror}") from None
        if done.returncode:
            raise Rejected(
                f"{self.program}: {' '.join((done.stderr or done.stdout).split())[:300]}"
            )
        return done.stdout


class Drain(Scheduler):
    program, verb, done = "scontrol", "drain", "Drained"

    def mark(self, reason: str, token: str) -> str:
        return f"fabricctl: {as_reason(reason, 120)} ({token})"

    def read(self, name: str) -> Node:
        text = self.run(Run(("scontrol", "--all", "show", "node", name)))
        state = re.search(r"(?m)^ +State=(\S+)", text)
        # Slurm takes some names, such as ALL, for many nodes.
        if re.findall(r"(?m)^NodeName=(\S+)", text) != [name] or name.upper() == "ALL" or not state:
            raise Rejected(f"Slurm has no node {name}")
        said = re.search(r"(?m)^ +Reason=(.*?)(?: \[[^][]*@[^][]*\])?$", text)
        flags = set(re.findall(r"[A-Z_]+", state[1]))
        reason = said[1] if said else ""
        is_drained = any(flag.startswith("DRAIN") for flag in flags)
        # `scontrol reboot ASAP` relies on the drain, and may leave the reason as it is.
        has_plans = any(flag.startswith(("FAIL", "REBOOT")) for flag in flags)
        is_out = reason or is_drained or has_plans or "DOWN" in flags
        theirs = f"it is {state[1]}, for the reason {reason!r}" if is_out else ""
        return Node(name, reason if is_drained and not has_plans else None, theirs)

    def holding(self, node: Node, mark: str) -> Run:
        return Run(("scontrol", "update", f"NodeName={node.name}", "State=DRAIN", f"Reason={mark}"))

    def releasing(self, node: Node) -> Run:
        # RESUME would also clear a DOWN that is not ours.
        return Run(("scontrol", "update", f"NodeName={node.name}", "State=UNDRAIN"))


class _Kubernetes(Scheduler):
    program = "kubectl"

    def mark(self, reason: str, token: str) -> str:
        return token

    def read(self, name: str) -> Node:
        get = ("kubectl", "get", "node", "-o", "json", "--show-managed-fields", "--", name)
        try:
            document = json.loads(self.run(Run(get)))
            cordoned = document["spec"].get("unschedulable")
            node = Node(name, self._hold(document), "it is cordoned" if cordoned else "", document)
            # A node that lacks what a patch needs is refused now, before any intent is journalled.
            self.releasing(node)
            return node
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise Rejected("kubectl did not print a node") from None

    @abstractmethod
    def _hold(self, document: dict[str, Any]) -> str | None: ...

    def _patch(self, node: Node, spec: dict[str, Any], **metadata: object) -> Run:
        """The version makes the server refuse it if the node has changed since it was read."""
        metadata["resourceVersion"] = node.document["metadata"]["resourceVersion"]
        patch = json.dumps({"metadata": metadata, "spec": spec})
        options = ("--type=merge", "--field-manager=fabricctl", "-p", patch)
        return Run(("kubectl", "patch", "node", *options, "--", node.name))


class Cordon(_Kubernetes):
    verb, done = "cordon", "Cordoned"
    # `kubectl cordon` and `kubectl drain` write nothing to a node that is cordoned already.
    shows_later_holds = False

    def _hold(self, document: dict[str, Any]) -> str | None:
        if not document["spec"].get("unschedulable"):
            return None
        managers = {
            each.get("manager")
            for each in document["metadata"].get("managedFields", ())
            if "f:unschedulable" in each.get("fieldsV1", {}).get("f:spec", {})
        }
        mark = str(document["metadata"].get("annotations", {}).get(KEY, ""))
        # An annotation outlives `kubectl uncordon`. The server may track no managers at all.
        return mark if managers <= {"fabricctl"} else ""

    def holding(self, node: Node, mark: str) -> Run:
        return self._patch(node, {"unschedulable": True}, annotations={KEY: mark})

    def releasing(self, node: Node) -> Run:
        return self._patch(node, {"unschedulable": None}, annotations={KEY: None})


class Taint(_Kubernetes):
    """Keeps new pods off as a cordon does, and leaves the cordon itself to others."""

    verb, done = "taint", "Tainted"

    def _hold(self, document: dict[str, Any]) -> str | None:
        taints = document["spec"].get("taints", ())
        return next((str(each.get("value", "")) for each in taints if each["key"] == KEY), None)

    def holding(self, node: Node, mark: str) -> Run:
        ours = {"key": KEY, "value": mark, "effect": "NoSchedule"}
        return self._patch(node, {"taints": [*self._others(node), ours]})

    def releasing(self, node: Node) -> Run:
        return self._patch(node, {"taints": self._others(node)})

    def _others(self, node: Node) -> list[Any]:
        return [each for each in node.document["spec"].get("taints", ()) if each["key"] != KEY]


SCHEDULERS: dict[str, type[Scheduler]] = {"drain": Drain, "cordon": Cordon, "taint": Taint}
