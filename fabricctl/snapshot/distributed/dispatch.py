"""Shares devices out among workers, one errand at a time each, and again when one is lost."""

import math
import pickle
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from fabricctl.inventory import select
from fabricctl.model.errors import FabricctlError
from fabricctl.model.inventory import Inventory
from fabricctl.model.options import Options
from fabricctl.model.state import DeviceState, Purpose
from fabricctl.snapshot.distributed.cluster import SchedulerLost, Worker
from fabricctl.snapshot.distributed.crew import Crew
from fabricctl.snapshot.distributed.errand import (
    PURPOSES,
    Account,
    Answer,
    Errand,
    Standing,
    excerpt,
    may_travel,
)
from fabricctl.snapshot.reading import READING, Readings
from fabricctl.snapshot.recording import Recording
from fabricctl.transport.logins import MAX_REJECTIONS
from fabricctl.transport.open_files import LOGINS_PER_FORK
from fabricctl.transport.ssh import SWITCH_LOGINS

# A device that kills whoever reads it must not take the whole cluster.
MAX_ATTEMPTS = 3
REFRESH_S = 0.5
# An errand is four rounds of a login and three batches, and its logins may have to queue.
TIMEOUTS_PER_ERRAND, QUEUEING_S = 20, 5.0


class _Needs(NamedTuple):
    """Devices with equal needs are interchangeable in an errand."""

    servers: frozenset[str]
    variables: frozenset[str]
    is_switch: bool


@dataclass
class _Sent:
    worker: Worker
    names: list[str]
    variables: set[str]
    switch_logins: int
    deadline: float


class Dispatcher:
    """What is known of passwords lasts from one reading to the next."""

    def __init__(self, crew: Crew, options: Options) -> None:
        self.crew, self.options = crew, options
        self.standings: dict[Account, Standing] = {}

    def read(
        self,
        inventory: Inventory,
        purpose: Purpose,
        names: Sequence[str],
        log_s: int | None,
        recording: Recording | None,
    ) -> Readings:
        """A device that is in neither result is left for the controller."""
        if purpose not in PURPOSES:
            return {}, {}
        names = [name for name in names if may_travel(inventory.device(name))]
        return _Round(self, inventory, purpose, log_s, recording).read(names)

    def is_settled(self, variable: str) -> bool:
        """Its password has worked, or will not be tried again."""
        known = [each for account, each in self.standings.items() if account.variable == variable]
        return bool(known) and all(e.proven or e.rejections >= MAX_REJECTIONS for e in known)


