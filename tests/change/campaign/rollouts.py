"""One seeded rollout: an operator applies, resumes and rolls back, and each command is judged."""

import random
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

from fabricctl.change.journal import Journal, read_header
from fabricctl.model.errors import FabricctlError
from fabricctl.sim.host import alike
from fabricctl.sim.transport import SimTransport
from tests.change.campaign import oracle
from tests.change.campaign.fabrics import case
from tests.change.campaign.mayhem import Mayhem
from tests.change.campaign.oracle import Violation
from tests.change.cutting import Killed

# Seeds that share a fabric, whose undisturbed rollout is then made once.
SEEDS_A_FABRIC = 4
LONGEST_SILENCE_S = 1000
FEWEST_REQUESTS = 20
FINISHED = ("applied", "rolled-back")


@dataclass
class Story:
    seed: int
    parts: frozenset[str] = frozenset()
    # By kind and moment.
    faults: Counter = field(default_factory=Counter)
    # Of the commands that met a fault: by command and ending.
    endings: Counter = field(default_factory=Counter)
    log: list[str] = field(default_factory=list)
    violation: str | None = None


def rollout(seed, density=1):
    """Any exception but the product's own refusal is a violation too."""
    story = Story(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch("os.fsync", lambda descriptor: None),
        patch.object(alike, "LEAST_HOSTS", 1),
    ):
        try:
            Operator(case(seed // SEEDS_A_FABRIC), Path(folder), story, density).work()
        except Exception as error:
            story.violation = f"{type(error).__name__}: {error}"
            if not isinstance(error, Violation):
                story.log.append(traceback.format_exc())
    return story


class Operator:
    """Types only what the product's output says to type next."""

    def __init__(self, case, folder, story, density):
        self.density = density
        self.case, self.story, self.bench = case, story, case.bench(folder)
        self.chance = random.Random(f"faults {story.seed}")
        self.back_at = {}
        self.now = case.old
        self.unread = set()
        story.parts = case.parts
        story.log.append(case.inventory)

    def work(self):
        self.stormy("apply")
        for _ in range(self.chance.randint(0, 2 * self.density)):
            self.stormy("resume" if self.runs() else "apply")
        # The others roll back from wherever the faults have left the run.
        if self.chance.random() < 0.6:
            self.converge()
        for run in reversed(self.runs()):
            for _ in range(self.chance.randint(0, 2 * self.density)):
                self.stormy("rollback", run)
            self.calm("rollback", run)
        oracle.require_at(self.now, self.case.old, "old")
        oracle.require_tidy(self.now)

    def converge(self):
        runs = self.runs()
        if runs and self.journal(runs[-1]).goals == self.case.goals:
            self.calm("resume")
        else:
            # A fault spoiled the reading for its plan, and `resume` adds nothing to a plan.
            if runs:
                self.calm("resume", may_refuse="did not set out to")
            self.calm("apply")
        oracle.require_at(self.now, self.case.new, "new")
        oracle.require_tidy(self.now)

    def stormy(self, command, *run):
        self.bench.fabric.advance(self.chance.choice((0, 0, 60, LONGEST_SILENCE_S)))
        # What follows an apply may have only a part of its work to do.
        shares = [2**power for power in range(2 + self.density)]
        share = 1 if command == "apply" else self.chance.choice(shares)
        requests = max(self.case.requests // share, min(self.case.requests // 4, FEWEST_REQUESTS))
        mayhem = Mayhem(self.bench, self.chance, requests, self.back_at, self.density)
        ending = self._type(command, run, mayhem)
        if mayhem.faults:
            self.story.endings[command, _word(ending)] += 1
        self.story.faults.update(fault[:2] for fault in mayhem.faults if fault[0])
        self.judge(command, run, ending, mayhem)

    def calm(self, command, *run, may_refuse=None):
        """One command with no fault must do it, even while the last one's timers still run."""
        fabric = self.bench.fabric
        fabric.advance(max(0, max(self.back_at.values(), default=0) - fabric.now))
        ending = self._type(command, run, SimTransport(fabric))
        self.now = oracle.settled(self.bench)
        declined = may_refuse and may_refuse in _said(ending)
        if getattr(ending, "exit_code", None) != 0 and not declined:
            raise Violation(f"{command} does not converge: {_said(ending)}")

    def judge(self, command, run, ending, mayhem):
        before, self.now = self.now, oracle.settled(self.bench)
        now, old, new, word = self.now, self.case.old, self.case.new, _word(ending)
        journals = [self.journal(each) for each in self.runs()]
        unfinished = [j for j in journals if j.status not in FINISHED]
        # The journal of a run that `fabricctl runs` lists as unfinished names a device, and so
        # does a plan that could not read all of it.
        named = {entry.step.device for j in unfinished for entry in j.standing()}
        if word in ("applied", "unchanged"):
            self.unread = _devices(each.component for each in ending.report.unchecked)
            oracle.require_at(now, new, "new", self.unread)
        elif word == "rolled-back" and run[0] == self.runs()[0]:
            oracle.require_at(now, old, "old")
        elif word == "stopped" or (word == "refused" and "Nothing was changed" in ending.fix):
            rebooted = {fault[2] for fault in mayhem.faults if fault[1] == "reboots"}
            oracle.require_at(now, before, "as it was before the refusal", rebooted | named)
        if len(journals) < 2:
            oracle.require_whole(now, old, new, named | self.unread)
        if word == "killed":
            oracle.require_tidy(now, lambda name, _: any(name in j.identities for j in journals))
        else:
            oracle.require_tidy(now, partial(_is_told, ending, before))

    def runs(self):
        headers = sorted(map(read_header, self.bench.journals()), key=lambda each: each.started)
        return [header.run for header in headers]

    def journal(self, run):
        path = self.bench.options.state_dir / "runs" / f"{run}.jsonl"
        return Journal.load(path, exclusive=False)

    def _type(self, command, run, transport):
        self.bench.transport = transport
        try:
            ending = getattr(self.bench, command)(*run)
        except (FabricctlError, Killed, KeyboardInterrupt) as error:
            ending = error
        finally:
            faults = getattr(transport, "faults", None)
            self.story.log.append(f"{command}, {'calm' if faults is None else 'stormy'}")
            self.story.log += ("    " + " ".join(fault) for fault in faults or ())
        self.story.log.append(f"  {_word(ending)}: {_said(ending)}")
        return ending


def _word(ending):
    if isinstance(ending, BaseException):
        words = {Killed: "killed", KeyboardInterrupt: "stopped"}
        return words.get(type(ending), "refused")
    return ending.status


def _said(ending):
    if isinstance(ending, BaseException):
        return f"{ending.message} {ending.fix}" if isinstance(ending, FabricctlError) else ""
    report = ending.report
    grave = (each for each in report.findings if each.severity != "info")
    lines = [f"{f.component} {f.kind}: {f.summary} {' '.join(f.evidence)}" for f in grave]
    return "; ".join(lines + [f"{u.component} unchecked: {u.reason}" for u in report.unchecked])


def _is_told(ending, before, device, thing):
    """A checkpoint is told by its name. `unlock` removes all else, so there the lock is enough."""
    is_checkpoint = thing.startswith(("fabricctl-before-", "fabricctl-after-"))
    was_there = thing in before.litter.get(device, ())
    if isinstance(ending, BaseException):
        warned = "Some locks may be left" in getattr(ending, "fix", "")
        return was_there or (warned and not is_checkpoint)
    about = [f for f in ending.report.findings if device in (f.component, *f.also)]
    if is_checkpoint:
        return any(thing in line for f in about for line in f.evidence)
    return any(f.kind == "lock-left" for f in about) or (was_there and not ending.finished)


def _devices(components):
    return {component.partition(":")[0] for component in components}
