"""Each fault of a GPU's path or a job's side, through the command line."""

import pytest

from tests.support import ROOT, fabricctl
from tests.systems.site import applied_site, fresh

ON_A_NIC = ("pcie-degraded", "pcie-bottleneck", "qp-exhaustion", "rdma-device-missing")
ON_A_HOST = (
    *("acs-enabled", "iommu-translating", "gpu-nic-affinity", "gpudirect-off", "gdrcopy-missing"),
    *("mig-enabled", "memlock-low", "shm-too-small", "version-mismatch", "traffic-class-mismatch"),
    *("gid-wrong", "hca-selection", "socket-fallback", "socket-ifname", "cross-rail-unreachable"),
)


@pytest.fixture(scope="module")
def configured(tmp_path_factory):
    return applied_site(tmp_path_factory, (ROOT / "examples/back-to-back.yml").read_text())


@pytest.fixture
def site(configured):
    return fresh(configured)


def test_a_pair_at_its_profile_has_no_problem(site):
    assert site.problems() == []


@pytest.mark.parametrize("kind", [*ON_A_NIC, "gid-inconsistent", *ON_A_HOST])
def test_each_alone_is_found_and_nothing_else(site, kind):
    component = "node2" if kind in ON_A_HOST else "node2:port1"
    site.sim("break", component, "--kind", kind)
    findings = [f for f in site.run("audit").json["findings"] if f["severity"] != "info"]
    assert [(f["kind"], f["component"]) for f in findings] == [(kind, component)]
    assert findings[0]["fix"]


def test_three_at_once_are_found_in_a_snapshot_and_told_by_diff(site, tmp_path):
    before, after = tmp_path / "before", tmp_path / "after"
    site.run("snapshot", "-o", before)
    faults = {"pcie-degraded": "node1:port0", "acs-enabled": "node1", "gid-wrong": "node2"}
    for kind, component in faults.items():
        site.sim("break", component, "--kind", kind)
    site.run("snapshot", "-o", after)
    findings = fabricctl("audit", "--from", after, "--json").json["findings"]
    assert {f["kind"]: f["component"] for f in findings if f["severity"] != "info"} == faults
    told = fabricctl("diff", before, after).out
    assert "32 GT/s x8" in told and "NCCL_IB_GID_INDEX" in told


def test_local_with_no_inventory_reads_this_machine_and_keeps_no_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FABRICCTL_INVENTORY", raising=False)
    (tmp_path / "job.conf").write_text("NCCL_TOKEN=hunter2\nNCCL_IB_HCA==mlx5_7\n")
    given = {"NCCL_IB_TC": "162", "NCCL_CONF_FILE": str(tmp_path / "job.conf")}
    hidden = {"SLURM_JOB_ID": "hunter2", "MY_NCCL_IB_TC": "hunter2", "KEY": "a\nNCCL_NET=hunter2"}
    for name, value in (given | hidden).items():
        monkeypatch.setenv(name, value)
    result = fabricctl("snapshot", "--transport", "local", "--scope", "tenant", "-o", "saved")
    assert result.code == 0, result.out + result.err
    saved = (tmp_path / "saved").read_text()
    assert "NCCL_IB_TC=162" in saved and "NCCL_IB_HCA==mlx5_7" in saved and "hunter2" not in saved
    assert fabricctl("audit", "--from", "saved", "--json").json["coverage"]["devices"]
