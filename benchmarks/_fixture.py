"""Writes out simulated hosts as real files and stand-in tools, for a real sshd to serve.

The model answers only while they are written. At run time a tool is one `case` of a shell script.
"""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from fabricctl.api import Options
from fabricctl.api._audit import run_audit
from fabricctl.api._change import apply_plan
from fabricctl.api._connect import Site, load_inventory
from fabricctl.model.requests import Files, Reply, Request, Run
from fabricctl.sim.device import Login
from fabricctl.sim.fabric import SimFabric
from fabricctl.sim.host.machine import SimHost
from fabricctl.sim.host.tree import File, Link, Node
from fabricctl.sim.transport import SimTransport
from fabricctl.snapshot.recording import Recorder

# These are the machine's own, and work on the fixture's files.
REAL = {"chmod", "df", "grep", "id", "mkdir", "printenv", "sh", "sync", "tee"}
# Run by `sh`, which the model answers as a whole.
DEVINFO = Run(("sh", "-c", "ibv_devinfo -v | grep -E 'hca_id:|max_qp:'"))
TREES = ("/sys", "/etc", "/run", "/dev/infiniband", "/proc/sys/net", "/proc/driver")
# A file here says that the write of that number was made.
WRITTEN = "/run/written"


def inventory(hosts: int, nics: int, adapter: str) -> str:
    lines = ["version: 1", "ssh: {config_file: ssh_config}", "fabrics:"]
    lines += ["  compute: {kind: roce, profile: training}", "hosts:"]
    lines += [f"  gpu[0001-{hosts:04}]:", "    nics:"]
    lines += [
        f"      rail{rail}: {{fabric: compute, netdev: eth{rail + 1}, adapter: {adapter}}}"
        for rail in range(nics)
    ]
    return "\n".join(lines) + "\n"


def is_stand_in(request: Request) -> bool:
    return isinstance(request, Run) and request.argv[0] not in REAL


