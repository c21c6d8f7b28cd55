"""The formats that are printed and never read back, with a command that prints each."""

import io
import json
from contextlib import redirect_stdout
from unittest.mock import patch

from fabricctl.cli.watching_text import Printer
from fabricctl.lab import home, needs
from fabricctl.model.findings import Report
from tests.compat.site import NEWEST, Site
from tests.monitoring.support import cycle, incident
from tests.support import fabricctl

# FABRIC stands for the inventory, its state and --simulate. They run in this order.
COMMANDS = {
    "checks": ["checks"],
    "topology": ["topology -i INVENTORY"],
    "profile-list": ["profile list", "profile list --keys"],
    "profile": ["profile explain -i INVENTORY"],
    "environment": ["profile env training"],
    "sudoers": ["sudoers -i INVENTORY"],
    "render": ["render -i INVENTORY --limit gpu01 -o OUT"],
    "faults": ["sim status -i INVENTORY --state-dir STATE"],
    "runs": ["runs --state-dir STATE"],
    "history-report": [f"history FABRIC {view}" for view in ("", "--changes", "--runs")],
    "out-of-service": ["healing list FABRIC"],
    "counters": ["counters FABRIC --limit gpu01"],
    "discovery": ["discover --hosts gpu01 --simulate --state-dir STATE"],
    "probe-estimate": ["probe FABRIC --dry-run"],
    "smoke-preview": ["smoke FABRIC --dry-run"],
    "stress-preview": ["smoke FABRIC --dry-run --stress incast --allow-disruption"],
    "plan": ["plan FABRIC --limit gpu02"],
    "run": ["apply FABRIC --yes --allow-disruption --no-probe"],
    "saved-snapshot": ["snapshot FABRIC --limit gpu02 -o LATER"],
    "diff": ["diff SNAPSHOT LATER"],
}
# A report's fields are in its schema. The others are printed with no watch or lab running.
OTHERS = ("report", "watch-event", "lab-status")
_AS_IN_REPORTS = ("findings", "finding", "notes", "unchecked", "coverage", "report")
# Objects whose keys are names of the user's or of settings, which `*` stands for.
_BY_NAME = (
    *("counters", "derived", "devices", "fabrics", "left_out", "oversubscription", "reasons"),
    *("settings", "unsupported", "values", "variables"),
)


def printed_fields(scratch):
    site = Site(scratch, NEWEST)
    site.restore("simulation-shut.json", "journal.jsonl", "history.sql", "healing.json")
    site.restore("snapshot.jsonl", "lab.json")
    for document in (*_of_commands(site), _of_lab(site)):
        yield f"json {document['format']}", list(_fields(document))
    for event in _of_watch():
        yield f"json {event['format']} {event['event']}", list(_fields(event))


def _of_commands(site):
    stands_for = {
        "FABRIC": ["-i", site.inventory, "--state-dir", site.state, "--simulate"],
        "INVENTORY": [site.inventory],
        "STATE": [site.state],
        "SNAPSHOT": [site.path("snapshot.jsonl")],
        "LATER": [site.path("later.jsonl")],
        "OUT": [site.path("out")],
    }
    for name, lines in COMMANDS.items():
        for line in lines:
            words = [each for word in line.split() for each in stands_for.get(word, [word])]
            result = fabricctl(*words, "--json")
            assert result.out, f"{line}: {result.err}"
            document = json.loads(result.out)
            assert document["format"].split("/")[1] == name
            yield document


def _of_lab(site):
    with (
        patch.object(home, "RUN", site.state),
        patch.object(needs, "require_root", lambda: None),
    ):
        return fabricctl("lab", "status", "--name", "stored", "--json").json


def _of_watch():
    printer, found = Printer(as_json=True, simulated=True), (incident(1),)
    with redirect_stdout(io.StringIO()) as out:
        printer.started(found)
        printer.hear(cycle(opened=found, worsened=found, resolved=found), None)
        printer.say("A message")
        printer.action("A title", "A body")
        printer.stopped(Report())
    return map(json.loads, out.getvalue().splitlines())


def _fields(value, path=""):
    if isinstance(value, list):
        for each in value:
            yield from _fields(each, path)
    elif isinstance(value, dict):
        by_name = path.rpartition(".")[2] in _BY_NAME
        for name, inner in value.items():
            field = f"{path}.{'*' if by_name else name}".lstrip(".")
            yield field
            if by_name or name not in _AS_IN_REPORTS:
                yield from _fields(inner, field)
