"""The rules for PCIe, ACS, the IOMMU and GPUDirect, and when each is no fault."""

import pytest

from fabricctl.drivers.host.pcie import BUS, NVIDIA_VERSION
from fabricctl.model.requests import Reply
from tests.audit.hosts import Hosts

# The first rail's functions.
NIC, ITS_PORT, GPU, UPLINK = (
    f"{BUS}/0000:{each}.0" for each in ("17:00", "42:00", "43:00", "41:00")
)
SMI = "pci.bus_id, mig.mode.current, name\n00000000:43:00.0, {}\n"


def test_200g_in_a_gen3_slot_tops_out_near_126():
    finding = (
        Hosts(count=2, gbps=200).broken("pcie-bottleneck", "gpu1:rail0").only("pcie-bottleneck")
    )
    assert "8 GT/s x16 tops out near 126 Gb/s" in finding.summary and "200" in finding.summary
    assert (finding.component, finding.severity) == ("gpu1:rail0", "error")


def slow_slot(hosts):
    hosts.files = {
        f"{ITS_PORT}/max_link_speed": "8 GT/s\n",
        f"{NIC}/current_link_speed": "8 GT/s\n",
    }
    return hosts


def test_a_slower_slot_that_covers_the_port_is_no_fault():
    hosts = slow_slot(Hosts(count=2, gbps=100))
    assert hosts.found("pcie-bottleneck") == hosts.found("pcie-degraded") == []


def test_two_ports_of_one_card_add_up():
    bond = {name: {"bond": "bond0"} for name in "ab"}
    finding = slow_slot(Hosts(bond, count=2, gbps=100)).only("pcie-bottleneck")
    assert (finding.severity, finding.component, finding.also) == ("warning", "gpu1:a", ("gpu1:b",))


def test_two_slots_share_one_cable():
    hosts = Hosts({"a": {}, "b": {"shares": "a"}})
    hosts.files = {f"{NIC}/{which}_link_width": "8\n" for which in ("max", "current")}
    assert hosts.found("pcie-bottleneck") == []


def test_a_switchs_uplink_is_not_on_the_way_to_its_own_gpu():
    hosts = Hosts()
    hosts.files = {f"{UPLINK}/{which}_link_width": "4\n" for which in ("max", "current")}
    assert hosts.found("pcie-bottleneck") == []
    hosts.files[f"{GPU}/uevent"] = "DRIVER=vfio-pci\nPCI_CLASS=30200\nPCI_ID=10DE:2330\n"
    assert "0000:41:00.0 to 0000:40:01.0" in hosts.only("pcie-bottleneck").evidence[0]


def test_a_gpu_may_idle_at_a_lower_speed_and_never_at_a_lower_width():
    hosts = Hosts()
    assert hosts.found("pcie-degraded") == []
    hosts.files = {f"{GPU}/current_link_width": "8\n"}
    finding = hosts.only("pcie-degraded")
    assert finding.component == "gpu1" and finding.fix.endswith("0000:43:00.0")


def test_a_degraded_uplink_is_one_finding_for_its_nic_and_gpu():
    hosts = Hosts()
    hosts.files = {f"{UPLINK}/current_link_width": "8\n"}
    assert hosts.only("pcie-degraded").component == "gpu1:rail0"


def test_a_virtual_function_is_judged_by_its_card():
    hosts = Hosts({"a": {"netdev": "eth1v0"}})
    assert hosts.found("pcie-degraded") == hosts.unchecked("its PCIe") == []
    assert hosts.broken("pcie-degraded", "gpu1:a").only("pcie-degraded").component == "gpu1:a"


def test_a_link_that_was_not_read_is_unchecked():
    hosts = Hosts()
    hosts.files = {f"{NIC}/current_link_speed": "Unknown\n"}
    assert hosts.unchecked("its PCIe") == ["its PCIe link could not be read"]


def test_acs_counts_only_between_a_gpu_and_its_nic():
    hosts = Hosts()
    assert hosts.found("acs-enabled") == []
    fix = hosts.broken("acs-enabled").only("acs-enabled").fix
    assert "0000:42:00.0 0000:42:01.0 0000:46:00.0 0000:46:01.0; do sudo setpci" in fix


@pytest.mark.parametrize(
    ("tool", "reason"), [("lspci", "ACS: lspci"), ("nvidia-smi", "MIG: nvidia-smi")]
)
def test_a_missing_tool_is_unchecked(tool, reason):
    hosts = Hosts()
    hosts.first.uninstall(tool)
    assert hosts.unchecked(reason) == [f"{reason} is not installed"]


def test_a_tenant_is_told_that_acs_was_not_read():
    report = Hosts().broken("acs-enabled").audit(root=False)
    assert [f.severity for f in report.findings if "ACS" in f.summary] == ["info"]


