#!/usr/bin/python
DOCUMENTATION = r"""
module: smoke
short_description: Run collectives, and name the slow or broken part
version_added: 0.1.0
author: The fabricctl maintainers
description:
  - Fills the links that it tests, and spares hosts that are running jobs. It changes no setting.
  - The task fails on a finding of severity C(error), and when a part could not be checked.
extends_documentation_fragment:
  - fabricctl.rdma.site
  - fabricctl.rdma.site.sends_traffic
  - fabricctl.rdma.site.no_diff
options:
  patterns:
    description: The collectives to run, such as V(all-reduce), or V(all).
    type: list
    elements: str
    default: []
  size:
    description: The size of each collective, such as V(64MiB).
    type: str
  seconds:
    description: How long each round sends.
    type: float
    default: 1
  include_busy:
    description: Also test hosts that are running jobs, which slows those jobs.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Accept a new rack
  fabricctl.rdma.smoke:
    limit: rack7
    patterns: [all]
"""

RETURN = r"""
status:
  description: V(healthy), V(faulty) or V(incomplete).
  returned: unless refused
  type: str
report:
  description: What the command prints with C(--json), with C(findings) and C(unchecked).
  returned: unless refused
  type: dict
fit_hosts:
  description: The hosts that passed, in the order of the topology.
  returned: unless refused
  type: list
  elements: str
complete:
  description: Whether everything in scope could be checked.
  returned: unless refused
  type: bool
refused:
  description: The input was wrong, or the work was not allowed. Nothing was changed.
  returned: when refused before it began
  type: bool
"""

from ansible_collections.fabricctl.rdma.plugins.module_utils import site

OWN = {
    "patterns": {"type": "list", "elements": "str", "default": []},
    "size": {"type": "str"},
    "seconds": {"type": "float", "default": 1},
    "include_busy": {"type": "bool", "default": False},
}


def main():
    module = site.fabric_module(check_mode=False, **OWN)
    with site.calling(module) as (api, options):
        report = api.smoke(options, **{name: module.params[name] for name in OWN})
    site.finish_report(module, report, fit_hosts=report.get("fit_hosts", []))


if __name__ == "__main__":
    main()
