"""Puts each slow or failed collective under the fault that causes it."""

from collections.abc import Iterator
from dataclasses import replace

from fabricctl.audit.waivers import is_waived
from fabricctl.diagnose import SETTINGS_THAT_DROP, is_local
from fabricctl.model.findings import Finding, Report, Severity
from fabricctl.model.inventory import Inventory, ports_in
from fabricctl.smoke.verdict import UNSTEERED

SYMPTOMS = ("slow-collective", "collective-failed")
# What slows every host that has it, and so may slow a whole fabric.
_OF_HOSTS = (
    *("link-degraded", "pcie-degraded", "pcie-bottleneck", "socket-fallback"),
    *("acs-enabled", "iommu-translating", "gpudirect-off"),
)
# The likeliest come first.
_OF_LINKS = (
    *("link-down", "pkey-mismatch", "no-subnet-manager", "pfc-storm"),
    *("bit-errors", "optics-degraded", "link-flapping", "pcie-errors"),
    *("black-hole", "silent-loss", "high-latency", "miscabled"),
)
_SETTINGS = ("mtu-mismatch", *SETTINGS_THAT_DROP, "global-pause", "dscp-rewrite")
# A rank cannot tell which of these keeps its port from working.
_NO_PORT = (
    *("link-down", "gid-wrong", "rdma-device-missing", "link-layer-mismatch", "no-subnet-manager"),
)
_BREAKING = (*_OF_LINKS, "mtu-mismatch")
_ONLY_SLOWING = ("link-degraded", "pcie-degraded", "pcie-bottleneck", "socket-fallback")
_ONLY_WITH_GPUS = ("acs-enabled", "gpudirect-off")
WITNESS = "Collectives on "


def with_collectives(known: Report, smoked: Report) -> Report:
    """`known` is the audit and the probes, merged. Both have had their waivers."""
    assert smoked.inventory is not None
    inventory, findings = smoked.inventory, list(known.findings)
    on_gpus = any(each.memory == "gpu" for each in smoked.bandwidth)
    causes = _Causes(known.findings, inventory, on_gpus)
    for symptom in smoked.findings:
        left = []
        for component in (symptom.component, *symptom.also):
            index = causes.of(symptom, component)
            if index is None:
                left.append(component)
            else:
                findings[index] = _witnessed(findings[index], symptom, component)
        if left:
            findings.append(replace(symptom, component=left[0], also=tuple(left[1:])))
    findings.sort(key=lambda finding: list(Severity).index(finding.severity))
    coverage = {
        ("hosts in collectives" if noun == "hosts" else noun): counts
        for noun, counts in smoked.coverage.items()
    }
    errors = [each for each in known.findings if each.severity is Severity.ERROR]
    # A link that collectives could not get through, and whose fault is known, has been checked.
    broken = {place for each in errors if each.kind in _BREAKING for place in each.ends()}
    gaps = (
        gap
        for gap in smoked.unchecked
        # The probes answer for a link that no collective can be aimed at, and a note stays.
        if gap.reason != UNSTEERED
        if "->" not in gap.component or broken.isdisjoint(gap.component.split("->"))
    )
    doubted = {name for each in errors for name in each.devices()}
    ends = (end for each in known.unchecked for end in each.component.split("->"))
    doubted.update(end.partition(":")[0] for end in ends)
    return replace(
        known,
        findings=tuple(findings),
        unchecked=tuple(dict.fromkeys((*known.unchecked, *gaps))),
        coverage={**known.coverage, **coverage},
        bandwidth=smoked.bandwidth,
        fit_hosts=tuple(host for host in smoked.fit_hosts or () if host not in doubted),
        rounds=smoked.rounds,
    )


class _Causes:
    def __init__(self, findings: tuple[Finding, ...], inventory: Inventory, on_gpus: bool) -> None:
        self._inventory, self._peers = inventory, inventory.peers()
        self._at: dict[tuple[str, str], int] = {}
        for index, finding in enumerate(findings):
            # A mere note would make the symptom pass for healthy.
            is_note = finding.severity is Severity.INFO and not is_waived(finding)
            for place in () if is_note else finding.ends():
                self._at.setdefault((finding.kind, place), index)
        of_hosts = [kind for kind in _OF_HOSTS if on_gpus or kind not in _ONLY_WITH_GPUS]
        settings = [kind for kind in _SETTINGS if is_local(kind, findings, inventory)]
        self._of_hosts, self._kinds = of_hosts, [*_OF_LINKS, *of_hosts, *settings]

    def of(self, symptom: Finding, component: str) -> int | None:
        """The index of the finding that accounts for it there."""
        if symptom.severity is Severity.INFO and symptom.kind not in SYMPTOMS:
            return None
        kinds = self._kinds if symptom.kind in SYMPTOMS else [symptom.kind]
        if symptom.kind in _NO_PORT:
            kinds = [*kinds, *_NO_PORT]
        elif symptom.kind == "collective-failed":
            # However many ports have a wrong MTU, it stops full-size packets. A slow slot does not.
            kinds = ["mtu-mismatch", *(kind for kind in kinds if kind not in _ONLY_SLOWING)]
        hosts = self._inventory.hosts
        if component in hosts:
            return self._on_all([f"{component}:{nic}" for nic in hosts[component].nics], kinds)
        if component in self._inventory.fabrics and symptom.kind in SYMPTOMS:
            own = ((host.name, nic) for host in hosts.values() for nic in host.nics.values())
            nics = [f"{host}:{nic.name}" for host, nic in own if nic.fabric == component]
            found = [i for nic in nics if (i := self._on(nic, self._of_hosts)) is not None]
            if 2 * len(found) >= len(nics) > 0:
                return found[0]
        names = (component, *(each for each in symptom.alternatives if each not in hosts))
        found = [i for name in names if (i := self._on(name, kinds)) is not None]
        return found[0] if found else None

    def _on_all(self, nics: list[str], kinds: list[str]) -> int | None:
        found = [self._on(nic, kinds) for nic in nics]
        return None if None in found or not found else found[0]

    def _on(self, component: str, kinds: list[str]) -> int | None:
        around = list(self._around(component))
        keys = ((kind, place) for kind in kinds for place in around)
        return next((self._at[key] for key in keys if key in self._at), None)

    def _around(self, component: str) -> Iterator[str]:
        """Its ports, the far ends of their cables, and the devices that have them."""
        for port in ports_in(component):
            for each in filter(None, (port, self._peers.get(port))):
                yield from (str(each), each.device)


def _witnessed(cause: Finding, symptom: Finding, component: str) -> Finding:
    """A warning that slows a collective is an error. What is waived stays so."""
    is_raised = cause.severity is Severity.WARNING and symptom.severity is Severity.ERROR
    return replace(
        cause,
        severity=Severity.ERROR if is_raised else cause.severity,
        evidence=(*cause.evidence, f"{WITNESS}{component}: {symptom.summary}"),
    )
