"""One simulated switch and its driver, with nothing in between."""

from contextlib import closing, contextmanager
from importlib.util import find_spec

from fabricctl.drivers.registry import driver_for, switch_systems
from fabricctl.model.inventory import Fabric, Inventory, Link, Port, Switch
from fabricctl.model.settings import commands_of, undo_of
from fabricctl.model.state import Purpose
from fabricctl.profile import resolve
from fabricctl.sim.fabric import SimFabric
from fabricctl.sim.transport import SimTransport
from fabricctl.snapshot import differences, read_device

PORT_NAMES = {
    "sonic": lambda n: f"Ethernet{8 * n}",
    "cumulus": lambda n: f"swp{n + 1}",
    "eos": lambda n: f"Ethernet{n + 1}/1",
    "nxos": lambda n: f"Ethernet1/{n + 1}",
    "junos": lambda n: f"et-0/0/{n}",
}
SYSTEMS = [
    os for os in switch_systems() if os != "linux" and find_spec(f"fabricctl.sim.switch.{os}")
]
TIMER_S = 300


class Bench:
    """`leaf`, cabled to a `spine` of the same system. The profile is for all ports but the last."""

    def __init__(self, os, mode=None, ports=4, names=None):
        self.ports = names or [PORT_NAMES[os](n) for n in range(ports)]
        self.port, self.bystander = self.ports[0], self.ports[-1]
        links = tuple(Link(Port("leaf", p), Port("spine", p), 400, 30) for p in self.ports)
        self.inventory = Inventory(
            {"compute": Fabric("compute", profile="training", mode=mode)},
            {},
            {name: Switch(name=name, fabric="compute", os=os) for name in ("leaf", "spine")},
            links,
        )
        desired = resolve(self.inventory)
        self.intent = desired.intents["compute"]
        self.wanted = {p: w for p, w in desired.devices["leaf"].items() if p != self.bystander}
        self.device = self.inventory.switches["leaf"]
        self.driver = driver_for(self.device)
        self.fabric = SimFabric(self.inventory)
        self.model = self.fabric.device("leaf")
        self.read_only = False

    @contextmanager
    def session(self):
        with closing(SimTransport(self.fabric).connect(self.device, self.driver.access)) as session:
            session.login.read_only = self.read_only
            yield session

    def send(self, *requests):
        with self.session() as session:
            return session.batch(requests)

    def read(self, purpose=Purpose.CHANGE):
        with self.session() as session:
            return read_device(session, self.device, purpose)

    def differences(self, wanted=None):
        return differences(self.read(), self.device, wanted or self.wanted)

    def propose(self, wanted=None, state=None):
        state = state or self.read()
        readable = differences(state, self.device, wanted or self.wanted).wanted
        return self.driver.propose(self.device, state, readable)

    def do(self, verb, *args, run="run-1", **options):
        """One step of a transaction, on a login of its own, as after a crash."""
        with self.session() as session:
            step = getattr(self.driver.transaction(self.device, self.read(), run), verb)
            return step(lambda asked: session.batch(asked, stop_on_error=True), *args, **options)

    def write(self, edits, timer_s=TIMER_S, backwards=False):
        commands, undo = commands_of(edits), undo_of(edits)
        self.do("lock")
        return self.do("write", *((undo, commands) if backwards else (commands, undo)), timer_s)

    def commit(self, edits, backwards=False):
        self.write(edits, backwards=backwards)
        for verb in "confirm", "save", "unlock":
            self.do(verb)

    def apply(self, wanted=None):
        proposal = self.propose(wanted)
        assert not proposal.conflicts
        if proposal.edits:
            self.commit(proposal.edits)
        return proposal.edits

    def roll_back(self, edits):
        self.commit(edits, backwards=True)

    @contextmanager
    def applied(self, wanted=None):
        """Gives the edits while they stand. They must converge, and their undo must be exact."""
        before = self.model.configuration()
        edits = self.apply(wanted)
        left = self.differences(wanted)
        assert edits and (left.wrong, left.unknown) == ([], [])
        yield edits
        self.roll_back(edits)
        assert self.model.configuration() == before
