"""Seeded rollouts on small simulated fabrics, under disconnects, hangs, garbage, reboots and kills.

    python benchmarks/fault_campaign.py [--runs 1000] [--seed 900000] [--density 1]

Rollouts take the seeds from --seed up. One replays alone, and tells its whole story, with
`--runs 1 --seed SEED`. The exit code is 1 if any breaks a rule: see docs/changing.md.
"""

import argparse
import signal
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.change.campaign.rollouts import rollout


def table(title: str, counts: Counter[tuple[str, str]]) -> None:
    rows, columns = (sorted({key[part] for key in counts}) for part in (0, 1))
    print(f"\n{title:<12}", *(f"{column:>12}" for column in columns))
    for row in rows:
        print(f"{row:<12}", *(f"{counts[row, column]:>12,}" for column in columns))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=900_000)
    parser.add_argument(
        "--density",
        type=int,
        choices=range(1, 9),
        default=1,
        help="multiplies the chance of further faults, and the number of resumes and rollbacks",
    )
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    dense = f" --density {options.density}" * (options.density > 1)
    faults: Counter[tuple[str, str]] = Counter()
    endings: Counter[tuple[str, str]] = Counter()
    parts: Counter[str] = Counter()
    made, violations, began = 0, 0, time.process_time()
    # A rollout would take the user's Ctrl-C for one of its own faults.
    stops: list[int] = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda caught, _: stops.append(caught))
    while made < options.runs and not stops:
        story = rollout(seed := options.seed + made, options.density)
        made += 1
        if made % 100 == 0:
            print(f"{made:,} of {options.runs:,}", file=sys.stderr, flush=True)
        faults += story.faults
        endings += story.endings
        parts.update(story.parts)
        if options.runs == 1:
            print(*story.log, sep="\n")
        if story.violation:
            violations += 1
            print(f"--runs 1 --seed {seed}{dense}: {story.violation!a}", flush=True)
    seconds = (time.process_time() - began) / max(made, 1)
    table("Faults", faults)
    table("Endings", endings)
    print("\nRollouts with:", ", ".join(f"{name} {n}" for name, n in sorted(parts.items())))
    print(
        f"\n{made:,} rollouts, {faults.total():,} faults, {violations:,} violations. "
        f"{seconds:.2f} CPU-seconds a rollout."
    )
    return int(violations > 0 or made < options.runs)


if __name__ == "__main__":
    sys.exit(main())
