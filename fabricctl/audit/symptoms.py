"""Adds to a wrong setting's finding the counters that show its harm."""

from dataclasses import replace

from fabricctl.audit.lossless import DROPS, GLOBAL_PAUSE
from fabricctl.audit.rises import Window, ends, ethernet_ports, pause_frames
from fabricctl.audit.subject import Subject
from fabricctl.model.findings import Finding
from fabricctl.model.inventory import Port

_PAUSES = (*pause_frames("rx"), *pause_frames("tx"))
# By kind: the counters whose rise is its harm, and those that should have risen with them.
_SIGNS = {
    "pfc-mismatch": ((*DROPS, "roce.gaps"), pause_frames("tx")),
    "ecn-disabled": ((*_PAUSES, "cnp.ignored"), ("ecn.marked",)),
    "cnp-mismatch": (("cnp.ignored", *_PAUSES), ()),
    "global-pause": (GLOBAL_PAUSE, ()),
    "headroom-too-small": (DROPS, ()),
}


def with_symptoms(subject: Subject, findings: list[Finding]) -> list[Finding]:
    shown = [_shown(subject, each) if each.kind in _SIGNS else each for each in findings]
    return _pause_in_place_of_pfc(subject, shown)


def _shown(subject: Subject, finding: Finding) -> Finding:
    harm, missing = _SIGNS[finding.kind]
    device = finding.component.partition(":")[0]
    # Each of a host's NICs has its own say. A switch's first port speaks for dozens.
    named = _components(finding) if device in subject.inventory.hosts else (finding.component,)
    ports, lines = ethernet_ports(subject), []
    for end in [end for each in named for end in ends(subject, Port.parse(each))]:
        state = ports.get(end)
        if state and state.recent and not state.recent.by.keys().isdisjoint(harm):
            lines += Window(state.recent, True).said(end, *harm)
            known = any(n in state.counters and n not in state.recent.lost for n in missing)
            if known and not state.recent.of(*missing):
                lines.append(f"{missing[0]} stood still at {end}")
    evidence = tuple(dict.fromkeys((*finding.evidence, *lines)))
    return finding if evidence == finding.evidence else replace(finding, evidence=evidence)


def _components(finding: Finding) -> tuple[str, ...]:
    return finding.component, *finding.also


def _pause_in_place_of_pfc(subject: Subject, findings: list[Finding]) -> list[Finding]:
    """Turning global pause on turns PFC off, which is one slip. On most NICs, it is the default."""
    pausing = {c for each in findings if each.kind == "global-pause" for c in _components(each)}
    if not 0 < 2 * len(pausing) <= len(subject.nics):
        return findings
    bare = {str(port) for port in subject.nics if subject.value(port, "pfc.priorities") == ()}
    explained = pausing & bare
    merged = {
        each.component: each.evidence
        for each in findings
        if each.kind == "pfc-mismatch" and explained.issuperset(_components(each))
    }
    return [
        replace(
            each,
            evidence=(*each.evidence, *(e for c in _components(each) for e in merged.get(c, ()))),
        )
        if each.kind == "global-pause"
        else each
        for each in findings
        if each.kind != "pfc-mismatch" or each.component not in merged
    ]
