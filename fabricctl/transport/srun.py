"""Reaching Slurm's nodes as steps of a job: the user's own, or one that we hold on each node."""

import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from fabricctl.model.errors import FabricctlError
from fabricctl.model.inventory import Device
from fabricctl.model.ranges import expand
from fabricctl.model.requests import Reply, Request, Run
from fabricctl.transport.base import Session, Unreachable
from fabricctl.transport.launched import LaunchedLink, ask, known_as, require_host, require_programs
from fabricctl.transport.link import Link, last_line
from fabricctl.transport.process import Process
from fabricctl.transport.watchdog import timed_out

# How long srun has to end a step and tell slurmctld, before it is signalled.
GRACE_S = 3.0
ONE_TASK = ("--nodes=1", "--ntasks=1", "--job-name=fabricctl", "--chdir=/", "--mpi=none")
# srun takes options from its environment. These would garble our streams, or skip the command.
_FOR_STREAMS = re.compile(r"SLURM_(LABELIO|UNBUFFEREDIO|STD\w+MODE|DEBUG|BCAST|TEST_EXEC)")
# A job sets these for its own tasks, and they do not fit one task on one node.
_FOR_TASKS = re.compile(
    r"S(LURM|RUN)_(NTASKS\w*|NPROCS|NNODES|TASKS_PER_NODE|DISTRIBUTION|DIST_PLANESIZE|EXACT|HINT"
    r"|(CPUS|GPUS|TRES)_PER_(TASK|GPU)|(CPU|GPU|MEM|TRES)_BIND\w*)"
)
# Without these a step has all that its job has on the node.
_FOR_JOBS = re.compile(r"SLURM_(MEM_PER_\w+|GPUS\w*|GRES\w*|EXCLUSIVE|TIMELIMIT|CONSTRAINT)")
_CHATTER = r"task 0: Exited with exit code|srun: (Terminating|launch/slurm: _step_signal)"
_USABLE = re.compile(r"(idle|alloc|mix|comp|res|plan|maint)[a-z]*[-+$]?")
_ADVICE = {
    "account|invalid partition": "set SLURM_ACCOUNT and SLURM_PARTITION to ones that you may use",
    "qos|policy|time limit": "set SLURM_QOS, SLURM_TIMELIMIT or SLURM_GRES as your site asks",
    "busy|timed out|not available|immediately": "wait for the node, or run this inside your job "
    "on it (SLURM_JOB_ID=ID names one from outside)",
    "contact slurm controller|configuration source|slurm.conf": "check that `sinfo` works here",
    "expired|completing or completed|invalid job id": "the job is over: unset SLURM_JOB_ID, "
    "or start another with salloc",
}


def _advised(reason: str) -> str:
    fixes = (fix for sign, fix in _ADVICE.items() if re.search(sign, reason, re.IGNORECASE))
    return "; ".join(filter(None, (reason, next(fixes, ""))))


def _environment(*dropped: re.Pattern[str]) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not any(p.fullmatch(k) for p in dropped)}


def query(argv: Sequence[str], timeout: float, columns: int) -> list[list[str]]:
    """The last column is free text, whose later lines are no rows."""
    # The user's own defaults for these programs could hide what we ask for.
    text = ask(argv, timeout, _environment(re.compile(r"(SINFO|SQUEUE)_\w+")))
    rows = (line.split("|", columns - 1) for line in text.replace("\0", "").split("\n"))
    return [row for row in rows if len(row) == columns]


def as_reason(text: str, most: int) -> str:
    """For a node's Reason: one line, with nothing that Slurm or its listings take as syntax."""
    return " ".join(re.sub(r"[^\w\s.,:/%>()-]", "", text, flags=re.ASCII)[:most].split())


def _require_slurm() -> None:
    fix = "Run this on a login node of the cluster, or reach the hosts over SSH."
    require_programs("srun", ("srun", "sinfo", "squeue", "scancel"), fix)


@dataclass(frozen=True)
class Job:
    id: str
    nodes: tuple[str, ...]


def current_job(timeout: float) -> Job | None:
    """The allocation that we run in, if any."""
    _require_slurm()
    if not (job := os.environ.get("SLURM_JOB_ID", "")):
        return None
    fix = "Start one with salloc, or unset SLURM_JOB_ID to take idle nodes."
    if not re.fullmatch(r"[0-9]+", job):
        raise FabricctlError(f"SLURM_JOB_ID is {job[:40]!r}, which is not a job's number.", fix)
    try:
        rows = query(("squeue", "--noheader", f"--jobs={job}", "--format=%A|%T|%N"), timeout, 3)
    except Unreachable as error:
        raise FabricctlError(f"Slurm job {job} cannot be looked up: {error}", fix) from None
    for number, state, nodes in rows:
        if number == job and state == "RUNNING":
            return Job(job, tuple(expand(nodes)))
    raise FabricctlError(f"Slurm job {job}, which SLURM_JOB_ID names, is not running.", fix)


def _let_go(process: Process) -> bool:
    """Whether srun ended by itself. A signal could stop it before it has freed the node."""
    process.end_input()
    return process.wait(GRACE_S)


class Step(LaunchedLink):
    def __init__(self, job: str, node: str, release: Callable[[], None]) -> None:
        within = (f"--jobid={job}", "--overlap", "--whole", "--mem=0", "--cpu-bind=none")
        prefix = ("srun", *within, f"--nodelist={node}", *ONE_TASK, "--quiet", "/bin/sh", "-c")
        super().__init__("srun", prefix, _CHATTER, _advised)
        self._releases = [release]

    def hang_up(self) -> None:
        with self._lock:
            started = list(self._started)
        for process in started:
            process.end_input()

    def start(self, command: str) -> Process:
        env = _environment(_FOR_STREAMS, _FOR_TASKS, _FOR_JOBS)
        return self._spawn([*self._prefix, command], env)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            started, releases, self._releases = list(self._started), self._releases, []
        for process in started:
            _let_go(process)
        super().close()
        for release in releases:
            release()


