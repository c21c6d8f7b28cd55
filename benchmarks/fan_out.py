"""`apply` and `audit` over real SSH, beside pdsh and an Ansible playbook that make the same reads.

    python benchmarks/fan_out.py [--hosts 128] [--only audit,pdsh]
    python benchmarks/fan_out.py --limits [--hosts 4000] [--open-files 1024] [--jump ProxyJump]

Needs root, sshd, pdsh and ansible-core. Each host is an sshd in network, mount and process
namespaces of its own, with eight NICs that are files and stand-in tools. `apply` takes the hosts
from the factory's settings to the profile, pdsh repeats its readings and writes, and `audit` must
then find the hosts healthy.

Every host's work falls on this machine's cores, so the times follow CPU and not the network. The
tools answer at once, where `mstconfig` on a card would not. Logins are root's, by key, with no PAM.

`--limits` shows that open files, threads and memory suffice, and runs no peer. Logins and writes
are real, on lighter hosts: each has one Soft-RoCE NIC with one wrong setting, all share an sshd
that gives each login its host's mounts, and keys are P-256. fabricctl may open only so many files,
and goes through a jump host that takes three new connections at once. The first hundred hosts of
each thousand use a ProxyCommand, which connects for each login. The others share one ProxyJump.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import _peers
from _fixture import Fixture, inventory
from _sshd_hosts import Hosts, isolate, require

MOST_OF_PDSH, LEAST_SPEEDUP = 1.5, 20
CONTESTANTS = ("plan", "apply", "audit", "pdsh", "playbook", "pdsh-apply")
JUMPS = ("both", "ProxyCommand", "ProxyJump", "none")
DRIFTED = "sys/kernel/config/rdma_cm/rxe0/ports/1/default_roce_tos"


class Cost(NamedTuple):
    wall_s: float
    controller_s: float
    hosts_s: float
    files: int
    threads: int
    memory_mb: float

    @property
    def cpu_s(self) -> float:
        return self.controller_s + self.hosts_s


def measure(folder: Path, hosts: Hosts, argv: Sequence[str]) -> tuple[Cost, str]:
    """With what it printed. Files, threads and memory are the most seen in its first process."""
    before, files, threads, memory_kb = hosts.cpu(), 0, 0, 0
    start = time.perf_counter()
    with (folder / "printed").open("w") as out, (folder / "errors").open("w") as errors:
        child = subprocess.Popen(
            argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=errors
        )
    while child.returncode is None:
        with suppress(OSError, subprocess.TimeoutExpired):
            files = max(files, len(os.listdir(f"/proc/{child.pid}/fd")))
            threads = max(threads, len(os.listdir(f"/proc/{child.pid}/task")))
            for peak in re.findall(
                r"VmHWM:\s*(\d+)", Path(f"/proc/{child.pid}/status").read_text()
            ):
                memory_kb = int(peak)
            child.wait(0.2)
        child.poll()
    wall_s = time.perf_counter() - start
    printed = (folder / "printed").read_text(errors="replace")
    if child.returncode:
        said = printed[:3000] + (folder / "errors").read_text(errors="replace")[-3000:]
        sys.exit(f"{' '.join(argv)[:100]} exited with {child.returncode}:\n{said}")
    controller_s, hosts_s = (now - then for now, then in zip(hosts.cpu(), before, strict=True))
    return Cost(wall_s, controller_s, hosts_s, files, threads, memory_kb / 1024), printed


def check_planned(printed: str, count: int) -> None:
    plan = json.loads(printed)
    if (
        len({change["component"].partition(":")[0] for change in plan["changes"]}) != count
        or plan["unchecked"]
    ):
        sys.exit(f"plan has no change for some host: {printed[:3000]}")


def check_applied(printed: str, count: int) -> None:
    run = json.loads(printed)
    if run["status"] != "applied" or len(run["devices"]) != count or run["unchecked"]:
        sys.exit(f"apply did not change every host: {printed[:3000]}")


def check_audited(printed: str, count: int) -> None:
    report = json.loads(printed)
    if report["status"] != "healthy" or report["coverage"]["devices"]["checked"] != count:
        sys.exit(f"audit did not find every host healthy: {printed[:3000]}")


def check_returned(lines: Mapping[str, set[str]], expected: Mapping[str, set[str]]) -> None:
    for name, wanted in expected.items():
        got = {line.strip() for line in lines[name]}
        if missing := {line.strip() for line in wanted} - got - {""}:
            sys.exit(f"A peer left out {len(missing)} lines of {name}, such as {min(missing)!r}")


def contest(folder: Path, args: argparse.Namespace) -> dict[str, Cost]:
    nics, adapter = (1, "soft-roce") if args.limits else (8, "connectx-7")
    (folder / "inventory.yml").write_text(inventory(args.hosts, nics, adapter))
    fixture = Fixture(folder, nics, adapter)
    names, audited = fixture.names, fixture.audited
    jump = args.jump if args.limits and args.jump != "none" else ""
    hosts = Hosts(folder, names, shared=args.limits, jump=jump)
    configured = args.limits or "apply" not in args.only
    expected = {
        name: fixture.write(name, hosts.root(name), configured=configured) for name in names
    }
    for name in names if args.limits and "apply" in args.only else ():
        (hosts.root(name) / DRIFTED).write_text("0\n")
    hosts.start()
    print(f"{len(names):,} hosts with {nics} NICs: {len(audited)} reads", end=" ")
    print(f"of {len(_peers.kinds(audited))} kinds on each", flush=True)

    ours = ["prlimit", f"--nofile={args.open_files}", sys.executable, "-m", "fabricctl"]
    flags = ["--json", "--state-dir", "state", "--transport", args.transport]
    flags += ["--forks", args.forks] if args.forks else []
    all_written = {name: {_peers.WRITTEN} for name in names}
    entries: dict[str, tuple[list[str], Callable[[str], None]]] = {
        "plan": ([*ours, "plan", *flags], lambda printed: check_planned(printed, len(names))),
        "apply": (
            [*ours, "apply", "--yes", "--allow-disruption", "--no-probe", *flags],
            lambda printed: check_applied(printed, len(names)),
        ),
        "audit": ([*ours, "audit", *flags], lambda printed: check_audited(printed, len(names))),
        "pdsh": (
            _peers.pdsh(folder, names, _peers.reading(audited)),
            lambda printed: check_returned(_peers.pdsh_lines(printed), expected),
        ),
        "pdsh-apply": (
            _peers.pdsh(folder, names, _peers.applying(fixture.applied)),
            lambda printed: check_returned(_peers.pdsh_lines(printed), all_written),
        ),
        "playbook": (
            _peers.playbook(folder, names, audited),
            lambda printed: check_returned(_peers.playbook_lines(printed), expected),
        ),
    }
    # The two quick ones take turns, so that a change in the machine's load meets both.
    order = ["plan", "apply", "pdsh-apply", *["audit", "pdsh"] * args.runs, "playbook"]
    costs: dict[str, list[Cost]] = {}
    for name in (name for name in order if name in args.only):
        argv, check = entries[name]
        cost, printed = measure(folder, hosts, argv)
        check(printed)
        costs.setdefault(name, []).append(cost)
        print(f"{name}: done and checked in {cost.wall_s:.1f} s", flush=True)
    if jump:
        print(f"the jump host turned connections away: {'yes' if hosts.throttled() else 'no'}")
    return {name: Cost(*map(median, zip(*each, strict=True))) for name, each in costs.items()}


def judge(costs: Mapping[str, Cost]) -> int:
    heading = f"{'':<11}{'wall s':>9}{'CPU s':>9}{'controller':>12}{'hosts':>9}"
    print(f"{heading}{'MB':>7}{'files':>7}{'threads':>9}")
    for name, cost in costs.items():
        times = f"{cost.wall_s:9.1f}{cost.cpu_s:9.1f}{cost.controller_s:12.1f}{cost.hosts_s:9.1f}"
        print(f"{name:<11}{times}{cost.memory_mb:7.0f}{cost.files:7.0f}{cost.threads:9.0f}")
    missed = False
    for slower, faster, target, is_met in (
        ("apply", "pdsh-apply", "", lambda ratio: True),
        ("audit", "pdsh", f"; target: at most {MOST_OF_PDSH}", lambda r: r <= MOST_OF_PDSH),
        ("playbook", "audit", f"; target: at least {LEAST_SPEEDUP}", lambda r: r >= LEAST_SPEEDUP),
    ):
        if slower in costs and faster in costs:
            a, b = costs[slower], costs[faster]
            ratio = a.wall_s / b.wall_s
            print(f"{slower} / {faster}: {ratio:.2f} x the time", end=", ")
            print(f"{a.cpu_s / b.cpu_s:.2f} x the CPU{target}")
            missed |= not is_met(ratio)
    return int(missed)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--hosts", type=int, help="128, or 4000 with --limits")
    parser.add_argument("--only", type=lambda text: text.split(","), help=",".join(CONTESTANTS))
    parser.add_argument("--runs", type=int, help="of audit and pdsh, whose medians count: 3")
    parser.add_argument("--transport", choices=("paramiko", "openssh"), default="paramiko")
    parser.add_argument("--forks", help="fabricctl's, in place of its default")
    parser.add_argument("--limits", action="store_true")
    parser.add_argument("--open-files", type=int, default=1024)
    parser.add_argument("--jump", choices=JUMPS, default=JUMPS[0])
    args = parser.parse_args()
    args.hosts = args.hosts or (4000 if args.limits else 128)
    args.runs = args.runs or (1 if args.limits else 3)
    possible = CONTESTANTS[:3] if args.limits else CONTESTANTS
    # An `apply` begins with all the work of a `plan`.
    args.only = args.only or possible[args.limits :]
    if not set(args.only) <= set(possible):
        parser.error(f"--only takes {','.join(possible)}")
    if {"plan", "pdsh-apply"} & set(args.only) and "apply" not in args.only:
        parser.error("plan and pdsh-apply need apply, without which there is nothing to change")
    # The kernel keeps 1,024 neighbours for all namespaces together, and a host takes two.
    if not 2 <= args.hosts <= (9999 if args.limits else 400):
        parser.error("--hosts goes from 2 to 400, or to 9999 with --limits")
    return args


def main() -> int:
    args = arguments()
    folder = isolate()
    programs = {"pdsh": "pdsh", "playbook": "ansible-playbook"}
    require(*(program for name, program in programs.items() if name in args.only))
    return judge(contest(folder, args))


if __name__ == "__main__":
    sys.exit(main())
