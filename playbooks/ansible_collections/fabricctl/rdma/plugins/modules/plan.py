#!/usr/bin/python
DOCUMENTATION = r"""
module: plan
short_description: Show what would bring an RDMA fabric to its profile
version_added: 0.1.0
author: The fabricctl maintainers
description:
  - Changes no device. As in check mode, C(changed) says that there are changes to make.
  - The task fails if the plan is refused, and when a part could not be read.
extends_documentation_fragment:
  - fabricctl.rdma.site
  - fabricctl.rdma.site.diff
attributes:
  check_mode:
    description: It runs as usual, and does not write O(dest).
    support: full
options:
  dest:
    description: Save the plan here, for M(fabricctl.rdma.apply). A new text counts as C(changed).
    type: path
"""

EXAMPLES = r"""
- name: Save a plan for review
  fabricctl.rdma.plan:
    dest: plan.json

- name: Fail on drift
  fabricctl.rdma.plan:
  register: result
  failed_when: result is failed or result.devices | length > 0
"""

RETURN = r"""
plan:
  description: What the command prints with C(--json), with each change's commands and undo.
  returned: unless refused
  type: dict
devices:
  description: The devices that have changes to make.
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

import json
from pathlib import Path

from ansible_collections.fabricctl.rdma.plugins.module_utils import site


def save(module, plan, dest):
    """Whether the file is, or would be, any different."""
    text = (json.dumps(plan, indent=2) + "\n").encode()
    if dest.is_dir() or not dest.parent.is_dir():
        module.fail_json(msg=f"dest: {dest} must be a file in a folder that exists.")
    if dest.exists():
        held = dest.read_bytes()
        if held == text:
            return False
        if held.strip() and b'"fabricctl/plan/' not in held[:200]:
            module.fail_json(msg=f"dest: {dest} exists, and is not a plan. Name another file.")
    if not module.check_mode:
        draft = Path(module.tmpdir, "plan.json")
        draft.write_bytes(text)
        module.atomic_move(str(draft), str(dest.absolute()))
    return True


def main():
    module = site.fabric_module(check_mode=True, dest={"type": "path"})
    with site.calling(module) as (api, options):
        plan = api.plan(options)
    saved = bool(module.params["dest"]) and save(module, plan, Path(module.params["dest"]))
    site.finish_plan(module, plan, changed=saved or bool(plan["changes"]))


if __name__ == "__main__":
    main()