@dataclass
class _Hold:
    """Our job on one node. Sessions share it, since a second job might have to wait for it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    process: Process | None = None
    job: str = ""
    users: int = 0


class SrunDialer:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._job = current_job(timeout)
        self._holds: dict[str, _Hold] = defaultdict(_Hold)
        self._lock = threading.Lock()
        self._closed = False

    def dial(self, device: Device) -> Link:
        require_host("srun", device)
        if self._job:
            if node := known_as(device.name, self._job.nodes):
                return Step(self._job.id, node, lambda: None)
            raise Unreachable(f"it is not in Slurm job {self._job.id}: leave it out with --limit")
        with self._lock:
            hold = self._holds[device.name]
        with hold.lock:
            try:
                node = self._take(device.name, hold)
            except BaseException as error:
                if not hold.users:
                    self._free(hold)
                if isinstance(error, Unreachable):
                    raise Unreachable(_advised(str(error))) from None
                raise
            hold.users += 1
            return Step(hold.job, node, lambda: self._release(hold))

    def own_jobs(self) -> set[str]:
        with self._lock:
            return {self._job.id} if self._job else {hold.job for hold in self._holds.values()}

    def close(self) -> None:
        with self._lock:
            self._closed = True
            holds = list(self._holds.values())
        for hold in holds:
            if process := hold.process:
                process.end_input()
        for hold in holds:
            self._free(hold)

    def _take(self, name: str, hold: _Hold) -> str:
        names = ",".join(dict.fromkeys((name, name.partition(".")[0])))
        asked = ("sinfo", "--noheader", "--Node", f"--nodes={names}", "--format=%N|%P|%T|%E")
        listed = query(asked, self._timeout, 4)
        if not (rows := [row for row in listed if row[0].lower() in names.lower().split(",")]):
            raise Unreachable("Slurm offers you no such node: name it as `sinfo -N` does")
        node, partition, state, why = max(rows, key=lambda row: row[1].endswith("*"))
        if hold.process and hold.process.running():
            return node
        if not _USABLE.fullmatch(state):
            said = last_line(why)
            raise Unreachable(f"Slurm starts no job on it, as it is {state} ({said}): use SSH")
        self._free(hold)
        # Less than the timeout, so that srun withdraws its own request.
        wait = f"--immediate={max(2, int(self._timeout / 2))}"
        where = [] if "SLURM_PARTITION" in os.environ else [f"--partition={partition.rstrip('*')}"]
        # It ends when its stdin does, so even if we are killed.
        waiting = ("/bin/sh", "-c", 'echo "job=$SLURM_JOB_ID"; read _; exit 0')
        argv = ("srun", wait, *where, f"--nodelist={node}", *ONE_TASK, *waiting)
        with self._lock:
            if self._closed:
                raise Unreachable("the run has ended")
            hold.process = process = Process(argv, _environment(_FOR_STREAMS, _FOR_TASKS))
        hold.job = self._granted(process)
        return node

    def _granted(self, process: Process) -> str:
        deadline, out = time.monotonic() + self._timeout, b""
        while not (found := re.search(rb"(?m)^job=([0-9]+)\n", out)):
            if time.monotonic() > deadline:
                raise Unreachable(timed_out("srun", self._timeout))
            if (chunk := process.read(0.25)) == b"":
                process.status()
                said = last_line(process.errors).removeprefix("srun: error: ")
                raise Unreachable(f"Slurm gave no job on it: {said or 'srun gave no reason'}")
            out += chunk or b""
        return found[1].decode()

    def _release(self, hold: _Hold) -> None:
        with hold.lock:
            hold.users -= 1
            if not hold.users:
                self._free(hold)

    def _free(self, hold: _Hold) -> None:
        with self._lock:
            process, job, hold.process, hold.job = hold.process, hold.job, None, ""
        if process is None:
            return
        # A job that is still in the queue is withdrawn by the signal.
        is_over = bool(job) and _let_go(process)
        process.close()
        queued = re.search(r"srun: job ([0-9]+) queued", process.errors)
        if not is_over and (job := job or (queued[1] if queued else "")):
            with suppress(Unreachable):
                ask(("scancel", "--quiet", job), self._timeout)


class InOurJob:
    """A session to which the job that carries it does not make the host look busy."""

    def __init__(self, session: Session, own_jobs: Callable[[], set[str]]) -> None:
        self._session = session
        self._own_jobs = own_jobs

    def batch(self, requests: Sequence[Request], *, stop_on_error: bool = False) -> list[Reply]:
        before = self._own_jobs()
        replies = self._session.batch(requests, stop_on_error=stop_on_error)
        ours = before | self._own_jobs()

        def unless_ours(step: re.Match[str]) -> str:
            return "" if step[1] in ours else step[0]

        return [
            replace(
                reply, out=re.sub(r"(?m)^\d+ slurmstepd: \[(\d+)\..*\n?", unless_ours, reply.out)
            )
            if isinstance(request, Run) and request.argv[0] == "pgrep"
            else reply
            for request, reply in zip(requests, replies, strict=False)
        ]

    def call(self, op: str, args: Mapping[str, Any], timeout: float | None = None) -> Any:
        return self._session.call(op, args, timeout)

    def close(self) -> None:
        self._session.close()
