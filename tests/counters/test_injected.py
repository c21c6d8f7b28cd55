"""Each fault in the simulator, through the command line."""

import os
from pathlib import Path

import pytest

from fabricctl.api._connect import connect
from fabricctl.model.options import Options
from tests.drivers.switch.bench import PORT_NAMES
from tests.support import ROOT, fabricctl
from tests.systems.site import applied_site, chain, fresh

SYSTEMS = ("sonic", "cumulus", "eos", "nxos", "junos")
NIC = "gpu02:rail0"


@pytest.fixture(scope="module")
def small_clos(tmp_path_factory):
    text = (ROOT / "inventory.example.yml").read_text()
    return applied_site(tmp_path_factory, text.replace("01-04", "01-02").replace("0-24/8", "0-8/8"))


@pytest.fixture(scope="module")
def every_system(tmp_path_factory):
    return applied_site(tmp_path_factory, chain(*SYSTEMS))


def found(result):
    assert result.json["unchecked"] == []
    findings = result.json["findings"]
    return sorted((f["kind"], f["component"]) for f in findings if f["severity"] != "info")


@pytest.mark.parametrize(
    "faults",
    [
        [],
        [("pfc-storm", NIC)],
        [("global-pause", NIC)],
        [("ecmp-imbalance", "leaf1:Ethernet256")],
        [("pfc-deadlock-risk", "spine1:Ethernet8")],
        [("bit-errors", NIC), ("link-flapping", "gpu01:rail0"), ("optics-degraded", "gpu01:rail1")],
        [
            ("headroom-too-small", NIC),
            ("cnp-mismatch", "gpu01:rail0"),
            ("ecn-disabled", "gpu01:rail1"),
        ],
        [
            ("pcie-errors", NIC),
            ("gpu-xid", "gpu01"),
            ("oom-kill", "gpu01"),
            ("host-rebooted", "gpu02"),
        ],
    ],
    ids=lambda faults: "+".join(kind for kind, _ in faults) or "healthy",
)
def test_each_is_found_and_nothing_else(small_clos, faults):
    site = fresh(small_clos)
    for kind, component in faults:
        site.sim("break", component, "--kind", kind)
    assert found(site.run("audit", "--since", "2h")) == sorted(faults)


@pytest.mark.parametrize(
    "kind",
    ["bit-errors", "link-flapping", "optics-degraded", "headroom-too-small", "watchdog-disabled"],
)
def test_every_switch_shows_it(every_system, kind):
    site = fresh(every_system)
    ports = [f"sw{n}:{PORT_NAMES[os](1)}" for n, os in enumerate(SYSTEMS, 1)]
    for port in ports:
        site.sim("break", port, "--kind", kind)
    # A cable's fault is named after its NIC, where both ends show it.
    named = [*ports[:-1], NIC] if kind == "link-flapping" else ports
    assert found(site.run("audit")) == sorted((kind, port) for port in named)


def test_a_storm_is_followed_through_every_switch_with_no_profile(every_system):
    site = fresh(every_system)
    site.sim("break", NIC, "--kind", "pfc-storm")
    site.edit(", profile: training", "")
    try:
        (finding,) = site.problems()
    finally:
        site.edit("kind: roce", "kind: roce, profile: training")
    assert (finding["kind"], finding["component"]) == ("pfc-storm", NIC)
    assert "blocks 5 other ports" in finding["summary"]


def test_a_snapshot_holds_the_rises_and_the_logs(small_clos, tmp_path):
    site, saved = fresh(small_clos), tmp_path / "saved"
    faults = [("bit-errors", NIC), ("gpu-xid", "gpu01")]
    for kind, component in faults:
        site.sim("break", component, "--kind", kind)
    assert site.run("snapshot", "-o", saved, "--since", "2h").code == 0
    assert found(fabricctl("audit", "--from", saved, "--json")) == faults
    assert not Path(os.environ["FABRICCTL_STATE_DIR"], "counters").exists()
    other = fabricctl("audit", "--from", saved, "--since", "1d")
    assert (other.code, "holds the last 2h of the kernel logs" in other.err) == (2, True)


def test_what_a_host_will_not_tell_is_unchecked(small_clos):
    site = fresh(small_clos)
    with connect(Options(inventory=site.path, simulate=True)) as opened:
        for program in "journalctl", "ethtool":
            opened.transport.fabric.device("gpu01").uninstall(program)
    result = site.run("audit", "--since", "2h", "--limit", "gpu01")
    reasons = {each["reason"].partition(":")[0] for each in result.json["unchecked"]}
    assert result.code == 3
    assert reasons >= {"its kernel log", "its counters", "its optics"}
    assert site.run("audit", "--since", "2").code == 2
