"""Every adapter, workload and mode, through the command line and against the simulator."""

from contextlib import contextmanager

import pytest

from fabricctl.api._connect import load_inventory
from fabricctl.model.options import Options
from fabricctl.sim.store import simulation
from tests.support import ROOT, fabricctl

pytestmark = pytest.mark.usefixtures("no_waiting_for_the_disk")

MLX5 = ("connectx-5", "connectx-6", "connectx-6dx", "connectx-7", "connectx-8", "bluefield-3")
UNKNOWN = "generic"
WRITABLE = (*MLX5, "thor", "thor2", "e810", "pollara", "soft-roce", UNKNOWN)
WORKLOADS = ("training", "inference", "storage", "hpc")
MODES = ("lossless", "lossy", "pfc-only")
# With the inbox drivers: the modes that an adapter cannot have, and the reason given.
REFUSED = {
    "soft-roce": (("lossless", "pfc-only"), "no PFC"),
    "e810": (("lossless", "lossy"), "DCQCN off"),
    "efa": (MODES, "not RoCE"),
}


class Site:
    def __init__(self, path, state_dir, *, probe):
        self.path, self.state_dir, self.probe = path, state_dir, probe

    def run(self, *args):
        return fabricctl(*args, "-i", self.path, "--simulate", "--state-dir", self.state_dir)

    def json(self, *args):
        result = self.run(*args, "--json")
        assert result.code == 0, " ".join((result.err + result.out).split())
        return result.json

    @contextmanager
    def devices(self):
        inventory = load_inventory(Options(inventory=self.path, simulate=True))
        with simulation(inventory, self.state_dir) as transport:
            yield {each.name: transport.fabric.device(each.name) for each in inventory.managed()}

    def on_hosts(self, action):
        with self.devices() as devices:
            hosts = (d for d in devices.values() if d.name in d.fabric.inventory.hosts)
            return [action(host) for host in hosts]

    def configuration(self):
        with self.devices() as devices:
            return {name: device.configuration() for name, device in devices.items()}

    def apply(self):
        return self.json("apply", "--yes", "--allow-disruption", *["--no-probe"] * (not self.probe))

    def assert_clean(self):
        """Gives the audit's findings."""
        assert self.json("plan", "--check")["changes"] == []
        report = self.json("audit")
        assert (report["status"], report["unchecked"]) == ("healthy", [])
        kinds = {each["kind"] for each in report["findings"] if each["severity"] != "info"}
        assert not kinds, report["findings"]
        return report["findings"]

    def assert_round_trip(self):
        """Gives how each host forwarded while the profile was applied."""
        first = self.configuration()
        self.apply()
        self.assert_clean()
        applied = self.on_hosts(lambda host: host.forwarding(next(iter(host.ports))))
        self.json("rollback", "last", "--yes")
        assert self.configuration() == first
        return applied


def site(folder, adapter, workload="training", mode=None, *, vendor=False, overrides=None):
    """One host on one switch, so there is no one to probe."""
    choices = f", mode: {mode}" * bool(mode) + f", settings: {overrides}" * bool(overrides)
    declared = "" if adapter == UNKNOWN else f", adapter: {adapter}"
    path = folder / "inventory.yml"
    path.write_text(f"""
version: 1
fabrics:
  compute: {{kind: roce, profile: {workload}{choices}}}
hosts:
  gpu01:
    nics:
      rail0: {{fabric: compute, netdev: eth1{declared}}}
switches:
  leaf1: {{fabric: compute, os: sonic}}
links:
  - {{a: "gpu01:rail0", b: "leaf1:Ethernet0", gbps: 100, metres: 3}}
""")
    made = Site(path, folder / "state", probe=False)
    if adapter == UNKNOWN and not made.state_dir.exists():
        made.on_hosts(lambda host: host.swap_card("rail0", adapter))
    if vendor:
        made.on_hosts(lambda host: host.use_vendor_stack())
    return made


def assert_forwards_in(mode, port):
    """By the model's own account, which owes nothing to the drivers' parsers."""
    assert (port.mtu, port.tos >> 2) == (9000, 26)
    if port.has_qos:
        assert (port.priorities[26], port.pfc) == (3, set() if mode == "lossy" else {3})


def test_the_matrix_has_every_adapter_and_workload():
    def names(folder):
        return {path.stem for path in (ROOT / "profiles" / folder).glob("[a-z]*.yml")}

    assert (names("adapters"), names("workloads")) == ({*WRITABLE, "efa"}, {*WORKLOADS})


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("adapter", [*WRITABLE, "efa"])
def test_each_combination_converges_or_is_refused(tmp_path, adapter, workload, mode):
    fabric = site(tmp_path, adapter, workload, mode)
    modes, reason = REFUSED.get(adapter, ((), ""))
    if mode in modes:
        first = fabric.configuration()
        result = fabric.run("apply", "--yes", "--allow-disruption")
        assert result.code == 2 and reason in " ".join(result.err.split())
        assert fabric.configuration() == first
    else:
        assert_forwards_in(mode, *fabric.assert_round_trip())


