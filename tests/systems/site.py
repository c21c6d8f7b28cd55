"""A simulated fabric of hosts and switches, worked through the command line as a user would."""

import os
import shutil
from unittest.mock import patch

from fabricctl.api._connect import connect
from fabricctl.model.options import Options
from tests.drivers.switch.bench import PORT_NAMES
from tests.support import fabricctl

APPLY = ("apply", "--yes", "--allow-disruption")


def chain(*systems):
    """Switches in a row, `sw1` and so on, with a host at each end."""
    ends = ["gpu01:rail0"]
    for number, system in enumerate(systems, 1):
        ends += [f"sw{number}:{PORT_NAMES[system](n)}" for n in (0, 1)]
    ends.append("gpu02:rail0")
    switches = (f"  sw{n}: {{fabric: compute, os: {name}}}" for n, name in enumerate(systems, 1))
    links = (
        f'  - {{a: "{a}", b: "{b}", gbps: 400, metres: 3}}'
        for a, b in zip(ends[::2], ends[1::2], strict=True)
    )
    head = """\
version: 1
fabrics:
  compute: {kind: roce, profile: training}
hosts:
  gpu[01-02]:
    nics:
      rail0: {fabric: compute, netdev: eth1, adapter: connectx-7}"""
    return "\n".join([head, "switches:", *switches, "links:", *links, ""])


class Site:
    def __init__(self, folder, inventory):
        self.path = folder / "inventory.yml"
        self.path.write_text(inventory)

    def run(self, *words):
        return fabricctl(*words, "-i", self.path, "--simulate", "--json")

    def sim(self, *words):
        result = fabricctl("sim", *words, "-i", self.path)
        assert result.code == 0, result.err
        return result

    def apply(self):
        result = self.run(*APPLY)
        assert result.code == 0, result.out + result.err
        return result.json

    def problems(self, command="audit"):
        report = self.run(command).json
        assert report["unchecked"] == []
        return [finding for finding in report["findings"] if finding["severity"] != "info"]

    def edit(self, old, new):
        assert old in self.path.read_text()
        self.path.write_text(self.path.read_text().replace(old, new))

    def configuration(self):
        with connect(Options(inventory=self.path, simulate=True)) as site:
            fabric = site.transport.fabric
            return {d.name: fabric.device(d.name).configuration() for d in site.inventory.managed()}


def applied_site(tmp_path_factory, inventory):
    """Brought to its profile once, for several tests. Each takes it through `fresh`."""
    site = Site(tmp_path_factory.mktemp("site"), inventory)
    with patch.dict(os.environ, FABRICCTL_STATE_DIR=str(site.path.parent / "state")):
        site.apply()
    return site


def fresh(site):
    """Copies what `applied_site` left into the test's own state directory."""
    state = os.environ["FABRICCTL_STATE_DIR"]
    shutil.copytree(site.path.parent / "state", state, dirs_exist_ok=True)
    return site
