#!/usr/bin/python
DOCUMENTATION = r"""
module: apply
short_description: Bring an RDMA fabric to its profile
version_added: 0.1.0
author: The fabricctl maintainers
description:
  - Changes hosts and switches in phases, a canary first, with each step read back.
  - A step that fails is undone, and the task fails. C(fabricctl rollback RUN) undoes the rest.
  - The task also fails when a part could not be checked, though the rest may have changed.
extends_documentation_fragment:
  - fabricctl.rdma.site
  - fabricctl.rdma.site.diff
attributes:
  check_mode:
    description: It plans, and fails where the real run would be refused.
    support: full
options:
  plan_file:
    description: A saved plan. The task is refused unless that is exactly what it would do.
    type: path
  allow_disruption:
    description: Allow changes that disturb traffic, on idle devices.
    type: bool
    default: false
  probe:
    description: Check each canary with RDMA probes. O(transport=ansible) cannot send any.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Mend whatever can be mended without disturbing a job
  fabricctl.rdma.apply:

- name: Carry out a reviewed plan on a drained rack
  fabricctl.rdma.apply:
    plan_file: plan.json
    allow_disruption: true
"""

RETURN = r"""
devices:
  description: The devices that were changed, or in check mode would be.
  returned: unless refused
  type: list
  elements: str
run:
  description: What the command prints with C(--json). Its C(run) names the journal.
  returned: unless refused or in check mode
  type: dict
plan:
  description: What would change.
  returned: in check mode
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

import json
from dataclasses import replace
from pathlib import Path

from ansible_collections.fabricctl.rdma.plugins.module_utils import site

OWN = {
    "plan_file": {"type": "path"},
    "allow_disruption": {"type": "bool", "default": False},
    "probe": {"type": "bool", "default": True},
}


def reviewed(module):
    if not (path := module.params["plan_file"]):
        return None
    try:
        saved = json.loads(Path(path).read_bytes())
        return {key: saved[key] for key in ("changes", "devices", "limit", "simulated")}
    except (OSError, ValueError, KeyError, TypeError):
        module.fail_json(msg=f"plan_file: {path} cannot be read as a plan.", refused=True)


def foresee(module, api, options):
    saved = reviewed(module)
    plan = api.plan(replace(options, limit=options.limit or saved["limit"]) if saved else options)
    problem = next((f["summary"] for f in plan["findings"] if f["kind"] == "busy"), None)
    if plan["impact"] != "none" and not module.params["allow_disruption"]:
        problem = f"The plan disrupts traffic ({plan['impact']}), and allow_disruption is not set."
    same = ("changes", "devices", "simulated")
    if saved and plan["changes"] and any(saved[key] != plan[key] for key in same):
        problem = "The saved plan is not what would be done now. Plan again."
    site.finish_plan(module, plan, problem)


def main():
    module = site.fabric_module(check_mode=True, **OWN)
    given = module.params
    with site.calling(module) as (api, options):
        if module.check_mode:
            foresee(module, api, options)
        plan, plan_file = reviewed(module), given["plan_file"]
        if module._diff and not plan:
            # Applied as a saved plan, so that the diff is exactly what is done.
            plan, plan_file = api.plan(options), Path(module.tmpdir, "plan.json")
            plan_file.write_text(json.dumps(plan))
        run = api.apply(
            options, plan_file, allow_disruption=given["allow_disruption"], probe=given["probe"]
        )
    done = run["status"] in ("applied", "unchanged")
    made = f"{run['steps']['made']} of {run['steps']['total']} steps"
    # A run that stops may leave a step that it could not take back, so it is never "unchanged".
    result = {"changed": bool(run["devices"]) or not done, "devices": run["devices"], "run": run}
    if module._diff and run["status"] == "applied":
        result["diff"] = site.diff_of(plan["changes"])
    summary = f"Run {run['run']} made {made}." if run["run"] else "Nothing to change."
    problem = None if done else f"Run {run['run']} stopped ({run['status']}) after {made}."
    site.finish(module, run, summary, problem, **result)


if __name__ == "__main__":
    main()
