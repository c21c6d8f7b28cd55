"""perftest's `ib_write_bw` between two NICs: in host memory, and then in their GPUs' memory."""

import math
from collections.abc import Sequence
from dataclasses import replace

from fabricctl.model import requests
from fabricctl.model.benchmark_tables import perftest_rows
from fabricctl.model.findings import Finding, Severity, Unchecked
from fabricctl.model.inventory import Port, direction
from fabricctl.model.machine import NVIDIA
from fabricctl.smoke.base import Pattern, Result, Transfer, Trial
from fabricctl.smoke.tools.blame import RDMA, Account, all_unfit, last_words, unfinished
from fabricctl.smoke.tools.hosts import Output, Run
from fabricctl.smoke.tools.launchers import Task
from fabricctl.smoke.tools.runner import Rank, Setting, ToolRunner, timed

PROGRAM = "ib_write_bw"
INSTALL = "Install the package perftest, or name its folder with --tool-dir."
# It counts whole messages, so a larger one would only blur the figure of a slow link.
LARGEST_MESSAGE = 2**20
# What is in flight: enough for any port, and soon drained on a slow one.
WINDOW, SOFTWARE_WINDOW, DEEPEST = 2**23, 2**19, 128
# Not timed, at the start and at the end.
MARGIN_S = 1
# The least share of the host-memory bandwidth that counts as working GPUDirect.
DIRECT = 0.7


