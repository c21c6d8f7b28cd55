"""Simulated fabrics, brought to their profile, to run the stress tests on."""

from copy import deepcopy
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from fabricctl.api._connect import connect
from fabricctl.api._stress import run_stress
from fabricctl.model.options import Options
from fabricctl.sim import faults
from fabricctl.smoke.settings import SmokeSettings
from fabricctl.smoke.stress.settings import Stress, StressSettings
from tests.drivers.switch.bench import PORT_NAMES
from tests.probe.site import Bench
from tests.systems.site import Site

A, B, C = (f"gpu0{n}:rail0" for n in (1, 2, 3))


def port(number, os="sonic"):
    """The switch port of host `number`."""
    return f"leaf1:{PORT_NAMES[os](number - 1)}"


def leaf(hosts=5, os="sonic", adapter="connectx-7", mode="lossless"):
    links = (
        f'  - {{a: "gpu0{n}:rail0", b: "{port(n, os)}", gbps: 400, metres: 3}}\n'
        for n in range(1, hosts + 1)
    )
    return f"""\
version: 1
fabrics:
  compute: {{kind: roce, profile: training, mode: {mode}}}
hosts:
  gpu[01-0{hosts}]:
    nics:
      rail0: {{fabric: compute, netdev: eth1, adapter: {adapter}}}
switches:
  leaf1: {{fabric: compute, os: {os}}}
links:
{"".join(links)}"""


@cache
def _applied(text):
    with TemporaryDirectory() as folder:
        site, state = Site(Path(folder), text), Path(folder, "state")
        done = site.run("apply", "--yes", "--allow-disruption", "--no-probe", "--state-dir", state)
        assert done.code == 0, done.out + done.err
        with connect(Options(inventory=site.path, simulate=True, state_dir=state)) as opened:
            return opened.inventory, opened.transport.fabric.saved


class Stressed(Bench):
    """`inventory` is one to leave as the factory made it, or the text of one to apply."""

    def __init__(self, inventory, *broken, **given):
        inventory, saved = _applied(inventory) if isinstance(inventory, str) else (inventory, {})
        super().__init__(inventory, **given)
        self.fabric.saved = deepcopy(saved)
        for fault in broken:
            faults.inject(self.fabric, *fault)

    def run(self, test, include_busy=False, size=None, **settings):
        smoke = SmokeSettings(include_busy=include_busy, size=size)
        try:
            return run_stress(self.site, StressSettings(test=Stress(test), smoke=smoke, **settings))
        finally:
            assert not self.transport.open_sessions

    def hosts_that_sent(self):
        return {host for host, op, _ in self.transport.calls if op == "ranks.exchange"}


def reasons(report):
    return " | ".join(f"{each.component} {each.reason}" for each in report.unchecked)
