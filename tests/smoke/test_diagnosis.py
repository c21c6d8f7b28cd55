"""`diagnose` puts a slow collective under its cause."""

import pytest

from fabricctl.diagnose.collectives import with_collectives
from fabricctl.model.findings import Finding, Report, Severity, Unchecked
from fabricctl.smoke.verdict import UNSTEERED
from tests.probe.site import clos
from tests.support import ROOT
from tests.systems.site import applied_site, fresh

LINK = "leaf1:Ethernet256->spine1:Ethernet0"
CABLE = "gpu02:rail0->leaf1:Ethernet8"


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    return applied_site(tmp_path_factory, (ROOT / "inventory.example.yml").read_text())


@pytest.fixture
def site(applied):
    return fresh(applied)


def causes(report):
    """Each with the other tests that saw it."""
    return [
        (f["kind"], f["component"], sorted({e.split()[0] for e in f["evidence"] if is_witness(e)}))
        for f in report["findings"]
        if f["severity"] != "info"
    ]


def is_witness(line):
    return line.startswith(("Probes on ", "Collectives on "))


def test_a_slow_collective_its_lossy_link_and_the_setting_are_one_finding(site):
    site.sim("break", "gpu02:rail0", "--kind", "pfc-mismatch")
    site.sim("break", CABLE, "--kind", "silent-loss")
    report = site.run("diagnose").json
    assert causes(report) == [("pfc-mismatch", "gpu02:rail0", ["Collectives", "Probes"])]
    assert "If the loss goes on" in report["findings"][0]["fix"]
    assert report["fit_hosts"] == ["gpu01", "gpu03", "gpu04"]


def test_faults_in_different_places_stay_apart(site):
    site.sim("break", "gpu01:rail1", "--kind", "pcie-degraded")
    site.sim("break", CABLE, "--kind", "silent-loss")
    site.sim("break", "gpu04:rail0", "--kind", "slow-nic")
    assert causes(site.run("diagnose").json) == [
        ("pcie-degraded", "gpu01:rail1", ["Collectives"]),
        ("silent-loss", CABLE, ["Collectives"]),
        ("slow-collective", "gpu04:rail0", []),
    ]


@pytest.mark.parametrize(
    ("place", "kind"),
    [
        ("leaf1:Ethernet256", "link-degraded"),
        (LINK, "black-hole"),
        ("gpu02:rail0", "mtu-mismatch"),
        ("gpu02:rail0", "pfc-storm"),
        ("gpu02:rail0", "high-latency"),
        ("gpu02:rail0", "link-layer-mismatch"),
        ("leaf1:Ethernet0,leaf2:Ethernet0", "miscabled"),
        ("gpu02", "memlock-low"),
    ],
)
def test_collectives_add_no_second_finding_to_a_fault(site, place, kind):
    site.sim("break", place, "--kind", kind)
    assert [found for found, _, _ in causes(site.run("diagnose").json)] == [kind]


def test_a_setting_that_is_wrong_everywhere_does_not_hide_one_slow_nic(site):
    site.sim("reset")
    site.sim("break", "gpu04:rail0", "--kind", "slow-nic")
    assert ("slow-collective", "gpu04:rail0", []) in causes(site.run("diagnose").json)


def test_a_fabric_that_is_slow_everywhere_goes_under_what_its_hosts_share(site):
    for nic in (f"gpu0{host}:rail{rail}" for host in range(1, 5) for rail in (0, 1)):
        site.sim("break", nic, "--kind", "pcie-degraded")
    found = causes(site.run("diagnose").json)
    assert {kind for kind, _, _ in found} == {"pcie-degraded"} and found[0][2] == ["Collectives"]


def test_a_waiver_of_the_cause_covers_its_symptom(site):
    site.sim("break", "gpu01:rail1", "--kind", "pcie-degraded")
    waiver = "{kind: pcie-degraded, component: gpu01, reason: riser on order, until: 2999-01-01}"
    site.edit("\nlinks:", f"\nwaivers:\n  - {waiver}\nlinks:")
    result = site.run("diagnose")
    assert (result.code, causes(result.json)) == (0, [])


def test_smoke_can_be_left_out(site):
    site.sim("break", LINK, "--kind", "slow-link")
    result = site.run("diagnose", "--no-smoke")
    assert result.code == 0 and not {"bandwidth", "fit_hosts"} & result.json.keys()
    assert site.run("diagnose", "--no-smoke", "--include-busy").code == 2


@pytest.mark.parametrize(
    ("cause", "summary", "symptom"),
    [
        ("high-latency", "It may be the host's load", "slow-collective"),
        ("pcie-degraded", "Waived until 2999-01-01 (riser): x8", "collective-failed"),
    ],
)
def test_neither_a_note_nor_a_waived_slow_slot_hides_a_worse_fault(cause, summary, symptom):
    known = Report((Finding(cause, Severity.INFO, "gpu01:rail0", summary),))
    smoked = Report((Finding(symptom, Severity.ERROR, "gpu01:rail0", ""),), inventory=clos())
    assert with_collectives(known, smoked).findings == (*smoked.findings, *known.findings)


def test_the_probes_answer_for_links_that_collectives_cannot_aim_at():
    known = Report(unchecked=(Unchecked("leaf1:Ethernet0->gpu01:rail0", "no probe crossed it"),))
    smoked = Report(
        unchecked=(Unchecked(LINK, UNSTEERED),), fit_hosts=("gpu01", "gpu02"), inventory=clos()
    )
    report = with_collectives(known, smoked)
    assert (report.unchecked, report.fit_hosts) == (known.unchecked, ("gpu02",))