class PerftestRunner(ToolRunner):
    name = "perftest"
    patterns = frozenset({Pattern.P2P})

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self._tried_on_gpu: set[Port] = set()

    def measure(self, trial: Trial, ranks: Sequence[Rank]) -> Result:
        def find(host: str) -> str | None:
            return self.hosts.find(host, PROGRAM, self.tools.folders, ("bin",))

        paths = self.require(ranks, PROGRAM, find, INSTALL)
        result = self._transfer(trial, ranks, [(paths[rank.host],) for rank in ranks])
        if result.busbw is None or self._tried_on_gpu.issuperset(trial.ranks):
            return result
        self._tried_on_gpu.update(trial.ranks)
        return self._with_gpus(result, ranks, [paths[rank.host] for rank in ranks])

    def _with_gpus(self, host: Result, ranks: Sequence[Rank], paths: Sequence[str]) -> Result:
        flags = [self._gpu_flags(rank, path) for rank, path in zip(ranks, paths, strict=True)]
        reason = f"GPUDirect RDMA was not tested: its {PROGRAM} was built without CUDA or ROCm"
        ends = list(zip(ranks, flags, strict=True))
        gaps = [Unchecked(str(rank.port), reason) for rank, own in ends if own is None]
        findings: list[Finding] = []
        if on_gpu := [rank.port for rank, own in ends if own]:
            starts = [(path, *(own or ())) for path, own in zip(paths, flags, strict=True)]
            gpu = self._transfer(host.trial, ranks, starts)
            findings = _compared(host, gpu, on_gpu)
            if not findings:
                why = gpu.error or next(iter(gpu.failures.values())).reason
                gaps += [Unchecked(str(p), f"GPUDirect RDMA was not tested: {why}") for p in on_gpu]
        return replace(host, findings=tuple(findings), unchecked=tuple(gaps))

    def _gpu_flags(self, rank: Rank, path: str) -> tuple[str, ...] | None:
        """None if it has a GPU that this build cannot use."""
        if (gpu := self.gpu(rank)) is None:
            return ()
        settings = (f"{name}={value}" for name, value in self.tools.variables.items())
        (usage,) = self.hosts.ask(rank.host, requests.Run(("env", *settings, path, "--help")))
        kind = "cuda" if gpu.vendor == NVIDIA else "rocm"
        flag = f"--use_cuda_bus_id={gpu.address}" if kind == "cuda" else f"--use_rocm={gpu.number}"
        if flag.partition("=")[0] not in usage.out:
            return None
        machine, dmabuf = self.machine(rank.host), f"--use_{kind}_dmabuf"
        has_module = machine and machine.has_peer_memory
        return (flag, dmabuf) if dmabuf in usage.out and not has_module else (flag,)

    def _transfer(
        self, trial: Trial, ranks: Sequence[Rank], starts: Sequence[tuple[str, ...]]
    ) -> Result:
        run, outputs = self._exchange(trial, ranks, starts)
        rows = perftest_rows(outputs[0].out, math.ceil(trial.seconds))
        if rows and rows[-1].seconds:
            result = timed(trial, rows[-1].size, rows[-1].seconds)
            gbps = rows[-1].size * 8 / rows[-1].seconds / 1e9
            return replace(result, transfers=(Transfer(ranks[0].port, ranks[1].port, gbps),))
        if rows and not any(output.status for output in outputs):
            return Result(trial, error=f"{PROGRAM} completed no message: {rows[-1].text}")
        if "Couldn't connect to" in outputs[0].err and outputs[1].status is None:
            why = f"{last_words(outputs[0].err)}: a firewall may block TCP between the hosts"
            return all_unfit(trial, f"{PROGRAM} could not reach its server: {why}")
        accounts = [self._account(r, each) for r, each in zip(ranks, outputs, strict=True)]
        return unfinished(trial, PROGRAM, run, accounts, "")

    def _account(self, rank: Rank, output: Output) -> Account:
        account = self.account(rank.port, f"{output.out}\n{output.err}")
        # It knows no other way, and its own output may still be in a buffer.
        return replace(account, log=replace(account.log, carriers={RDMA: PROGRAM}))

    def _exchange(
        self, trial: Trial, ranks: Sequence[Rank], starts: Sequence[tuple[str, ...]]
    ) -> tuple[Run, tuple[Output, Output]]:
        """Rank 0 is the client, which writes."""
        source, target = ranks
        client, server = outputs = Output(), Output()
        limit_s = self.limit_s(trial) + 2 * MARGIN_S
        with (run := Run(self.hosts, (source.host, target.host), limit_s)):
            port = self.hosts.call(target.host, "free_port")

            def start(number: int, *peer: str) -> None:
                rank = ranks[number]
                argv = (*starts[number], *self._flags(trial, ranks, rank), f"--port={port}", *peer)
                command = Task(rank.host, argv, self.tools.variables).as_rank(number, run.name)
                run.start(rank.host, str(number), command, outputs[number])

            def is_ready() -> bool:
                return server.status is not None or self.hosts.call(
                    target.host, "listens", port=port
                )

            start(1)
            if run.wait_for(is_ready) and server.status is None:
                start(0, self._address(target))
                run.wait_for(lambda: client.status is not None or server.status)
                # One end's failure closes their socket, and the other then says what it saw.
                run.linger(client, server)
        return run, outputs

    def _flags(self, trial: Trial, ranks: Sequence[Rank], rank: Rank) -> list[str]:
        in_software = any(each.nic.in_software for each in ranks)
        window = SOFTWARE_WINDOW if in_software else WINDOW
        size = min(trial.size, LARGEST_MESSAGE, window // 8)
        depth = max(min(window // size // trial.queue_pairs, DEEPEST), 1)
        flags = [f"--ib-dev={rank.nic.rdma}", f"--ib-port={rank.nic.rdma_port}", f"--size={size}"]
        flags += [f"--qp={trial.queue_pairs}", f"--tx-depth={depth}", "--CPU-freq"]
        flags += [f"--duration={math.ceil(trial.seconds) + 2 * MARGIN_S}", f"--margin={MARGIN_S}"]
        if rank.nic.by_lid:
            return [*flags, f"--sl={self.setting.classes.get(rank.nic.fabric, 0)}"]
        tos = self.setting.classes.get(rank.nic.fabric, rank.nic.default_tos)
        return [*flags, f"--gid-index={rank.gid_index}", f"--tclass={tos}"]

    def _address(self, server: Rank) -> str:
        """For their TCP connection, which older releases make only over IPv4."""
        if server.nic.address and not server.nic.ipv6:
            return server.nic.address
        return self.hostname(server.host) or server.host


def _compared(host: Result, gpu: Result, on_gpu: Sequence[Port]) -> list[Finding]:
    """What the run in GPU memory shows, given that the same run in host memory worked."""
    base = (host.busbw or 0) * 8
    first, *others = map(str, on_gpu)
    evidence = f"{direction(*host.trial.ranks)} reached {base:.3g} Gb/s in host memory"
    confirm = f"fabricctl audit --limit {','.join(dict.fromkeys(p.device for p in on_gpu))}"
    fix = (
        "Turn ACS off between GPU and NIC, boot with iommu=pt, and keep both under one PCIe switch."
    )
    if gpu.busbw is not None:
        speed = f"{gpu.busbw * 8:.3g} Gb/s in GPU memory, {gpu.busbw * 8 / base:.0%} of host memory"
        if gpu.busbw * 8 >= DIRECT * base:
            summary = f"GPUDirect RDMA works: {speed}"
            return [Finding("measurement", Severity.INFO, first, summary, also=tuple(others))]
        kind, summary = "gpudirect-slow", f"GPUDirect RDMA is slow: {speed}"
    elif gpu.error:
        kind, summary = "gpudirect-off", f"Transfers fail in GPU memory alone: {gpu.error}"
    else:
        return [
            Finding(
                "gpudirect-off",
                Severity.ERROR,
                str(port),
                "The NIC cannot register its GPU's memory",
                (evidence, failure.reason),
                "sudo modprobe nvidia-peermem, or use a GPU driver and a perftest with DMA-BUF.",
            )
            for port, failure in gpu.failures.items()
            if port in on_gpu and failure.kind in ("gpudirect-off", "memlock-low")
        ]
    return [Finding(kind, Severity.ERROR, first, summary, (evidence,), fix, (*others,), confirm)]
