#!/usr/bin/python
DOCUMENTATION = r"""
module: probe
short_description: Name the link that loses RDMA packets
version_added: 0.1.0
author: The fabricctl maintainers
description:
  - Sends RDMA probes over every path between the selected hosts. It changes no setting.
  - The task fails on a finding of severity C(error), and when a part could not be checked.
extends_documentation_fragment:
  - fabricctl.rdma.site
  - fabricctl.rdma.site.sends_traffic
  - fabricctl.rdma.site.no_diff
"""

EXAMPLES = r"""
- name: Probe between the hosts of one rack
  fabricctl.rdma.probe:
    limit: rack1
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


def main():
    module = site.fabric_module(check_mode=False)
    with site.calling(module) as (api, options):
        report = api.probe(options)
    site.finish_report(module, report)


if __name__ == "__main__":
    main()