class _Round:
    def __init__(
        self,
        dispatcher: Dispatcher,
        inventory: Inventory,
        purpose: Purpose,
        log_s: int | None,
        recording: Recording | None,
    ) -> None:
        self._dispatcher, self._crew = dispatcher, dispatcher.crew
        self._options = dispatcher.options
        self._inventory, self._purpose, self._log_s = inventory, purpose, log_s
        self._recording = recording
        self._states: dict[str, DeviceState] = {}
        self._unreachable: dict[str, str] = {}
        self._waiting: dict[_Needs, deque[str]] = {}
        self._sent: dict[Future[bytes], _Sent] = {}
        self._attempts: Counter[str] = Counter()
        self._matches: dict[str, frozenset[str]] = {}

    def read(self, names: Sequence[str]) -> Readings:
        try:
            self._work_through(names)
        except (SchedulerLost, FabricctlError) as error:
            for name in names:
                if name not in self._states:
                    self._unreachable.setdefault(name, f"not read: {error}")
        finally:
            for future in self._sent:
                future.cancel()
        return self._states, self._unreachable

    def _work_through(self, names: Sequence[str]) -> None:
        crew, refreshed, staffed = self._crew, -math.inf, time.monotonic()
        sorted_for: set[str] | None = None
        while (done := len(self._states) + len(self._unreachable)) < len(names):
            self._options.progress(READING, done, len(names))
            if time.monotonic() - refreshed >= REFRESH_S:
                crew.refresh()
                refreshed = time.monotonic()
            if self._take_in() or sorted_for != crew.fit.keys():
                sorted_for = set(crew.fit)
                self._sort(names)
            if crew.fit:
                staffed = time.monotonic()
            elif time.monotonic() - staffed > crew.patience_s:
                raise SchedulerLost(crew.why_none())
            self._send_out()
            if self._sent:
                wait(self._sent, REFRESH_S, FIRST_COMPLETED)
            elif any(self._waiting.values()):
                time.sleep(REFRESH_S)
        self._options.progress(READING, done, len(names))

    def _sort(self, names: Sequence[str]) -> None:
        """Queue what is left for the workers that serve it, or else for all."""
        servers = defaultdict(set)
        for address, worker in self._crew.fit.items():
            for name in (name for term in worker.serves for name in self._matching(term)):
                servers[name].add(address)
        anyone = frozenset(self._crew.fit)
        out = {name for sent in self._sent.values() for name in sent.names}
        waiting: dict[_Needs, deque[str]] = defaultdict(deque)
        for name in names:
            if not (name in out or name in self._states or name in self._unreachable):
                ssh = self._inventory.device(name).ssh
                is_switch = name in self._inventory.switches
                named = ssh.password_env, ssh.enable_env if is_switch else None
                variables = frozenset(filter(None, named))
                needs = _Needs(frozenset(servers[name] or anyone), variables, is_switch)
                waiting[needs].append(name)
        # What few workers can do goes first.
        self._waiting = dict(sorted(waiting.items(), key=lambda item: len(item[0].servers)))

    def _matching(self, term: str) -> frozenset[str]:
        if term not in self._matches:
            self._matches[term] = frozenset()
            # A cluster may serve other inventories too.
            with suppress(FabricctlError):
                self._matches[term] = select(self._inventory, term)
        return self._matches[term]

    def _send_out(self) -> None:
        idle = self._crew.fit.keys() - {sent.worker.address for sent in self._sent.values()}
        for address, worker in self._crew.fit.items():
            if address in idle:
                self._send_to(worker, idle)
                idle.remove(address)

    def _send_to(self, worker: Worker, idle: Collection[str]) -> None:
        out = self._sent.values()
        on_trial = {v for sent in out for v in sent.variables if not self._dispatcher.is_settled(v)}
        free_logins = SWITCH_LOGINS - sum(sent.switch_logins for sent in out)
        room = LOGINS_PER_FORK * self._options.forks
        names: list[str] = []
        variables: set[str] = set()
        for needs, queue in self._waiting.items():
            is_held = needs.variables & on_trial or (needs.is_switch and not free_logins)
            if worker.address in needs.servers and not is_held:
                share = math.ceil(len(queue) / len(needs.servers.intersection(idle)))
                taken = [queue.popleft() for _ in range(min(share, room - len(names)))]
                names += taken
                variables.update(needs.variables if taken else ())
        if not names:
            return
        switches = sum(name in self._inventory.switches for name in names)
        logins = min(switches, free_logins, max(1, SWITCH_LOGINS // len(self._crew.fit)))
        longest_s = TIMEOUTS_PER_ERRAND * self._crew.patience_s + QUEUEING_S * len(names)
        future = self._crew.cluster.send(worker, self._errand(names, logins))
        self._sent[future] = _Sent(worker, names, variables, logins, time.monotonic() + longest_s)

    def _errand(self, names: list[str], switch_logins: int) -> Errand:
        options = self._options
        return Errand(
            inventory=excerpt(self._inventory, names),
            purpose=self._purpose,
            transport=options.transport,
            timeout=options.timeout,
            forks=options.forks,
            switch_logins=switch_logins,
            accept_new_host_keys=options.accept_new_host_keys,
            log_s=self._log_s,
            standings=dict(self._dispatcher.standings),
            wants_replies=self._recording is not None,
        )

    def _take_in(self) -> bool:
        """Whether any devices are to be sent again."""
        any_lost = False
        for future, sent in list(self._sent.items()):
            if future.done() and not future.cancelled() and not future.exception():
                self._keep(pickle.loads(future.result()))
            elif why := self._failure(future, sent):
                future.cancel()
                any_lost = True
                self._attempts.update(sent.names)
                for name in sent.names:
                    if self._attempts[name] >= MAX_ATTEMPTS:
                        self._unreachable[name] = f"not read in {MAX_ATTEMPTS} tries: the {why}"
            else:
                continue
            del self._sent[future]
        return any_lost

    def _failure(self, future: Future[bytes], sent: _Sent) -> str | None:
        crew, worker = self._crew, sent.worker
        if worker.address not in crew.fit:
            return crew.dismissed.get(worker.address, f"worker {worker} was lost")
        if future.cancelled():
            return f"task on {worker} was cancelled"
        if future.done():
            error = future.exception()
            said = str(error).partition("\n")[0]
            crew.dismiss(worker, f"failed: {type(error).__name__}: {said}")
        elif time.monotonic() > sent.deadline:
            crew.dismiss(worker, "did not finish in time")
        return crew.dismissed.get(worker.address)

    def _keep(self, answer: Answer) -> None:
        self._states |= answer.states
        self._unreachable |= answer.unreachable
        if self._recording is not None:
            self._recording.exchanges |= answer.exchanges
        standings = self._dispatcher.standings
        for account, new in answer.standings.items():
            old = standings.get(account, Standing())
            standings[account] = Standing(old.proven or new.proven, old.rejections + new.rejections)