@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("adapter", WRITABLE)
def test_with_no_mode_every_writable_adapter_converges(tmp_path, adapter, workload):
    fabric = site(tmp_path, adapter, workload)
    fabric.apply()
    fabric.assert_clean()
    (port,) = fabric.on_hosts(lambda host: host.forwarding("rail0"))
    assert (port.mtu, port.tos >> 2) == (9000, 26)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("adapter", MLX5)
def test_mlx5_converges_under_the_vendor_stack(tmp_path, adapter, mode):
    fabric = site(tmp_path, adapter, mode=mode, vendor=True, overrides="{roce.force_tos: true}")
    assert_forwards_in(mode, *fabric.assert_round_trip())


@pytest.mark.parametrize("vendor", [False, True], ids=["inbox", "vendor"])
@pytest.mark.parametrize("adapter", [name for name in WRITABLE if name not in MLX5[1:3]])
def test_settings_survive_a_reboot(tmp_path, adapter, vendor):
    fabric = site(tmp_path, adapter, vendor=vendor)
    fabric.apply()
    applied = fabric.configuration()
    fabric.on_hosts(lambda host: host.reboot())
    assert fabric.configuration() == applied
    fabric.assert_clean()


@pytest.mark.parametrize(
    ("adapter", "vendor"),
    [
        ("connectx-5", False),
        ("connectx-7", True),
        ("thor2", True),
        ("e810", True),
        ("pollara", False),
        (UNKNOWN, False),
    ],
)
@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"mode": "lossless"}, {"mode": "lossy"}),
        ({"mode": "lossy"}, {"mode": "lossless"}),
        ({}, {"overrides": "{data.priority: 4, data.dscp: 34}"}),
    ],
    ids=["to-lossy", "to-lossless", "to-another-class"],
)
def test_a_configured_adapter_moves_to_another_profile(tmp_path, adapter, vendor, first, then):
    site(tmp_path, adapter, vendor=vendor, **first).apply()
    (port,) = site(tmp_path, adapter, **then).assert_round_trip()
    expected = {4} if "overrides" in then else {3} if then["mode"] == "lossless" else set()
    assert port.pfc == expected


@pytest.mark.parametrize("adapter", ["connectx-5", "connectx-7"])
@pytest.mark.parametrize("before", [None, "lossless", "lossy"])
def test_a_chosen_buffer_size_is_reached_and_kept(tmp_path, adapter, before):
    if before:
        site(tmp_path, adapter, mode=before).apply()
    fabric = site(tmp_path, adapter, overrides="{buffer.size: 200100B}")
    fabric.assert_round_trip()
    fabric.apply()
    fabric.on_hosts(lambda host: host.reboot())
    fabric.assert_clean()
    (buffers,) = fabric.on_hosts(lambda host: host.card("rail0").buffers())
    assert buffers.prio_buffer[3] and buffers.sizes[buffers.prio_buffer[3]] >= 200100


def test_a_firmware_setting_is_pending_until_a_reboot(tmp_path):
    fabric = site(tmp_path, "connectx-7", overrides="{firmware.PCI_WR_ORDERING: 1}")
    (change,) = (c for c in fabric.json("plan")["changes"] if c["impact"] == "needs-reboot")
    assert (change["setting"], change["old"], change["new"]) == ("firmware.PCI_WR_ORDERING", 0, 1)
    fabric.apply()
    (pending,) = (each for each in fabric.assert_clean() if each["kind"] == "pending-reboot")
    assert pending["component"] == "gpu01:rail0" and "PCI_WR_ORDERING" in pending["summary"]
    fabric.on_hosts(lambda host: host.reboot())
    assert "pending-reboot" not in {each["kind"] for each in fabric.assert_clean()}
    assert fabric.on_hosts(lambda host: host.card("rail0").booted["PCI_WR_ORDERING"]) == [1]


@pytest.mark.parametrize(
    "path",
    [ROOT / "inventory.example.yml", *sorted((ROOT / "examples").glob("*.yml"))],
    ids=lambda path: path.name,
)
def test_the_examples_converge(tmp_path, path):
    roce = "kind: infiniband" not in path.read_text()
    ports = Site(path, tmp_path / "state", probe=roce).assert_round_trip()
    assert not roce or {port.mtu for port in ports} == {9000}
