#!/usr/bin/python
DOCUMENTATION = r"""
module: audit
short_description: Find wrong settings, cabling and counters in an RDMA fabric
version_added: 0.1.0
author: The fabricctl maintainers
description:
  - Reads hosts and switches. It changes nothing, and sends no test traffic.
  - The task fails on a finding of severity C(error), and when a part could not be checked.
extends_documentation_fragment:
  - fabricctl.rdma.site
  - fabricctl.rdma.site.no_diff
attributes:
  check_mode:
    description: It runs as usual.
    support: full
options:
  since:
    description: Also read this much of the hosts' kernel logs, such as V(2h).
    type: str
"""

EXAMPLES = r"""
- name: Audit the fabric of this play's inventory
  fabricctl.rdma.audit:
  delegate_to: localhost
  run_once: true

- name: Keep the findings of two hosts, whatever they are
  fabricctl.rdma.audit:
    hosts: gpu[01-02]
  register: result
  failed_when: result.report is not defined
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

from dataclasses import replace

from ansible_collections.fabricctl.rdma.plugins.module_utils import site


def main():
    module = site.fabric_module(check_mode=True, since={"type": "str"})
    with site.calling(module) as (api, options):
        report = api.audit(replace(options, since=module.params["since"]))
    site.finish_report(module, report)


if __name__ == "__main__":
    main()
