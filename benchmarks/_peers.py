"""The reads of an audit, as one script for pdsh and as a playbook.

Both know the NICs beforehand, read all files in one `grep`, wait for no counter and judge nothing.
The peer of an apply sends the same readings and writes through pdsh, all in one login. It takes no
lock, arms no timer, keeps no journal and waits for no other host.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from fabricctl.drivers.posix import SCRIPT
from fabricctl.model.requests import Files, Request, Run

ANSIBLE_FORKS = 50
WRITTEN = "every write succeeded"
_NIC = re.compile(r"eth\d+|mlx5_\d+|0000:\w\w:00\.0")


def kinds(audited: Sequence[Request]) -> dict[str, list[str]]:
    """Lines of shell by kind of read: the same command for each NIC is one kind."""
    first = list(dict.fromkeys(audited))
    again = [request for request in first if audited.count(request) > 1]
    found = defaultdict(list)
    found["links"].append(f"realpath -qe {_patterns(first, links=True)}")
    found["files"].append(f"grep -Hs '' {_patterns(first, links=False)}")
    for request in first:
        if isinstance(request, Run):
            # pdsh loses the end of a line at a NUL.
            line = shlex.join(request.argv) + r" | tr '\0' '\n'" * ("-zoE" in request.argv)
            found[_NIC.sub("NIC", line)].append(line)
    if again:
        found["counters again"] = [
            f"grep -Hs '' {_patterns(again, links=False)}",
            *(shlex.join(request.argv) for request in again if isinstance(request, Run)),
        ]
    return found


def _patterns(requests: Iterable[Request], *, links: bool) -> str:
    wanted = (r for r in requests if isinstance(r, Files) and r.links == links)
    return " ".join(dict.fromkeys(pattern for r in wanted for pattern in r.patterns))


def reading(audited: Sequence[Request]) -> str:
    return "\n".join(line for lines in kinds(audited).values() for line in lines)


def applying(applied: Sequence[Request]) -> str:
    """A reading that comes again is a function, as the whole would not fit in one argument."""
    parts: list[list[Request]] = []
    for request in applied:
        is_transaction = isinstance(request, Run) and SCRIPT in request.argv
        if is_transaction or (isinstance(request, Files) and request.links):
            parts.append([])
        parts[-1] += [] if is_transaction else [request]
    bodies = [
        reading(part) if isinstance(part[0], Files) else "\n".join(map(_write, part))
        for part in filter(None, parts)
    ]
    names = {body: f"part{number}" for number, body in enumerate(dict.fromkeys(bodies))}
    functions = (f"{name}() {{\n{body}\n}}" for body, name in names.items())
    return "\n".join((*functions, *map(names.__getitem__, bodies), f"echo {WRITTEN}"))


def _write(request: Request) -> str:
    assert isinstance(request, Run)
    feed = f"printf %s {shlex.quote(request.stdin)} | " if request.stdin else ""
    return f"{feed}{shlex.join(request.argv)} || exit"


def pdsh(folder: Path, names: Sequence[str], script: str) -> list[str]:
    # pdsh fills in %h and its like.
    script = script.replace("%", "%%")
    (folder / "pdsh_hosts").write_text("".join(f"{name}\n" for name in names))
    ssh = f"PDSH_SSH_ARGS=-F {folder}/ssh_config %h"
    return ["env", ssh, "pdsh", "-R", "ssh", "-t", "0", "-w", f"^{folder}/pdsh_hosts", script]


def pdsh_lines(printed: str) -> dict[str, set[str]]:
    lines = defaultdict(set)
    for line in printed.split("\n"):
        name, _, text = line.partition(": ")
        lines[name].add(text)
    return lines


def playbook(folder: Path, names: Sequence[str], audited: Sequence[Request]) -> list[str]:
    tasks = [
        {
            "name": f"read {number}",
            # A read that finds nothing exits with 1.
            "ansible.builtin.shell": {"cmd": "\n".join((*lines, "true"))},
            "changed_when": False,
        }
        for number, lines in enumerate(kinds(audited).values())
    ]
    play = {"hosts": "all", "gather_facts": False, "tasks": tasks}
    (folder / "reads.yml").write_text(json.dumps([play]))
    (folder / "ansible_hosts").write_text("".join(f"{name}\n" for name in names))
    (folder / "ansible.cfg").write_text(
        f"[defaults]\nforks = {ANSIBLE_FORKS}\ninventory = ansible_hosts\ntimeout = 600\n"
        f"interpreter_python = /usr/bin/python3\nhome = {folder}/ansible\n"
        f"[ssh_connection]\npipelining = true\ncontrol_path_dir = {folder}/control\n"
        f"ssh_args = -F {folder}/ssh_config -o ControlMaster=auto -o ControlPersist=600\n"
    )
    return ["ansible-playbook", "-v", "reads.yml"]


def playbook_lines(printed: str) -> dict[str, set[str]]:
    lines = defaultdict(set)
    for name, result in re.findall(r"(?m)^ok: \[(\w+)\] => (.*)", printed):
        lines[name].update(json.loads(result)["stdout_lines"])
    return lines
