"""Names and values stay text: in commands, in paths, and on the terminal."""

import re
from contextlib import suppress
from dataclasses import replace

import pytest

from fabricctl.api._change import make_plan
from fabricctl.api._connect import load_inventory
from fabricctl.cli.main import COMMANDS
from fabricctl.model.errors import FabricctlError
from fabricctl.model.options import Options
from fabricctl.model.requests import Cli
from fabricctl.sim.transport import SimSession
from tests.fuzz.workspace import PAIR
from tests.support import fabricctl

HOSTILE = (
    *("x;evil", "x|evil", "x evil", "x\nevil", "$(evil)", "`evil`", "x'evil", "x>evil"),
    *("-oevil", "{{evil}}", "../evil", "/evil", "x\x1b[2Jevil", "x\u202eevil"),
)
NAMED = """\
version: 1
ssh: {user: <ops>, password_env: <PASSWORD>}
groups: {<racked>: {}}
fabrics:
  <compute>: {kind: roce, profile: <training>}
hosts:
  <gpu1>:
    address: <node1>
    groups: [<racked>]
    nics:
      <rail0>: {fabric: <compute>, netdev: <eth1>, rdma: <mlx5_0>, pci: <0000:17:00.0>}
switches:
  <leaf1>: {fabric: <compute>, os: <eos>}
links:
  - {a: "<gpu1>:<rail0>", b: "<leaf1>:<Ethernet1>"}
"""
# Clears the screen, sets the title, and reverses the line.
ESCAPES = "\x1b[2J\x1b]0;x\x07\x9b\u202e"
ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def _named(old="", new=""):
    quoted = ascii(new).strip("'\"")
    text = re.sub("<(.*?)>", lambda m: f"\0{quoted if m[1] == old else m[1]}\0", NAMED)
    return "\n".join(line.replace("\0", "" if '"' in line else '"') for line in text.split("\n"))


@pytest.mark.parametrize("name", sorted(set(re.findall("<(.*?)>", NAMED)) - {"training"}))
def test_an_inventory_takes_no_name_with_syntax_in_it(tmp_path, name):
    """These are what ssh, srun, kubectl, scontrol, Ansible and `-o DIR` are given."""
    options = Options(inventory=tmp_path / "inventory.yml")
    options.inventory.write_text(_named())
    load_inventory(options)
    for hostile in HOSTILE:
        options.inventory.write_text(_named(name, hostile))
        with suppress(FabricctlError):
            load_inventory(options)
            # A space only parts two names.
            assert hostile == "x evil"


@pytest.mark.parametrize("hostile", [each for each in HOSTILE if len(each.split()) == 1])
def test_nor_do_the_arguments_that_name_things(tmp_path, hostile):
    (path := tmp_path / "inventory.yml").write_text(_named("training", hostile))
    for words in (
        ("audit", "--simulate", f"--hosts={hostile}"),
        ("render", "-i", path, "-o", tmp_path / "out"),
        ("rollback", "--simulate", "--", hostile),
    ):
        result = fabricctl(*words)
        assert result.code == 2 and not ACTIVE.search(result.err), words
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("name", ["sonic", "cumulus", "eos", "nxos", "junos"])
@pytest.mark.parametrize("tail", [";evil", "|evil", ">evil", "?evil", "$(evil)"])
def test_the_names_of_a_switchs_objects_are_never_typed_as_syntax(recorded, name, tail):
    """A plan detaches these objects, and its undo attaches them again."""
    fabric, named = recorded(name), re.compile(r"(?i)fabricctl[_-][\w-]+")
    said = fabric.exchanges["leaf1"]
    own = [(q, replace(r, out=named.sub(lambda m: m[0] + tail, r.out))) for q, r in said]
    assert own != said
    plan = make_plan(fabric.site(fabric.exchanges | {"leaf1": own}, drifted=True))
    edits = [edit for step in plan.steps for edit in step.edits]
    for command in (each for edit in edits for each in (*edit.commands, *edit.undo)):
        if isinstance(command, Cli):
            bare = re.sub('"[^"]*"', "", command.line) if name == "junos" else command.line
            assert tail[0] not in bare
        elif "evil" in str(command):
            # One argument of a program that is no shell.
            assert command.argv[0] in ("sonic-db-cli", "nv"), command


FILES = "--html page.html --junit junit.xml --prometheus metrics.prom"
ON = "--simulate"
EVERY_COMMAND = (
    f"discover --hosts gpu[1-2] {ON}",
    f"topology --hosts gpu[1-2] {ON}",
    f"snapshot -o before {ON}",
    f"plan -v -o plan.json {ON}",
    f"apply -v --yes --allow-disruption --no-probe {ON}",
    f"resume last --yes {ON}",
    f"snapshot -o after {ON}",
    "diff before after",
    f"audit --record --since 1h {FILES} {ON}",
    f"counters {ON}",
    f"profile import {ON}",
    f"probe --detect 5% -o flows {ON}",
    f"locate flows {ON}",
    f"smoke --pattern p2p {ON}",
    f"diagnose --no-smoke --json {ON}",
    f"health-check --limit gpu1 {ON}",
    f"explain log {ON} -i inventory.yml",
    f"sudoers --exact {ON}",
    f"watch --for 1s {ON}",
    f"history --changes {ON}",
    f"history {ON}",
    f"healing list {ON}",
    f"rollback last --yes {ON}",
    f"unlock --force {ON}",
    "runs",
)
HEAR_NO_DEVICE = {
    *("demo", "validate", "render", "checks", "monitoring", "schedule", "playbooks", "sim", "lab"),
    *("schema", "completion"),
}


def test_no_command_lets_a_device_drive_the_terminal(tmp_path, monkeypatch):
    assert COMMANDS.keys() <= {line.split()[0] for line in EVERY_COMMAND} | HEAR_NO_DEVICE
    batch, calls = SimSession.batch, []

    def hostile(reply):
        in_json = r"\u001b[2J\u001b]0;x\u0007\u009b\u202e"
        tail = in_json if reply.out.startswith(("{", "[")) else ESCAPES
        out = re.sub(r'(?<=")(leaf1|gpu2|swp2)(?=")', lambda m: m[0] + tail, reply.out)
        # The firmware changes with each command, so that comparisons have it to tell.
        told = f"{len(calls)}{ESCAPES}"
        free = ("fw_ver", "board_id", "hostname", "osrelease", "version")
        files = {p: told + t if p.endswith(free) else t for p, t in reply.files.items()}
        return replace(reply, out=out, err=reply.err and ESCAPES + reply.err, files=files)

    monkeypatch.setattr(SimSession, "batch", lambda *a, **k: list(map(hostile, batch(*a, **k))))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inventory.yml").write_text(PAIR)
    (tmp_path / "log").write_text(f"gpu1:1:2 [0] NCCL WARN NET/IB : No device found. {ESCAPES}\n")
    spelt_out = set()
    for line in EVERY_COMMAND:
        calls.append(line)
        result = fabricctl(*line.split())
        assert "Usage:" not in result.err
        assert not ACTIVE.search(result.out + result.err), line
        spelt_out |= {line.split()[0]} if "[2J" in result.out + result.err else set()
    assert spelt_out >= {"audit", "diff", "diagnose"}
    for path in filter(lambda path: path.name != "log", tmp_path.iterdir()):
        assert not ACTIVE.search(path.read_text()), path
