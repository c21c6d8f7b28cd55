"""The command lines that start one rank on each NIC, and how each rank's output is told apart."""

import re
import shlex
import signal
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

from fabricctl.agent.programs import RANK, RUN

# Around each rank. The limit is read here, since each launcher hands down another.
_REPORT = (
    'echo "fabricctl: began with memlock $(ulimit -l) $(grep CapEff /proc/self/status)" >&2; '
    '"$@"; set -- $?; echo "fabricctl: ended with status $1" >&2; exit $1'
)
BEGAN = re.compile(r"fabricctl: began with memlock (\w{0,20})(?: CapEff:\s*([0-9a-f]+))?")
ENDED = re.compile(r"fabricctl: ended with status (\d{1,9})")
_RELAY = "FABRICCTL_LAUNCH"


@dataclass(frozen=True)
class Task:
    """One rank."""

    # What the launcher calls its host.
    node: str
    argv: tuple[str, ...]
    variables: Mapping[str, str]

    def command(self, *marks: str) -> list[str]:
        settings = [f"{name}={value}" for name, value in self.variables.items()]
        return ["env", *settings, *marks, "/bin/sh", "-c", _REPORT, "rank", *self.argv]

    def as_rank(self, rank: int, run: str) -> list[str]:
        return self.command(f"{RUN}={run}", f"{RANK}={rank}")


class Launcher(ABC):
    """With `relayed`, it prints the commands of its daemons, for us to run on their hosts."""

    # What it puts before a rank's lines, with the rank in the first group.
    label: re.Pattern[str]

    def __init__(self, program: str, *, relayed: bool = False) -> None:
        self.program, self.relayed = program, relayed

    @abstractmethod
    def argv(self, tasks: Sequence[Task], run: str, limit_s: float) -> list[str]:
        """The tasks of one node are next to each other."""

    def daemons(self, out: str, nodes: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Each node and line of shell that it has asked for so far."""
        yield from ()

    def first_to_fail(self, err: str) -> int | None:
        """The launcher itself ends the others, whose lines may arrive sooner."""
        for line in err.splitlines():
            ended, label = ENDED.search(line), self.label.search(line)
            if ended and label and int(ended[1]) not in (0, 128 + signal.SIGTERM):
                return int(label[1])
        return None

    def by_rank(self, text: str) -> dict[int | None, str]:
        """Its own lines are under None."""
        parts: dict[int | None, list[str]] = defaultdict(list)
        for line in text.splitlines(keepends=True):
            own, *labelled = self.label.split(line)
            parts[None].append(own)
            for rank, piece in zip(labelled[::2], labelled[1::2], strict=True):
                parts[int(rank)].append(piece)
        return {rank: "".join(pieces) for rank, pieces in parts.items()}


class OpenMpi(Launcher):
    label = re.compile(r"\[[^][,\s]+,(\d{1,9})\]<std\w+>: ?")

    def argv(self, tasks: Sequence[Task], run: str, limit_s: float) -> list[str]:
        # Trials share hosts, and each would bind its rank to the same core.
        words = [self.program, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        words += ["--tag-output", "--mca", "plm_rsh_no_tree_spawn", "1"]
        if self.relayed:
            words += ["--mca", "plm_rsh_agent", f"echo {_RELAY}", "--mca", "routed", "direct"]
        for rank, task in enumerate(tasks):
            words += [":"] * bool(rank) + ["-n", "1", "--host", task.node, *task.as_rank(rank, run)]
        return words

    def daemons(self, out: str, nodes: Sequence[str]) -> Iterator[tuple[str, str]]:
        # It drops a name's domain.
        known = {node.partition(".")[0]: node for node in nodes} | {node: node for node in nodes}
        for name, line in re.findall(rf"(?m)^{_RELAY} (\S+) +(.*\b(?:orted|prted)\b.*)\n", out):
            if name in known:
                yield known[name], line


class Hydra(Launcher):
    """MVAPICH2's `mpirun`."""

    # It labels each piece of a line, where its usual "[0] " could not be told from NCCL's.
    label = re.compile(r"<rank(\d{1,9})>")

    def argv(self, tasks: Sequence[Task], run: str, limit_s: float) -> list[str]:
        slots = Counter(task.node for task in tasks)
        words = [self.program, "-prepend-pattern", "<rank%r>"]
        words += ["-launcher", "manual"] * self.relayed
        words += ["-hosts", ",".join(f"{node}:{number}" for node, number in slots.items())]
        for rank, task in enumerate(tasks):
            words += [":"] * bool(rank) + ["-n", "1", *task.as_rank(rank, run)]
        return words

    def daemons(self, out: str, nodes: Sequence[str]) -> Iterator[tuple[str, str]]:
        asked = re.findall(
            r"(?m)^HYDRA_LAUNCH: (\S*hydra_pmi_proxy .*--proxy-id (\d{1,9})) *\n", out
        )
        for line, number in asked:
            if int(number) < len(nodes):
                yield nodes[int(number)], line


class Srun(Launcher):
    label = re.compile(r"^ *(\d{1,9}): ")

    def __init__(self, program: str, pmi: str | None) -> None:
        super().__init__(program)
        self._pmi = pmi

    def first_to_fail(self, err: str) -> int | None:
        return super().first_to_fail(_with_first_status(err))

    def by_rank(self, text: str) -> dict[int | None, str]:
        return super().by_rank(_with_first_status(text))

    def argv(self, tasks: Sequence[Task], run: str, limit_s: float) -> list[str]:
        # One argument holds only 128 KiB, so ranks that are alike share a branch.
        alike: dict[str, list[str]] = defaultdict(list)
        for rank, task in enumerate(tasks):
            alike[shlex.join(task.command())].append(str(rank))
        branches = " ".join(f"{'|'.join(ranks)}) exec {line};;" for line, ranks in alike.items())
        script = f"export {RUN}={run} {RANK}=$SLURM_PROCID; case ${RANK} in {branches} esac"
        nodes = [task.node for task in tasks]
        return [
            *(self.program, "--job-name=fabricctl", "--label", "--kill-on-bad-exit=1"),
            *("--overlap", "--cpu-bind=none", "--chdir=/", "--distribution=arbitrary"),
            *(f"--nodelist={','.join(nodes)}", f"--nodes={len(set(nodes))}"),
            *(f"--ntasks={len(tasks)}", f"--time={ceil(limit_s / 60) + 1}"),
            f"--immediate={max(int(limit_s / 2), 1)}",
            *([f"--mpi={self._pmi}"] if self._pmi else []),
            *("/bin/sh", "-c", script),
        ]


def _with_first_status(err: str) -> str:
    """In ending a step, srun may drop the failed rank's last line. Its own account stands in."""
    first = re.search(r"(?m)^srun: error: \S+: tasks? (\S+): (.*)", err)
    code = first and re.fullmatch(r"Exited with exit code (\d{1,9})", first[2])
    if not (first and code and first[1].isdecimal()):
        return err
    line = f"{first[1]}: fabricctl: ended with status {code[1]}\n"
    return err if line in err else err[: first.start()] + line + err[first.start() :]
