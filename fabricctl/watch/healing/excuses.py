"""Keeps what healing itself has done to a link from being reported as a fault."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Port, ports_in
from fabricctl.watch.healing.ledger import Record

# A port that is shut also sends no light.
_WHILE_SHUT = ("link-down", "link-flapping", "link-degraded", "optics-degraded", "ecmp-imbalance")


def excused(report: Report, records: Iterable[Record], audited_at: float) -> Report:
    """A flap that we have caused since `audited_at` may be in this rise of the counters."""
    links = [each for each in records if each.action == "link"]
    shut = {end: record for record in links if record.is_out for end in record.ends}
    moved = {end for record in links if record.touched >= audited_at for end in record.ends}
    if not (shut or moved):
        return report
    findings = (
        kept
        for finding in report.findings
        if finding.kind != "link-flapping" or not _is_on(finding, moved)
        for kept in _reworded(finding, shut)
    )
    gaps = (u for u in report.unchecked if not set(ports_in(u.component)) <= shut.keys())
    return replace(report, findings=tuple(dict.fromkeys(findings)), unchecked=tuple(gaps))


def _is_on(finding: Finding, ports: Iterable[Port]) -> bool:
    named = (finding.component, *finding.also)
    return {port for name in named for port in ports_in(name)} <= set(ports)


def _reworded(finding: Finding, shut: Mapping[Port, Record]) -> Iterator[Finding]:
    if finding.kind not in _WHILE_SHUT or not _is_on(finding, shut):
        yield finding
    elif finding.kind == "link-down":
        record = shut[ports_in(finding.component)[0]]
        yield Finding(
            "out-of-service",
            Severity.INFO,
            record.component,
            f"Healing has shut it: {record.reason}",
            fix=f"Mend the cable, then: fabricctl healing return {record.ends[0]}",
        )
