"""The real kubectl and API server, with a stand-in for the kubelet."""

import json
import signal
from contextlib import closing

import pytest

from fabricctl.model.inventory import Host
from fabricctl.model.requests import Access, Run
from fabricctl.transport.base import Unreachable
from fabricctl.transport.factory import open_transport
from tests.services.controller import holding_sessions, is_running
from tests.services.kubelet import running_kubelet
from tests.support import fabricctl, until

pytestmark = pytest.mark.lab
RDMA = {"rdma/rdma_shared_device_a": "1"}


@pytest.fixture
def kubelet(kubernetes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with running_kubelet(kubernetes) as running:
        kubernetes.add_nodes("gpu01", "gpu02", "gpu03", status=running.node_status)
        yield running


@pytest.fixture
def add_pod(kubernetes):
    def add(name, node, *, app="train", limits=RDMA, namespace="default", phase="Running"):
        main = {"name": "main", "image": "none", "resources": {"limits": limits}}
        spec = {"nodeName": node, "containers": [{"name": "proxy", "image": "none"}, main]}
        about = {"name": name, "namespace": namespace, "labels": {"app": app}}
        kubernetes.create({"apiVersion": "v1", "kind": "Pod", "metadata": about, "spec": spec})
        status = ("--subresource=status", "-p", json.dumps({"status": {"phase": phase}}))
        kubernetes.kubectl("patch", "pod", "-n", namespace, name, *status)

    return add


@pytest.fixture
def let_tenant_read(kubernetes):
    def can_read():
        return kubernetes.allows("tenant", "list", "pods")

    def grant():
        kubernetes.kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods")
        kubernetes.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=tenant")
        until(can_read, "the role holds")

    yield grant
    kubernetes.kubectl("delete", "rolebinding,role", "reader", "--ignore-not-found")
    until(lambda: not can_read(), "the role is gone")


def run_on(name, *requests):
    with closing(open_transport("kubectl", timeout=120)) as transport:
        return transport.connect(Host(name=name), Access("agent")).batch(requests)


def test_a_selector_gives_the_hosts_under_their_nodes_names(kubelet, add_pod):
    add_pod("w-0", "gpu01", namespace="kube-public")
    add_pod("w-1", "gpu02", namespace="kube-public", phase="Pending")
    add_pod("w-old", "gpu01", namespace="kube-public", phase="Succeeded")
    add_pod("web", "gpu03", namespace="kube-public", app="web")
    chosen = ("--namespace", "kube-public", "--selector", "app=train")
    report = fabricctl("audit", "--transport", "kubectl", *chosen, "--json").json
    assert [where for where, _ in kubelet.started] == ["kube-public/w-0/main"]
    assert "gpu01" in {finding["component"] for finding in report["findings"]}
    reasons = {each["component"]: each["reason"] for each in report["unchecked"]}
    assert "the pod w-1 is Pending" in reasons["gpu02"] and "gpu03" not in reasons


def test_a_host_is_a_pod_or_the_one_pod_with_rdma_on_a_node(kubelet, add_pod):
    add_pod("logs", "gpu01", limits={})
    add_pod("w-0", "gpu01")
    text = "é\0\r\n" * 50_000
    (echoed,) = run_on("gpu01.example.com", Run(("cat",), stdin=text))
    assert echoed.out == text
    run_on("logs")
    assert [where for where, _ in kubelet.started] == ["default/w-0/main", "default/logs/proxy"]
    add_pod("w-1", "gpu01")
    with pytest.raises(Unreachable, match=r"w-0 and w-1 are all on it: .* --selector"):
        run_on("gpu01")
    with pytest.raises(Unreachable, match="no pod has this name or is on this node"):
        run_on("gpu02")


def test_an_image_without_python_and_a_missing_right_give_their_fix(
    kubernetes, kubelet, add_pod, let_tenant_read, tmp_path, monkeypatch
):
    add_pod("w-0", "gpu01")
    kubelet.path = str(tmp_path)
    with pytest.raises(Unreachable, match="python3 was not found"):
        run_on("w-0")
    config = json.loads((kubernetes.folder / "kubeconfig").read_text())
    config["users"][0]["user"]["as"] = "tenant"
    (tmp_path / "tenant").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "tenant"))
    refused = fabricctl("audit", "--transport", "kubectl", "--selector", "app=train")
    assert refused.code == 2 and "ask for the verbs list and get on pods" in refused.err
    let_tenant_read()
    with pytest.raises(Unreachable, match=r"forbidden.*create and get on pods/exec"):
        run_on("w-0")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_no_agent_outlives_its_controller(kubelet, add_pod, stop):
    add_pod("w-0", "gpu01")
    with holding_sessions("kubectl", "gpu01") as (controller, agents):
        controller.send_signal(stop)
        until(lambda: not any(map(is_running, agents)), "the agent ends")
