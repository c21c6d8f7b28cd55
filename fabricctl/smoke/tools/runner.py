"""What the runners of external tools share: NICs, GPUs, and trials side by side."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fabricctl.inventory import names
from fabricctl.model.inventory import Port
from fabricctl.model.machine import Machine
from fabricctl.model.requests import Reply
from fabricctl.model.state import NicFacts, Snapshot
from fabricctl.probe.endpoints import Endpoint, Unfit, endpoint_of, parse_address
from fabricctl.probe.sessions import allow_descriptors
from fabricctl.smoke import failures
from fabricctl.smoke.bandwidth import bandwidths
from fabricctl.smoke.base import Failure, Pattern, Result, Trial
from fabricctl.smoke.tools import gpus
from fabricctl.smoke.tools.blame import Account, ReadLog, all_unfit, lost_ranks
from fabricctl.smoke.tools.hosts import Hosts
from fabricctl.smoke.tools.settings import ToolSettings
from fabricctl.transport.base import Unreachable
from fabricctl.transport.fanout import fan_out

MISSING = "tool-missing"
# How much longer than asked a trial's timed passes may take, on top of the timeout.
SLACK = 3


@dataclass(frozen=True)
class Setting:
    """All that a runner is given."""

    snapshot: Snapshot
    hosts: Hosts
    tools: ToolSettings
    # The ToS, or on InfiniBand the service level, of each fabric that has one.
    classes: Mapping[str, int]
    # What `profile env` gives for a fabric and a library.
    environment: Callable[[str, str], Mapping[str, str]]
    read_log: ReadLog


@dataclass(frozen=True)
class Rank:
    nic: Endpoint
    facts: NicFacts
    gbps: float | None
    # None on InfiniBand.
    gid_index: int | None

    @property
    def port(self) -> Port:
        return self.nic.port

    @property
    def host(self) -> str:
        return self.nic.host


class Refusal(Exception):
    """Ranks that cannot start."""

    def __init__(self, failures: Mapping[Port, Failure]) -> None:
        self.failures = failures


class ToolRunner(ABC):
    name: str
    memory: Literal["host", "gpu"] = "host"
    patterns: frozenset[Pattern]
    steers = False

    def __init__(self, setting: Setting) -> None:
        self.setting, self.hosts, self.tools = setting, setting.hosts, setting.tools
        self._gpus: dict[str, dict[str, gpus.Gpu]] = {}

    def run(self, trials: Sequence[Trial]) -> list[Result]:
        allow_descriptors(len({port.device for trial in trials for port in trial.ranks}))
        numbered = {str(number): trial for number, trial in enumerate(trials)}
        try:
            done, _ = fan_out(numbered, lambda key: self._try(numbered[key]), forks=len(trials) + 1)
        except BaseException:
            self.close()
            raise
        return list(done.values())

    def close(self) -> None:
        self.hosts.close()

    @abstractmethod
    def measure(self, trial: Trial, ranks: Sequence[Rank]) -> Result: ...

    def limit_s(self, trial: Trial) -> float:
        return self.hosts.options.timeout + SLACK * trial.seconds

    def require(
        self, ranks: Sequence[Rank], name: str, find: Callable[[str], str | None], fix: str
    ) -> dict[str, str]:
        """The path of a program on each of the ranks' hosts."""
        found = self.hosts.on_each((rank.host for rank in ranks), find)
        where = f"in {', '.join(self.tools.folders)} or " * bool(self.tools.folders)
        reason = f"{name} is not {where}on the PATH of a login"
        missing = Failure("unfit", reason, MISSING, fix)
        if lacking := [rank.port for rank in ranks if not found.get(rank.host)]:
            raise Refusal(dict.fromkeys(lacking, missing))
        return {host: path for host, path in found.items() if path}

    def hostname(self, host: str) -> str | None:
        """What it calls itself, unless a launcher could take that for an option or a file."""
        own = self.setting.snapshot.states[host].hostname
        return own if own and names.DEVICE.pattern.fullmatch(own) else None

    def machine(self, host: str) -> Machine | None:
        machine = self.setting.snapshot.states[host].machine
        return machine if isinstance(machine, Machine) else None

    def gpu(self, rank: Rank) -> gpus.Gpu | None:
        if rank.host not in self._gpus and (machine := self.machine(rank.host)):
            kfd = self.hosts.ask(rank.host, gpus.KFD_NODES)[0] if gpus.has_amd(machine) else Reply()
            ports = self.setting.snapshot.states[rank.host].ports
            nics = {name: port.nic.pci for name, port in ports.items() if port.nic}
            self._gpus[rank.host] = gpus.nearest(machine, nics, kfd)
        return self._gpus.get(rank.host, {}).get(rank.port.name)

    def account(self, port: Port, text: str, *, outlived_another: bool = False) -> Account:
        return Account(port, text, self.setting.read_log(str(port), text), outlived_another)

    def _try(self, trial: Trial) -> Result:
        try:
            result = self.measure(trial, self._ranks(trial))
        except Refusal as refusal:
            result = Result(trial, failures=refusal.failures)
        except Unreachable as error:
            result = all_unfit(trial, str(error))
        if self.memory == "host":
            # A log alone does not say which memory could not be registered.
            mistaken = {p: f for p, f in result.failures.items() if f.kind == "gpudirect-off"}
            plain = {port: Failure("unfit", each.reason) for port, each in mistaken.items()}
            result = replace(result, failures={**result.failures, **plain})
        lost = lost_ranks(self.hosts, trial.ranks)
        return replace(result, failures=lost, error="") if lost else result

    def _ranks(self, trial: Trial) -> list[Rank]:
        snapshot, ranks, unfit = self.setting.snapshot, [], {}
        for port in trial.ranks:
            declared, state = snapshot.inventory.hosts[port.device].nics, snapshot.port(port)
            try:
                nic = endpoint_of(port, declared[port.name], state)
            except Unfit as why:
                unfit[port] = failures.unusable(why, state)
                continue
            assert state is not None
            assert state.nic is not None
            ranks.append(Rank(nic, state.nic, state.gbps, _gid_index(nic, state.nic)))
        if unfit:
            raise Refusal(unfit)
        return ranks


def timed(trial: Trial, size: int, seconds: float) -> Result:
    algbw, busbw = bandwidths(trial.pattern, len(trial.ranks), size, seconds)
    return Result(trial, seconds, algbw, busbw, size=None if size == trial.size else size)


def _gid_index(nic: Endpoint, facts: NicFacts) -> int | None:
    wanted = ("RoCE v2", nic.netdev, nic.address)
    fitting = (g for g in facts.gids if (g.kind, g.netdev, str(parse_address(g.address))) == wanted)
    return next((gid.index for gid in fitting), None)
