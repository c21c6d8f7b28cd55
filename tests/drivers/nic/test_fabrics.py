"""Fabrics of several vendors' adapters, and changes to configured ones, by the command line."""

import pytest

from fabricctl.model.requests import Run
from fabricctl.sim.readiness import unready
from fabricctl.sim.transport import SimSession
from tests.drivers.test_adapters import Site
from tests.support import fabricctl

pytestmark = pytest.mark.usefixtures("no_waiting_for_the_disk")

OURS = ("thor2", "e810", "pollara")
ALL = ("connectx-7", "thor", *OURS)


def fabric(folder, adapters, choices="", *, vendor=False, nic="netdev: eth1"):
    """One host for each adapter, named after it. Written again, it keeps its devices' state."""
    hosts = "".join(
        f"\n  {name}: {{nics: {{rail0: {{fabric: compute, {nic}, adapter: {name}}}}}}}"
        for name in adapters
    )
    links = "".join(
        f'\n  - {{a: "{name}:rail0", b: "leaf1:Ethernet{8 * n}", gbps: 100, metres: 3}}'
        for n, name in enumerate(adapters)
    )
    path = folder / "inventory.yml"
    path.write_text(f"""
version: 1
fabrics:
  compute: {{kind: roce, profile: training, {choices}}}
hosts: {hosts}
switches:
  leaf1: {{fabric: compute, os: sonic}}
links: {links}
""")
    made = Site(path, folder / "state", probe=False)
    if vendor:
        made.on_hosts(lambda host: host.use_vendor_stack())
    return made


def classes(ports):
    return {(port.tos >> 2, port.priorities[26], port.priorities[48], port.pfc) for port in ports}


def test_every_vendor_takes_the_same_lossless_classes(tmp_path):
    ports = fabric(tmp_path, ALL, vendor=True).assert_round_trip()
    assert len(ports) == len(ALL) and classes(ports) == {(26, 3, 6, frozenset({3}))}


def test_an_e810_without_dcqcn_moves_the_whole_fabric_to_pfc_only(tmp_path):
    mixed = fabric(tmp_path, ALL)
    report = mixed.run("plan").out
    assert "pfc-only" in report and "inbox irdma driver has DCQCN off" in " ".join(report.split())
    assert classes(mixed.assert_round_trip()) == {(26, 3, 6, frozenset({3}))}


def test_a_mode_that_one_adapter_cannot_do_is_refused_by_its_name(tmp_path):
    result = fabric(tmp_path, ALL, "mode: lossless").run("plan")
    said = " ".join(result.err.split())
    assert result.code == 2 and "DCQCN off" in said and "(e810:rail0)" in said
    assert "write pfc-only" in said


def test_adapters_with_no_mode_in_common_are_both_named(tmp_path):
    said = " ".join(fabric(tmp_path, ("connectx-7", "e810", "soft-roce")).run("plan").out.split())
    assert "DCQCN off, and no switch for it (e810:rail0)" in said
    assert "no PFC and no priority queues (soft-roce:rail0)" in said


def test_one_vendors_parameter_is_reported_on_the_others(tmp_path):
    mixed = fabric(tmp_path, ("connectx-7", "thor2"), "settings: {cc.cc_mode: 0}")
    plan = mixed.json("plan")
    assert [c["new"] for c in plan["changes"] if c["setting"] == "cc.cc_mode"] == [0]
    assert "connectx-7 has no such parameter" in " ".join(mixed.run("plan").out.split())


def test_efa_is_only_read(tmp_path):
    cloud = fabric(tmp_path, ["efa"], nic="rdma: efa_0")
    cloud.apply()
    assert cloud.on_hosts(lambda host: host.configuration()["running"]) == [{}]
    assert any("not RoCE" in str(finding) for finding in cloud.assert_clean())


@pytest.fixture
def problems(monkeypatch):
    """What some hop was not ready for, once each step was made."""
    seen, batch = [], SimSession.batch

    def watched(session, requests, **options):
        replies = batch(session, requests, **options)
        if any(isinstance(each, Run) and "confirm" in each.argv for each in requests):
            seen.append(unready(session.device.fabric))
        return replies

    def start():
        monkeypatch.setattr(SimSession, "batch", watched)
        return seen

    return start


@pytest.mark.parametrize(
    ("settings", "dscp", "priority"),
    [("data.priority: 4", 26, 4), ("data.dscp: 24, cnp.dscp: 46, cnp.priority: 7", 24, 3)],
)
@pytest.mark.parametrize("adapter", OURS)
def test_a_lossless_class_moves_and_comes_back(
    tmp_path, problems, adapter, settings, dscp, priority
):
    fabric(tmp_path, [adapter], vendor=True).apply()
    seen = problems()
    (port,) = fabric(tmp_path, [adapter], f"settings: {{{settings}}}").assert_round_trip()
    assert (port.tos >> 2, port.priorities[dscp], port.pfc) == (dscp, priority, {priority})
    assert seen and not any(seen)


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("mode: lossless", "mode: lossy"),
        ("mode: pfc-only", "mode: lossless"),
        ("mode: lossy", "mode: lossy, settings: {data.priority: 4}"),
    ],
)
def test_a_mixed_fabric_changes_mode_and_reboots(tmp_path, first, then):
    fabric(tmp_path, OURS, first, vendor=True).apply()
    mixed = fabric(tmp_path, OURS, then)
    mixed.assert_round_trip()
    mixed.apply()
    mixed.on_hosts(lambda host: host.reboot())
    mixed.assert_clean()


@pytest.mark.parametrize("kind", ["pfc-mismatch", "dscp-mismatch", "ecn-disabled"])
def test_a_wrong_setting_is_found_on_each_adapter_and_mended(tmp_path, kind):
    mixed = fabric(tmp_path, OURS, vendor=True)
    mixed.apply()
    mixed.on_hosts(lambda host: host.misconfigure("rail0", kind))
    findings = mixed.run("audit", "--json").json["findings"]
    named = {n for f in findings if f["kind"] == kind for n in (f["component"], *f.get("also", ()))}
    assert {f"{adapter}:rail0" for adapter in OURS} <= named
    mixed.apply()
    mixed.assert_clean()


@pytest.mark.parametrize("adapter", OURS)
def test_a_rendered_script_needs_no_device(tmp_path, adapter):
    inventory = fabric(tmp_path, [adapter]).path
    assert fabricctl("render", "-i", inventory, "-o", tmp_path / "out").code == 0
    (script,) = (tmp_path / "out").rglob(f"{adapter}.sh")
    expected = {
        "thor2": "dgram-port-prio 4791:3",
        "e810": "dscp-prio 26:3",
        "pollara": "nicctl update qos scheduling --priority 0,3,6 --dwrr 10,90,0",
    }
    assert expected[adapter] in script.read_text()