@pytest.mark.parametrize("kind", ["acs-enabled", "iommu-translating", "gpu-nic-affinity"])
def test_guests_and_grace_systems_are_exempt(kind):
    hosts = Hosts().broken(kind)
    assert hosts.only(kind).component == "gpu1"
    hosts.replies = {"grep -m1": "hypervisor\n"}
    assert hosts.found(kind) == []
    hosts.replies = {}
    ports = (f"{BUS}/0000:{bus}:01.0/uevent" for bus in ("40", "43"))
    hosts.files = dict.fromkeys(ports, "PCI_CLASS=60400\nPCI_ID=10DE:22B2\n")
    assert hosts.found(kind) == []


def test_an_old_kernel_hides_the_iommus_mode():
    hosts = Hosts({"a": {}})
    hosts.files = {f"{each}/iommu_group/type": None for each in (NIC, GPU)}
    assert hosts.unchecked("its IOMMU") == []
    assert len(hosts.broken("iommu-translating").unchecked("its IOMMU")) == 1


def test_a_card_that_lost_its_rdma_device_does_not_make_its_gpu_far():
    hosts = Hosts({f"rail{n}": {"rdma": f"mlx5_{n}"} for n in range(2)}, kind="infiniband")
    assert hosts.broken("rdma-device-missing", "gpu1:rail1").found("gpu-nic-affinity") == []


def test_a_far_gpu_is_no_fault_behind_nvswitch_unless_pxn_is_off():
    hosts = Hosts().broken("gpu-nic-affinity")
    assert hosts.only("gpu-nic-affinity").evidence[0].endswith("at distance SYS")
    hosts.files = {f"{BUS}/0000:42:01.0/uevent": "PCI_CLASS=68000\nPCI_ID=10DE:22A3\n"}
    assert hosts.found("gpu-nic-affinity") == []
    assert hosts.setting(NCCL_PXN_DISABLE="1").only("gpu-nic-affinity")


@pytest.mark.parametrize(
    ("files", "smi"),
    [
        ({"/sys/module/nvidia_peermem/version": "570.86.15\n"}, "Disabled, NVIDIA H100"),
        ({}, "[N/A], NVIDIA GeForce RTX 4090"),
    ],
)
def test_the_proprietary_driver_is_no_fault_with_peer_memory_or_geforce(files, smi):
    hosts = Hosts().broken("gpudirect-off")
    hosts.files, hosts.replies = files, {"nvidia-smi": SMI.format(smi)}
    assert hosts.found("gpudirect-off") == []


def test_dma_buf_needs_a_recent_kernel_and_nccls_consent():
    hosts = Hosts()
    hosts.files = {"/proc/sys/kernel/osrelease": "5.4.0-150-generic\n"}
    assert "Linux 5.4.0" in hosts.only("gpudirect-off").evidence[1]
    hosts.files = {NVIDIA_VERSION: None}
    assert len(hosts.unchecked("dma-buf")) == 1
    for name, fix in (("DMABUF_ENABLE", "export"), ("NET_GDR_LEVEL", "unset")):
        finding = Hosts().setting(**{f"NCCL_{name}": "0"}).only("gpudirect-off")
        assert finding.fix.startswith(f"{fix} NCCL_{name}")


def test_amd_gpus_are_judged_without_nvidias_tools():
    hosts = Hosts({"a": {}}).broken("acs-enabled")
    hosts.files = {
        f"{GPU}/uevent": "DRIVER=amdgpu\nPCI_CLASS=120000\nPCI_ID=1002:74A1\n",
        NVIDIA_VERSION: None,
    }
    hosts.replies = {"nvidia-smi": Reply(status=127)}
    assert hosts.only("acs-enabled") and hosts.found("gpudirect-off") == []
    assert hosts.unchecked(("MIG", "dma-buf")) == []


def test_a_host_with_no_gpu_has_only_its_nics_links_checked():
    hosts = Hosts({"a": {}}).broken("pcie-degraded", "gpu1:a")
    for kind in ("acs-enabled", "iommu-translating", "gpudirect-off", "shm-too-small"):
        hosts.broken(kind)
    hosts.files = {f"{GPU}/uevent": "DRIVER=nvme\nPCI_CLASS=10802\nPCI_ID=1344:51C3\n"}
    assert [f.kind for f in hosts.audit().findings if f.severity != "info"] == ["pcie-degraded"]


@pytest.mark.parametrize(
    ("variables", "is_fault"),
    [
        ({}, False),
        ({"NVSHMEM_IB_GID_INDEX": "3"}, True),
        ({"NVSHMEM_IB_GID_INDEX": "3", "NVSHMEM_IB_ENABLE_IBGDA": "true"}, False),
    ],
)
def test_gdrcopy_is_only_missed_where_it_is_needed(variables, is_fault):
    hosts = Hosts().setting(**variables)
    hosts.first.uninstall("/dev/gdrdrv")
    assert bool(hosts.found("gdrcopy-missing")) == is_fault
