"""Wires probing to a site: its state, its workload's class, and the canary of a change."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from fabricctl.api._connect import Site
from fabricctl.diagnose.witnesses import devices_to_ask, witnessed
from fabricctl.files.bulk import collector_paused
from fabricctl.locate import write_observations
from fabricctl.model.findings import Report
from fabricctl.model.inventory import Inventory
from fabricctl.model.settings import Desired
from fabricctl.model.state import Purpose, Snapshot
from fabricctl.probe import Estimate, ProbeSettings, estimate, full_size_loss, probe
from fabricctl.probe.traffic_class import from_environment
from fabricctl.profile import resolve


def run_probe(
    site: Site,
    snapshot: Snapshot | None = None,
    *,
    settings: ProbeSettings | None = None,
    output: Path | None = None,
) -> Report:
    """Probe between the selected hosts. `output` receives the observations."""
    site.require_stream("probe")
    # Live sessions make cycles, which must be collected.
    with collector_paused() if site.simulated else nullcontext():
        snapshot = snapshot or site.collect(Purpose.SURVEY)
        return _probe(site, snapshot, settings or ProbeSettings(), output)


def _probe(site: Site, snapshot: Snapshot, settings: ProbeSettings, output: Path | None) -> Report:
    inventory = snapshot.inventory
    classes = probe_classes(snapshot, settings.tclass)
    outcome = probe(
        snapshot,
        site.transport,
        classes,
        selected=site.selected,
        options=site.options,
        settings=settings,
    )
    if output is not None:
        write_observations(output, replace(outcome.observations, simulated=site.simulated))
    ends = devices_to_ask(outcome.report, inventory) & site.selected
    if not ends:
        return outcome.report
    return witnessed(outcome.report, snapshot, site.collect(Purpose.AUDIT, ends))


def probe_classes(snapshot: Snapshot, tclass: int | None) -> dict[str, int]:
    """Each fabric's ToS, or on InfiniBand its service level."""
    inventory = snapshot.inventory
    profiled = any(fabric.profile for fabric in inventory.fabrics.values())
    desired = resolve(inventory, snapshot.states) if profiled else Desired()
    if tclass is None:
        classes = _workload_classes(inventory, desired)
    else:
        classes = dict.fromkeys(inventory.fabrics, tclass)
    for name, fabric in inventory.fabrics.items():
        if fabric.kind == "infiniband":
            classes[name] = desired.subnets[name].service_level if name in desired.subnets else 0
    return classes


def estimate_probe(site: Site, settings: ProbeSettings) -> Estimate:
    """Read the devices, and send no probe."""
    return estimate(site.collect(Purpose.SURVEY), site.selected, settings)


def canary_prober(
    site: Site, snapshot: Snapshot, desired: Desired
) -> Callable[[Collection[str]], Mapping[str, float] | None]:
    """Device names to the full-size loss of each NIC pair from, to or through them.

    The peers are the hosts that `snapshot` has read.
    """
    classes = _workload_classes(snapshot.inventory, desired)

    def measure(devices: Collection[str]) -> Mapping[str, float] | None:
        if not site.streams:
            return None
        return full_size_loss(
            snapshot, site.transport, classes, devices, hosts=snapshot.states, options=site.options
        )

    return measure


def _workload_classes(inventory: Inventory, desired: Desired) -> dict[str, int]:
    """The ToS of each fabric. One that is left out gets each host's own."""
    classes = {name: intent.tos for name, intent in desired.intents.items()}
    if classes.keys() >= inventory.fabrics.keys() or (job := from_environment(os.environ)) is None:
        return classes
    return dict.fromkeys(inventory.fabrics, job) | classes
