"""Reaching hosts through pods that already run on them. Nothing is created in the cluster."""

import json
import re
import threading
import time
from collections import defaultdict
from typing import Any, NamedTuple

from fabricctl.model.errors import FabricctlError
from fabricctl.model.inventory import Device
from fabricctl.model.words import listing
from fabricctl.transport.base import Unreachable
from fabricctl.transport.launched import LaunchedLink, ask, known_as, require_host, require_programs
from fabricctl.transport.link import Link

# One listing serves a fan-out, and a watcher still finds a pod that was replaced.
FRESH_S = 10.0
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
# Each site names its RDMA resources. These words are in the device plugins' examples.
_RDMA = re.compile(r"rdma|roce|hca|mlnx|sriov|hostdev|infiniband|/efa$", re.IGNORECASE)
# Wider than Kubernetes's own rule. Three of a pod's names become arguments.
_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_CHATTER = r"^command terminated with exit code"
_ADVICE = {
    'pods/exec"': "ask for the verbs create and get on pods/exec",
    "cannot list": "ask for the verbs list and get on pods, or choose another --namespace",
    "/bin/sh": "the container needs /bin/sh and Python 3.8 or later",
    "dialing backend|upgrade": "the node's kubelet does not serve it: see `kubectl describe pod`",
    "refused|logged in|Unable to connect|no configuration": "check `kubectl get pods`, and "
    "KUBECONFIG",
}


def _advised(reason: str) -> str:
    fixes = (fix for sign, fix in _ADVICE.items() if re.search(sign, reason))
    return "; ".join(filter(None, (reason, next(fixes, ""))))


class Pod(NamedTuple):
    name: str
    namespace: str
    node: str
    container: str
    has_rdma: bool
    # Why no command can run in it, or "".
    obstacle: str


def _pod(item: Any) -> Pod:
    about, spec, status = item["metadata"], item["spec"], item.get("status", {})
    limits = {c["name"]: c.get("resources", {}).get("limits", {}) for c in spec["containers"]}
    with_rdma = [name for name, its in limits.items() if any(map(_RDMA.search, its))]
    with_gpu = [name for name, its in limits.items() if any(r.endswith("/gpu") for r in its)]
    marked = about.get("annotations", {}).get(_DEFAULT_CONTAINER)
    likeliest = with_rdma or with_gpu or list(limits)
    container = marked if marked in likeliest else likeliest[0]
    obstacle = "" if status.get("phase") == "Running" else status.get("phase", "Pending")
    for each in status.get("containerStatuses", ()):
        if each["name"] == container and (waiting := each["state"].get("waiting")):
            obstacle = waiting.get("reason", "waiting")
    if "deletionTimestamp" in about:
        obstacle = "Terminating"
    node = spec.get("nodeName", "")
    names = about["name"], about["namespace"], node, container
    if not all(_NAME.fullmatch(name) for name in names if name != ""):
        raise ValueError("not a name")
    return Pod(*names, bool(with_rdma), str(obstacle))


class KubectlDialer:
    def __init__(self, timeout: float, namespace: str | None, selector: str | None) -> None:
        require_programs("kubectl", ("kubectl",), "Install it, or reach the hosts over SSH.")
        self._timeout = timeout
        chosen = {"--namespace": namespace, "--selector": selector}
        self._filter = [f"{flag}={value}" for flag, value in chosen.items() if value]
        self._listing = " ".join(("kubectl get pods -o wide", *self._filter))
        self._lock = threading.Lock()
        self._listed_at = -FRESH_S
        self._failure = ""
        self._by_name: dict[str, Pod] = {}
        self._by_node: dict[str, list[Pod]] = {}

    def hosts(self) -> list[str]:
        """One for each pod that is not over. It goes by its node's name, if it is alone there."""
        try:
            self._refresh()
        except Unreachable as error:
            raise FabricctlError(f"The pods cannot be listed: {error}") from None
        over = ("Succeeded", "Failed", "Terminating")
        names = []
        for node, pods in self._by_node.items():
            live = [pod.name for pod in pods if pod.obstacle not in over]
            names += [node] if node and len(live) == 1 and node not in self._by_name else live
        if not names:
            raise FabricctlError("No pod matches --selector.", f"See: {self._listing}")
        return names

    def dial(self, device: Device) -> Link:
        require_host("kubectl", device)
        self._refresh()
        pod = self._by_name.get(device.name) or self._on_node(device.name)
        if pod.obstacle:
            raise Unreachable(f"the pod {pod.name} is {pod.obstacle}: see `kubectl describe pod`")
        where = (f"--namespace={pod.namespace}", f"--container={pod.container}", pod.name)
        prefix = ("kubectl", "exec", "--stdin", *where, "--", "/bin/sh", "-c")
        return LaunchedLink("kubectl exec", prefix, _CHATTER, _advised)

    def close(self) -> None:
        pass

    def _on_node(self, name: str) -> Pod:
        by_node = self._by_node
        if (node := known_as(name, by_node)) is None:
            raise Unreachable(f"no pod has this name or is on this node: see `{self._listing}`")
        pods = [pod for pod in by_node[node] if not pod.obstacle]
        pods = [pod for pod in pods if pod.has_rdma] or pods or by_node[node][:1]
        if len(pods) > 1:
            names = listing([pod.name for pod in pods], 4)
            raise Unreachable(f"the pods {names} are all on it: choose one with --selector")
        return pods[0]

    def _refresh(self) -> None:
        with self._lock:
            if time.monotonic() - self._listed_at >= FRESH_S:
                self._failure = self._list()
                self._listed_at = time.monotonic()
            if self._failure:
                raise Unreachable(self._failure)

    def _list(self) -> str:
        try:
            text = ask(("kubectl", "get", "pods", "--output=json", *self._filter), self._timeout)
            pods = [_pod(item) for item in json.loads(text)["items"]]
        except Unreachable as error:
            return _advised(str(error))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return "kubectl printed no list of pods"
        by_node = defaultdict(list)
        for pod in pods:
            by_node[pod.node].append(pod)
        self._by_name, self._by_node = {pod.name: pod for pod in pods}, dict(by_node)
        return ""
