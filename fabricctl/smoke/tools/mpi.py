"""Runs an MPI program with one rank on each NIC, and makes sure that it used them."""

import os
import shutil
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fabricctl.model import requests
from fabricctl.model.benchmark_tables import Row
from fabricctl.model.findings import Finding, Severity
from fabricctl.smoke.bandwidth import bus_factor
from fabricctl.smoke.base import Failure, Result, Trial
from fabricctl.smoke.tools import blame
from fabricctl.smoke.tools.hosts import HERE, Output, Run
from fabricctl.smoke.tools.launchers import Hydra, Launcher, OpenMpi, Srun, Task
from fabricctl.smoke.tools.runner import MISSING, Rank, Refusal, Setting, ToolRunner, timed

FEWEST, MOST = 5, 5000
# Where a port's rate is unknown.
USUAL_GBPS = 100.0
HPCX_HOME, HPCX_INIT = "/opt/hpcx", "hpcx-init.sh"
_LOAD_HPCX = 'env -0; printf "\\0"; . "$0" >&2 && hpcx_load >&2 && env -0'
_SHELL_S_OWN = ("_", "SHLVL", "PWD", "OLDPWD")
_NAME_MPI = "Name the folder of the MPI that the tool was built with: --tool-dir DIR"


class MpiRunner(ToolRunner):
    # Where a program may be below a folder that the user names, and how to get it.
    below: tuple[str, ...]
    install: str

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._flavours: dict[str, str] = {}
        self._hpcx: dict[str, dict[str, str]] = {}
        self._plugins: list[str] | None = None
        is_hpcx = self.tools.mpi == "hpcx"
        self._folders = (*self.tools.folders, *[HPCX_HOME] * is_hpcx)

    @abstractmethod
    def program_names(self, trial: Trial) -> tuple[str, ...]: ...

    @abstractmethod
    def arguments(self, trial: Trial, iterations: int) -> tuple[str, ...]: ...

    @abstractmethod
    def variables(self, rank: Rank, mpi: str, *, shares_host: bool) -> Mapping[str, str]:
        """What ties a rank to its NIC, and makes it say how it sends."""

    @abstractmethod
    def rows(self, trial: Trial, out: str) -> list[Row]:
        """With sizes as nccl-tests counts them."""

    def objection(self, trial: Trial, outs: Sequence[str]) -> Failure | None:
        """Why the ranks' output is not that of one collective."""
        return None

    def measure(self, trial: Trial, ranks: Sequence[Rank]) -> Result:
        order = {host: n for n, host in enumerate(dict.fromkeys(rank.host for rank in ranks))}
        ranks = sorted(ranks, key=lambda rank: order[rank.host])
        names = self.program_names(trial)

        def find(host: str) -> str | None:
            found = (self.hosts.find(host, name, self._folders, self.below) for name in names)
            return next(filter(None, found), None)

        paths = self.require(ranks, names[-1], find, self.install)
        loaded = self._loaded(ranks)
        launcher, mpi = self._launcher(ranks)
        arguments = self.arguments(trial, _iterations(trial, ranks))
        tasks = []
        for rank in ranks:
            shares_host = sum(each.host == rank.host for each in ranks) > 1
            own = self.variables(rank, mpi, shares_host=shares_host)
            variables = {**loaded.get(rank.host, {}), **own, **self.tools.variables}
            tasks.append(Task(self._node(rank.host), (paths[rank.host], *arguments), variables))
        run, output = self._launch(launcher, ranks, tasks, loaded, self.limit_s(trial))
        outs, errs = launcher.by_rank(output.out), launcher.by_rank(output.err)
        printed = [outs.get(number, "") for number in range(len(ranks))]
        first = launcher.first_to_fail(output.err)
        accounts = [
            self.account(rank.port, f"{printed[n]}\n{errs.get(n, '')}", outlived_another=n != first)
            for n, rank in enumerate(ranks)
        ]
        if failure := self.objection(trial, printed):
            return Result(trial, failures=dict.fromkeys(trial.ranks, failure))
        rows = self.rows(trial, printed[0])
        wrong = tuple(_corruption(trial, self.name, row) for row in rows if row.wrong)
        if result := blame.fallen_back(trial, self.name, accounts):
            return replace(result, findings=(*wrong, *result.findings))
        if not (rows and rows[-1].seconds and (wrong or output.status == 0)):
            result = blame.unfinished(trial, self.name, run, accounts, errs.get(None, ""))
            return replace(result, findings=wrong)
        if not self.used_rdma(accounts):
            reason = f"{self.name} ran, but its log does not show that its data went over RDMA"
            return replace(blame.all_unfit(trial, reason), findings=wrong)
        seen = (finding for account in accounts for finding in account.log.findings)
        return replace(timed(trial, rows[-1].size, rows[-1].seconds), findings=(*wrong, *seen))

    def used_rdma(self, accounts: Sequence[blame.Account]) -> bool:
        return all(blame.RDMA in account.log.carriers for account in accounts)

    def _launch(
        self,
        launcher: Launcher,
        ranks: Sequence[Rank],
        tasks: Sequence[Task],
        loaded: Mapping[str, Mapping[str, str]],
        limit_s: float,
    ) -> tuple[Run, Output]:
        head = HERE if isinstance(launcher, Srun) else ranks[0].host
        hosts = {task.node: rank.host for task, rank in zip(tasks, ranks, strict=True)}
        output, daemons = Output(), dict[str, Output]()
        # Inside a job, `mpirun` would ask Slurm for its hosts.
        without = "SLURM_" if launcher.relayed else ""

        def start(host: str, name: str, argv: Sequence[str], into: Output) -> None:
            variables = {} if host == HERE else {**loaded.get(host, {}), **self.tools.variables}
            settings = (f"{name}={value}" for name, value in variables.items())
            run.start(host, name, ("env", *settings, *argv), into, without)

        def is_over() -> bool:
            asked = launcher.daemons(output.out, list(hosts)) if launcher.relayed else ()
            for node, line in asked:
                if node not in daemons:
                    daemons[node] = Output()
                    start(hosts[node], "daemon", ("/bin/sh", "-c", line), daemons[node])
            return output.status is not None or any(each.status for each in daemons.values())

        with (run := Run(self.hosts, (head, *(rank.host for rank in ranks)), limit_s)):
            start(head, "launcher", launcher.argv(tasks, run.name, limit_s), output)
            if run.wait_for(is_over):
                run.linger(output)
        failed = "".join(each.err for each in daemons.values() if each.status)
        output.err = failed + "\n" * bool(failed) + output.err
        return run, output

    def _launcher(self, ranks: Sequence[Rank]) -> tuple[Launcher, str]:
        def find(host: str) -> str | None:
            return self.hosts.find(host, "mpirun", self._folders, ("bin", "ompi/bin"))

        head = ranks[0].host
        if self.tools.launcher == "srun":
            path = None if self.tools.mpi else find(head)
            mpi = self.tools.mpi or (path and self._flavour(head, path)) or "openmpi"
            srun = shutil.which("srun") or "srun"
            return Srun(srun, self._pmi(srun, mpi)), mpi
        # Each host needs the daemon that comes with it.
        path = self.require(ranks, "mpirun", find, f"Install an MPI. {_NAME_MPI}")[head]
        found = self._flavour(head, path)
        mpi = self.tools.mpi or found
        if not found or (found == "mvapich2") != (mpi == "mvapich2"):
            reason = f"{path} is not that of {self.tools.mpi or 'Open MPI, HPC-X or MVAPICH2'}"
            raise Refusal({ranks[0].port: Failure("unfit", reason, MISSING, _NAME_MPI)})
        kind = Hydra if mpi == "mvapich2" else OpenMpi
        return kind(path, relayed=self.tools.launcher == "ssh"), mpi

    def _pmi(self, srun: str, mpi: str) -> str | None:
        """None leaves it to the user's or the site's default."""
        if "SLURM_MPI_TYPE" in os.environ:
            return None
        if self._plugins is None:
            (reply,) = self.hosts.ask(HERE, requests.Run((srun, "--mpi=list")))
            self._plugins = (reply.out + reply.err).split()
        wanted = ("pmi2", "pmix") if mpi == "mvapich2" else ("pmix", "pmi2")
        return next((name for name in wanted if name in self._plugins), None)

    def _flavour(self, host: str, mpirun: str) -> str:
        if host not in self._flavours:
            variables = {**self._hpcx.get(host, {}), **self.tools.variables}
            argv = ("env", *(f"{name}={value}" for name, value in variables.items()), mpirun)
            (reply,) = self.hosts.ask(host, requests.Run((*argv, "--version")))
            signs = {"Open MPI": "openmpi", "OpenRTE": "openmpi", "HYDRA": "mvapich2"}
            self._flavours[host] = next((mpi for s, mpi in signs.items() if s in reply.out), "")
        return self._flavours[host]

    def _loaded(self, ranks: Sequence[Rank]) -> Mapping[str, Mapping[str, str]]:
        """By host, what HPC-X's own script adds to the environment."""

        def load(host: str) -> str | None:
            for folder in self._folders if host not in self._hpcx else ():
                script = f"{folder}/{HPCX_INIT}"
                (reply,) = self.hosts.ask(host, requests.Run(("bash", "-c", _LOAD_HPCX, script)))
                if reply.ok:
                    before, _, after = reply.out.partition("\0\0")
                    added = sorted(set(after.split("\0")) - {"", *before.split("\0")})
                    pairs = (entry.partition("=")[::2] for entry in added)
                    self._hpcx[host] = {k: v for k, v in pairs if k not in _SHELL_S_OWN}
                    break
            return HPCX_INIT if host in self._hpcx else None

        if self.tools.mpi == "hpcx":
            fix = f"Name HPC-X's top folder, where it is not {HPCX_HOME}: --tool-dir DIR"
            self.require(ranks, HPCX_INIT, load, fix)
        return self._hpcx

    def _node(self, host: str) -> str:
        """What Slurm, or the other hosts, call it."""
        given = self.setting.snapshot.inventory.hosts[host].address or host
        own = self.hostname(host) or given
        if self.tools.launcher != "srun":
            return own
        return given if self.hosts.options.transport == "srun" else own.partition(".")[0]


def _iterations(trial: Trial, ranks: Sequence[Rank]) -> int:
    """About as many as the slowest port carries in the trial's time."""
    gbps = min(0.1 if rank.nic.in_software else rank.gbps or USUAL_GBPS for rank in ranks)
    crossing = trial.size * bus_factor(trial.pattern, len(ranks))
    return min(max(round(trial.seconds * gbps * 1e9 / 8 / crossing), FEWEST), MOST)


def _corruption(trial: Trial, tool: str, row: Row) -> Finding:
    first, *others = map(str, trial.ranks)
    return Finding(
        "data-corruption",
        Severity.ERROR,
        first,
        f"{tool} found wrong values in the result of {trial.pattern} among {len(trial.ranks)} NICs",
        (row.text,),
        "Run the tool on each of these hosts alone, to tell a GPU from the path, and drain the one "
        "that fails.",
        tuple(others),
        "fabricctl smoke  # the built-in runner checks each transfer, in host memory",
    )
