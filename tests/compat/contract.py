"""What is promised, read from the product. `make contract` adds what is new to contract.yml."""

import ast
import inspect
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import typer
import yaml

from fabricctl import api
from fabricctl.api._connect import _kinds
from fabricctl.cli import main
from fabricctl.drivers import posix
from fabricctl.drivers.host import boot, memlock
from fabricctl.drivers.switch import _cli
from fabricctl.drivers.switch.cumulus import settings as cumulus
from fabricctl.drivers.switch.linux import boot as switch_boot
from fabricctl.drivers.switch.nxos import config as nxos
from fabricctl.explain.advice import ADVICE
from fabricctl.model import vocabulary
from fabricctl.model.findings import Report, Unchecked
from fabricctl.report import metrics
from fabricctl.watch import exporter
from fabricctl.watch.healing import schedulers
from tests.compat.printed import printed_fields
from tests.monitoring.support import cycle, finding, full_report
from tests.support import ROOT

FILE = Path(__file__).with_name("contract.yml")
HEADING = """\
# Promised for ever: see docs/compatibility.md. `make contract` adds, and never removes.
"""
DEVICE_FILES = (*boot.PATHS, memlock.FILE, *switch_boot.FILES)
COLLECTION = ROOT / "playbooks/ansible_collections/fabricctl/rdma"


def sources():
    return (path.read_text() for path in (ROOT / "fabricctl").rglob("*.py"))


def python_api():
    yield "api", api.__all__
    for name in api.__all__:
        parameters = inspect.signature(getattr(api, name)).parameters.values()
        yield f"api {name}", [_argument(*each) for each in enumerate(parameters)]


def _argument(position, parameter):
    """With its position if it can be given by that, and its default."""
    place = "" if parameter.kind is parameter.KEYWORD_ONLY else f"{position}:"
    star = "*" * (parameter.kind is parameter.VAR_POSITIONAL)
    default = "..." if callable(parameter.default) else repr(parameter.default)
    return f"{place}{star}{parameter.name}" + f"={default}" * (parameter.default != parameter.empty)


def commands(command=None, path="fabricctl"):
    command = command or typer.main.get_command(main.build(list(main.COMMANDS)))
    words = []
    positional = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        if each in positional:
            words.append(name := f"arg{positional.index(each) + 1}")
        else:
            name = max(each.opts, key=len)
            words += [flag + "=" * (not each.is_flag) for flag in each.opts + each.secondary_opts]
        record = each.get_help_record(typer.Context(command))
        for choices in re.findall(r"<([\w.-]+(?:\|[\w.-]+)+)>", record[0] if record else ""):
            words += [f"{name}={choice}" for choice in choices.split("|")]
        words += [f"${each.envvar}"] if each.envvar else []
    yield path, words
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")


def exit_codes():
    reports = (Report(), Report((finding(),)), Report(unchecked=(Unchecked("a", "b"),)))
    codes = {report.status: report.exit_code for report in reports}
    codes |= {"refused": main.REFUSED, "bug": main.BUG, "interrupted": main.INTERRUPTED}
    yield "exit codes", [f"{name}={code}" for name, code in codes.items()]


def metric_labels():
    watch = exporter.Exporter(None, dict.fromkeys(("failing_receivers", "components_out"), int))
    watch.hear(cycle(), None)
    families = [*watch.collect(), *metrics.families({"audit": (full_report(), 0)})]
    declared = {*metrics.HELP, *(f"watch_{name}" for name in exporter.HELP)}
    assert {each.name.removeprefix("fabricctl_") for each in families} == declared
    for family in families:
        yield f"metric {family.name}", sorted({n for each in family.samples for n in each.labels})


def names():
    literal = re.compile(r'\bFinding\(\s*"([a-z-]+)"')
    kinds = {kind for text in sources() for kind in literal.findall(text)}
    notes = (ROOT / "fabricctl/profile/notes.py").read_text()
    kinds |= set(re.findall(r'yield \(?\s*"([a-z-]+)",', notes))
    kinds |= {*_kinds(), *ADVICE}
    yield "finding kinds", sorted(kinds)
    yield "settings", [each.name for each in vocabulary.SETTINGS]
    yield "counters", [each.name for each in vocabulary.COUNTERS]
    prefixes = (_cli.ANY_MARKER, cumulus.OURS, nxos.OURS, schedulers.KEY)
    yield "left on devices", [posix.DIRECTORY, *DEVICE_FILES, *prefixes]


def schema_fields():
    for path in sorted(ROOT.glob("schemas/*.json")):
        schema = json.loads(path.read_text())
        yield f"schema {path.stem}", list(_fields(schema, schema["$defs"]))


def _fields(part, defined, path=""):
    """By their paths, so that renaming a class breaks no promise."""
    if "$ref" in part:
        name = part["$ref"].rpartition("/")[2]
        # The keys of `settings` are the same everywhere, and are listed once.
        if not name.startswith("settings") or path == "settings":
            yield from _fields(defined[name], defined, path)
    for name, field in part.get("properties", {}).items():
        if not field.get("$ref", "").startswith("#/$defs/settings."):
            yield (inner := f"{path}.{name}".lstrip("."))
            yield from _fields(field, defined, inner)
    yield from (f"{path}={value}" for value in part.get("enum", ()) if isinstance(value, str))
    for inner in (*part.get("anyOf", ()), part.get("items"), part.get("additionalProperties")):
        yield from _fields(inner, defined, path) if isinstance(inner, dict) else ()


def ansible():
    folders = (COLLECTION / "plugins" / name for name in ("doc_fragments", "modules"))
    for path in sorted(path for folder in folders for path in folder.glob("*.py")):
        texts = {
            node.targets[0].id: yaml.safe_load(node.value.value)
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Assign)
            and getattr(node.targets[0], "id", "") in ("DOCUMENTATION", "RETURN")
        }
        options = texts["DOCUMENTATION"].get("options") or {}
        returned = (f"returns {name}" for name in texts.get("RETURN", ()))
        yield f"ansible {path.parent.name} {path.stem}", [*options, *returned]
    for path in sorted(COLLECTION.glob("roles/*/meta/argument_specs.yml")):
        options = yaml.safe_load(path.read_text())["argument_specs"]["main"]["options"]
        yield f"ansible roles {path.parents[1].name}", list(options)
    yield "ansible playbooks", sorted(path.stem for path in COLLECTION.glob("playbooks/*.yml"))


def offered(scratch):
    parts = (python_api, commands, exit_codes, metric_labels, names, schema_fields, ansible)
    return joined(*(part() for part in parts), printed_fields(scratch))


def joined(*contracts):
    whole = defaultdict(dict)
    for contract in contracts:
        for subject, words in contract:
            whole[subject] |= dict.fromkeys(words)
    return {subject: list(words) for subject, words in whole.items()}


def promised():
    return yaml.safe_load(FILE.read_text())


def lacking(contract, other):
    """What `contract` has and `other` has not."""
    return [
        *(subject for subject in contract if subject not in other),
        *(f"{s}: {word}" for s in other for word in contract.get(s, ()) if word not in other[s]),
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        now, before = offered(Path(folder)), promised() if FILE.exists() else {}
    whole = dict(sorted(joined(before.items(), now.items()).items()))
    FILE.write_text(HEADING + yaml.safe_dump(whole, default_flow_style=None, width=96))
    print("\n".join(f"Promised: {each}" for each in lacking(now, before)) or "Nothing is new.")
    if broken := lacking(before, now):
        raise SystemExit("\n".join(f"Broken: {each}" for each in broken))
