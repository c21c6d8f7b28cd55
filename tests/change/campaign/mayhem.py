"""A transport on which any login or request may meet a fault."""

import random
from dataclasses import replace

from fabricctl.model.requests import TIMED_OUT, Cli, Files, Reply, Run
from fabricctl.sim.transport import SimTransport
from fabricctl.transport.base import Unreachable
from tests.change.cutting import Killed

# With their weights. Each comes before or after the request has taken effect.
FAULTS = {"disconnect": 4, "hang": 3, "garbage": 5, "reboot": 3, "kill": 3, "ctrl-c": 1}
# For some requests after a fault another is likely, which is what tries the code that recovers.
AFTERSHOCK_REQUESTS, AFTERSHOCK_RATE = 12, 0.04
NOISE = (
    "\x1b[2J\x00\ufffd\ufffd~~#@!\n",
    "Message from syslogd@device: kernel: watchdog: BUG: soft lockup - CPU#3 stuck for 22s\n",
    '{"truncated": [1, 2,',
    '{"unexpected": true}\n',
)


class Mayhem(SimTransport):
    """For one command, of about so many `requests`. Its first fault is as likely late as early."""

    def __init__(self, bench, chance: random.Random, requests, back_at, density=1):
        super().__init__(bench.fabric)
        self.chance, self.rate, self.density = chance, 2 / requests, density
        self._calm = chance.randrange(requests)
        self.names = [device.name for device in bench.inventory.managed()]
        # When each device that has gone silent answers again.
        self.back_at = back_at
        # Each fault's kind, its moment, its device, and the request.
        self.faults = []
        self.killed = False
        self._shaken = 0

    def connect(self, device, access):
        self.require_up(device.name)
        if kind := self.draw(("garbage",)):
            self.note(kind, "before", device.name, "login")
            self.strike(kind, device.name)
        return _Session(self, super().connect(device, access), device.name)

    def require_up(self, name):
        if self.killed:
            raise Killed
        if self.fabric.now < self.back_at.get(name, 0):
            raise Unreachable("no route to host")

    def draw(self, but=()):
        self._calm -= 1
        self._shaken -= 1
        rate = AFTERSHOCK_RATE if self._shaken > 0 else self.rate
        if self._calm >= 0 or (self.faults and self.chance.random() >= rate * self.density):
            return None
        self._shaken = AFTERSHOCK_REQUESTS
        kinds = [kind for kind in FAULTS if kind not in but]
        return self.chance.choices(kinds, [FAULTS[kind] for kind in kinds])[0]

    def note(self, *fault):
        self.faults.append(fault)

    def strike(self, kind, name):
        """Raises, unless it is another device that reboots."""
        if kind == "kill":
            self.killed = True
            raise Killed
        if kind == "ctrl-c":
            raise KeyboardInterrupt
        if kind == "hang":
            self.wait()
            raise Unreachable("timed out")
        victim = self.chance.choice((name, *self.names)) if kind == "reboot" else name
        if kind == "reboot":
            self.note("", "reboots", victim, "")
            self.fabric.device(victim).reboot()
            self.fabric.hangups[victim] += 1
        self.back_at[victim] = self.fabric.now + self.chance.choice((0, 0, 0, 10, 100, 1000))
        if victim == name:
            raise Unreachable("connection reset")

    def wait(self):
        """Some hangs outlast the undo timer."""
        self.fabric.advance(self.chance.choice((30, 120, 400)))

    def garbled(self, request, reply):
        """`reply` is None where the device did nothing.

        A program that did not run has no exit status of 0. A line of a CLI has no status at all.
        """
        noise = self.chance.choice(NOISE)
        if reply is None:
            return Reply(noise, status=0 if isinstance(request, Cli) else 255)
        if isinstance(request, Files):
            return replace(reply, files=dict.fromkeys(reply.files, noise))
        if isinstance(request, Run) and self.chance.random() < 0.5:
            return Reply(noise, status=255)
        kept = reply.out[: self.chance.choice((0, self.chance.randint(0, len(reply.out))))]
        return replace(reply, out=kept + noise)


class _Session:
    def __init__(self, mayhem, inner, name):
        self.mayhem, self.inner, self.name, self.dead = mayhem, inner, name, False
        self.call, self.close = inner.call, inner.close

    def batch(self, requests, *, stop_on_error=False):
        if not stop_on_error:
            return self._send(list(requests))
        replies = []
        for request in requests:
            replies += self._send([request])
            if not replies[-1].ok:
                break
        return replies

    def _send(self, requests):
        mayhem = self.mayhem
        mayhem.require_up(self.name)
        if self.dead:
            raise Unreachable("connection closed")
        if not requests or not (kind := mayhem.draw()):
            return self.inner.batch(requests)
        at, after = mayhem.chance.randrange(len(requests)), mayhem.chance.random() < 0.5
        mayhem.note(kind, "after" if after else "before", self.name, _short(requests[at]))
        replies = self.inner.batch(requests[: at + after])
        if kind == "garbage":
            replies[at:] = [mayhem.garbled(requests[at], replies[at] if after else None)]
            mayhem.note("", "says", self.name, f"{replies[at].status} {replies[at].out[-90:]!r}")
        elif kind == "hang" and isinstance(requests[at], Run) and mayhem.chance.random() < 0.5:
            # Only the program hangs, and the login lives.
            mayhem.wait()
            replies[at:] = [Reply(err="timed out", status=TIMED_OUT)]
        else:
            self.dead = True
            mayhem.strike(kind, self.name)
            self.dead = False
        return replies + self.inner.batch(requests[len(replies) :])


def _short(request):
    argv = getattr(request, "argv", ())
    is_script = argv[:2] == ("sh", "-c") and argv[2].startswith("# fabricctl")
    return f"{argv[2].splitlines()[0][2:]} {argv[4]}" if is_script else str(request)[:100]
