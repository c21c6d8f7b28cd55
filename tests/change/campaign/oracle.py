"""Judges a fabric from the simulated devices' own state. No driver is asked."""

import copy
from dataclasses import dataclass

from fabricctl.sim.fabric import SimFabric

# Longer than any undo timer.
TIMERS_S = 3600


class Violation(AssertionError):
    pass


@dataclass(frozen=True)
class Settled:
    """By device, once every undo timer has fired."""

    # The running and the saved configuration.
    running: dict
    rebooted: dict
    # Locks, open sessions and checkpoints, of the devices that have any.
    litter: dict
    # The devices that a fault has rebooted.
    restarted: frozenset

    def unlike(self, goal):
        """One that has restarted may also be as the goal itself is after a reboot."""
        return {
            name
            for name, running in self.running.items()
            if self.rebooted[name] != goal.rebooted[name]
            or (
                running != goal.running[name]
                and not (name in self.restarted and running == goal.rebooted[name])
            )
        }


def settled(bench):
    """It works on a copy, so the timers of the fabric itself still run."""
    names = [device.name for device in bench.inventory.managed()]
    states = {name: copy.deepcopy(bench.fabric.device(name).state) for name in names}
    fabric = SimFabric(bench.fabric.inventory, states)
    fabric.now = bench.fabric.now
    devices = [fabric.device(name) for name in names]
    fabric.advance(TIMERS_S)
    running = {device.name: device.configuration() for device in devices}
    litter = {device.name: found for device in devices if (found := _litter(device.state))}
    for device in devices:
        device.reboot()
    rebooted = {device.name: device.configuration() for device in devices}
    return Settled(running, rebooted, litter, frozenset(+bench.fabric.hangups))


def _litter(state):
    names = [name for area in ("flash", "files", "checkpoints") for name in state.get(area, ())]
    names += (k for k, each in state.get("sessions", {}).items() if each["state"] != "completed")
    lock = state.get("posix", {}).get("lock")
    return [name for name in names if name.startswith("fabricctl")] + [lock] * bool(lock)


def require_at(now, goal, word, excused=()):
    for name in sorted(now.unlike(goal) - set(excused)):
        raise Violation(f"{name} is not wholly {word}: {_difference(now, goal, name)}")


def require_whole(now, old, new, named):
    for name in sorted((now.unlike(old) & now.unlike(new)) - set(named)):
        raise Violation(f"{name} is half changed, and not named: {_difference(now, old, name)}")


def require_tidy(now, is_told=lambda device, thing: False):
    for name, things in sorted(now.litter.items()):
        if untold := [thing for thing in things if not is_told(name, thing)]:
            raise Violation(f"{name} is left with {untold}, and the output does not say so")


def _difference(now, goal, name):
    for when, ours, theirs in (
        ("", now.running, goal.running),
        ("after a reboot ", now.rebooted, goal.rebooted),
    ):
        has, wants = set(_lines(ours[name])), set(_lines(theirs[name]))
        if has != wants:
            return f"{when}it has {sorted(has - wants)[:4]}, and lacks {sorted(wants - has)[:4]}"
    return "the order differs"


def _lines(tree, path=""):
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield from _lines(value, f"{path}/{key}") if value != {} else [f"{path}/{key}"]
    elif isinstance(tree, list) and not path:
        yield from tree
    else:
        yield f"{path}={tree}"