class Fixture:
    """Learns what `apply` and `audit` ask of one host, and then writes out any of them."""

    def __init__(self, folder: Path, nics: int, adapter: str) -> None:
        self._folder = folder
        self._fabric = SimFabric(load_inventory(Options(inventory=folder / "inventory.yml")))
        self.names = list(self._fabric.inventory.hosts)
        # Files that are never written are hard links to one copy of their text.
        self._copies: dict[str, str] = {}
        (folder / "one.yml").write_text(inventory(1, nics, adapter))
        options = Options(inventory=folder / "one.yml", state_dir=folder / "learning")
        one = load_inventory(options)
        recorder = Recorder(SimTransport(SimFabric(one)))
        site = Site(options, one, recorder, frozenset(one.hosts))
        apply_plan(site, allow_disruption=True, probe=False)
        self.applied = [request for request, _ in recorder.recording.exchanges.pop(self.names[0])]
        run_audit(site)
        self.audited = [request for request, _ in recorder.recording.exchanges[self.names[0]]]
        self._learn(SimFabric(one).device(self.names[0]), [*self.applied, *self.audited])

    def _learn(self, host: SimHost, asked: Sequence[Request]) -> None:
        """Which requests are writes, and whose replies each of those changes."""
        self._writes: list[Run] = []
        self._reads: list[Request] = [DEVINFO]
        for request in dict.fromkeys(asked):
            if isinstance(request, Run) and request.argv[:2] == ("sh", "-c"):
                continue
            before = repr(host.state)
            _ask(host, request)
            if repr(host.state) != before:
                self._writes.append(request)
            elif isinstance(request, Files) or is_stand_in(request):
                self._reads.append(request)
        host = SimFabric(host.fabric.inventory).device(host.name)
        self._moved: dict[Run, list[Request]] = {}
        for write in self._writes:
            reads = self._reads if is_stand_in(write) else ()
            before = [_ask(host, read) for read in reads]
            _ask(host, write)
            self._moved[write] = [
                read for read, old in zip(reads, before, strict=True) if _ask(host, read) != old
            ]

    def write(self, name: str, root: Path, *, configured: bool) -> set[str]:
        """Gives the lines that a full reading must hold, once the host is configured."""
        host = self._fabric.device(name)
        for write in self._writes:
            # A plain file system cannot fill a folder on `mkdir`, as configfs does.
            exposes = write.argv[0] == "mkdir" and write.argv[-1].startswith("/sys/")
            if configured or exposes:
                _ask(host, write)
        walk, seen = host.walk(root=True), set[str]()
        for path in TREES:
            with suppress(FileNotFoundError):
                self._dump(str(root), path, walk.find(path)[1], seen)
        self._write_tools(host, root / "bin", () if configured else self._writes)
        expected = {line for read in self.audited for line in _lines(read, _ask(host, read))}
        del self._fabric.built[name]
        return expected

    def _dump(self, root: str, path: str, node: Node, seen: set[str]) -> None:
        while callable(node):
            node = node()
        if isinstance(node, Link):
            if node.target != path:
                os.symlink(node.target, root + path)
            if node.target not in seen:
                self._dump(root, node.target, node.node, seen)
        elif isinstance(node, str | File):
            # A file that the kernel refuses to read is left out.
            with suppress(OSError):
                text = node if isinstance(node, str) else node.read()
                if isinstance(node, File) and node.write:
                    Path(root + path).write_text(text)
                else:
                    os.link(self._copy(text), root + path)
        elif path not in seen:
            seen.add(path)
            os.makedirs(root + path, exist_ok=True)
            for name, entry in node.items():
                self._dump(root, f"{path}/{name}", entry, seen)

    def _copy(self, text: str) -> str:
        if text not in self._copies:
            path = self._folder / "texts" / str(len(self._copies))
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            self._copies[text] = str(path)
        return self._copies[text]

    def _write_tools(self, host: SimHost, folder: Path, writes: Iterable[Run]) -> None:
        tools = [read for read in self._reads if isinstance(read, Run)]
        actions = {read: _printing(_ask(host, read)) for read in tools}
        for number, write in enumerate(writes):
            old = {read: _ask(host, read) for read in self._moved[write]}
            steps = [f": >{WRITTEN}{number}"]
            reply = _ask(host, write)
            for read in old:
                new = _ask(host, read)
                if isinstance(read, Run):
                    newer = f"if [ -e {WRITTEN}{number} ]; then {_printing(new)}; fi"
                    actions[read] = f"{newer}; {actions[read]}"
                    continue
                changed = new.files.items() - old[read].files.items()
                steps += [f"printf %s {shlex.quote(text)} >{path}" for path, text in changed]
            if is_stand_in(write):
                actions[write] = "; ".join((*steps, _printing(reply)))
        cases = defaultdict(list)
        for request, action in actions.items():
            program, *words = ("ibv_devinfo", "-v") if request == DEVINFO else request.argv
            # The route that carries the login is asked for by its real addresses.
            anywhere = words[:3] == ["-j", "route", "get"]
            pattern = "'-j route get '*" if anywhere else shlex.quote(" ".join(words))
            cases[program].append(f"{pattern}) {action} ;;\n")
        folder.mkdir()
        for program, arms in cases.items():
            refusal = 'echo "the fixture has no answer to: $0 $*" >&2; exit 64\n'
            (folder / program).write_text(
                f'#!/bin/sh\ncase "$*" in\n{"".join(arms)}esac\n{refusal}'
            )
            (folder / program).chmod(0o755)


def _ask(host: SimHost, request: Request) -> Reply:
    return host.handle(request, Login())


def _printing(reply: Reply) -> str:
    steps = [f"printf %s {shlex.quote(reply.out)}"]
    steps += [f"printf %s {shlex.quote(reply.err)} >&2"] if reply.err else []
    return "; ".join((*steps, f"exit {reply.status}"))


def _lines(request: Request, reply: Reply) -> list[str]:
    """As a tool prints them, or `grep -H` or `realpath` for the files that the fixture has."""
    if isinstance(request, Run):
        of_fixture = is_stand_in(request) or any(w.startswith("/sys/") for w in request.argv)
        return reply.out.splitlines() if of_fixture else []
    files = {path: text for path, text in reply.files.items() if path.startswith(TREES)}
    if request.links:
        return list(files.values())
    return [f"{path}:{line}" for path, text in files.items() for line in text.splitlines()]
