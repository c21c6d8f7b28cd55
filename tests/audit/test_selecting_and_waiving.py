from datetime import date

import pytest

from fabricctl.audit.waivers import waive
from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Waiver
from tests.support import fabricctl
from tests.systems.site import Site, chain


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, chain("sonic"))


def errors(result):
    found = [f for f in result.json["findings"] if f["severity"] == "error"]
    return {(f["kind"], component) for f in found for component in (f["component"], *f["also"])}


def waiving(site, entry):
    site.path.write_text(f"{chain('sonic')}waivers:\n  - {{{entry}}}\n")


def test_every_kind_that_is_found_is_listed_and_can_be_selected(site):
    listed = {k for check in fabricctl("checks", "--json").json["checks"] for k in check["kinds"]}
    everything = errors(site.run("audit"))
    kinds = {kind for kind, _ in everything}
    assert {"mtu-mismatch", "pfc-mismatch"} < kinds <= listed

    only = site.run("audit", "--only", "MTU-mismatch,pfc-mismatch")
    assert errors(only) == {e for e in everything if e[0] in ("mtu-mismatch", "pfc-mismatch")}
    assert only.json["findings"][-1]["summary"].endswith("for: mtu-mismatch, pfc-mismatch")
    skipping = errors(site.run("audit", "--skip", "mtu-mismatch", "--skip", "drift"))
    assert {kind for kind, _ in skipping} == kinds - {"mtu-mismatch", "drift"}


def test_a_note_of_the_profile_engine_can_be_selected(site):
    site.edit("os: sonic", "os: unmanaged")

    def kinds(*words):
        return {finding["kind"] for finding in site.run("audit", *words).json["findings"]}

    assert "unmanaged-switch" in kinds("--only", "unmanaged-switch")
    assert "unmanaged-switch" not in kinds("--skip", "unmanaged-switch")


def test_a_dead_device_is_unchecked_whatever_is_selected(site):
    site.sim("break", "gpu01", "--kind", "unreachable")
    assert site.run("audit", "--only", "link-down").code == 3


def test_a_misspelt_kind_is_refused(site):
    result = site.run("audit", "--skip", "mtu-mismach")
    assert result.code == 2 and '"mtu-mismatch"' in result.err


def test_a_waiver_holds_until_its_day_and_only_for_its_components(site):
    site.apply()
    site.sim("break", "gpu01:rail0", "--kind", "pfc-mismatch")
    fault = {("pfc-mismatch", "gpu01:rail0")}
    entry = 'kind: pfc-mismatch, component: "{}", reason: RMA 17, until: {}'

    waiving(site, entry.format("gpu[01-02]", "2999-01-01"))
    for command in ("audit", "diagnose"):
        report = site.run(command)
        (waived,) = [f for f in report.json["findings"] if f["kind"] == "pfc-mismatch"]
        assert report.code == 0 and "Waived until 2999-01-01 (RMA 17)" in waived["summary"]
    waiving(site, entry.format("gpu02:rail*", "2999-01-01"))
    assert errors(site.run("audit")) == fault
    waiving(site, entry.format("gpu01:rail0", "2020-01-01"))
    report = site.run("audit")
    assert errors(report) == fault and "ended on 2020-01-01" in report.out


def test_a_finding_on_many_ports_is_waived_only_where_the_waiver_reaches():
    finding = Finding("drift", Severity.ERROR, "a:1", "Wrong", also=("a:2", "b:1->c:1"))
    today = date(2030, 1, 1)
    waivers = [Waiver("drift", ("a:1", "c"), "known", today)]
    parts = waive(Report((finding,)), waivers, today).findings
    assert [(f.severity, f.component, f.also) for f in parts] == [
        ("error", "a:2", ()),
        ("info", "a:1", ("b:1->c:1",)),
    ]


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("kind: link-dwn, reason: x, until: 2030-01-01", '"link-down"'),
        ("kind: drift, until: 2030-01-01", "reason"),
        ("kind: drift, reason: x", "until"),
        ("kind: drift, reason: x, until: 01/02/2030", "YYYY-MM-DD"),
        ("kind: drift, reason: x, until: 2030-02-30", "YYYY-MM-DD"),
        ("kind: drift, reason: x, until: 2030-01-01, component: gpu1", "matches no device"),
    ],
)
def test_a_bad_waiver_gives_its_line_and_what_to_write(site, entry, said):
    waiving(site, entry)
    result = fabricctl("validate", "-i", site.path)
    line = len(site.path.read_text().splitlines())
    assert result.code == 2 and f"inventory.yml:{line}:" in result.err and said in result.err
