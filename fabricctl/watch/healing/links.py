"""Shuts a lossy cable between two switches, so that routing goes around it."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial

from fabricctl.change.fleet import LONGEST_PAUSE, Login
from fabricctl.change.guards import busy_summary
from fabricctl.change.stepping import LINK_WAIT
from fabricctl.change.wiring import Wiring
from fabricctl.drivers.base import Rejected, Shutdown
from fabricctl.drivers.host import usage
from fabricctl.model.findings import Finding, Report
from fabricctl.model.inventory import Link, Port, Switch, ports_in
from fabricctl.model.settings import Unknown
from fabricctl.model.state import DeviceState, Purpose
from fabricctl.snapshot import read_device
from fabricctl.watch.base import Fabric, Incident
from fabricctl.watch.healing import evidence
from fabricctl.watch.healing.ledger import Record
from fabricctl.watch.healing.ports import PortSwitch, read_port
from fabricctl.watch.healing.redundancy import is_up, stranded_pair
from fabricctl.watch.healing.remedy import Remedy, Unfit

# Seconds between probes while routing goes around a link, and while it takes one in again.
AROUND_PAUSES, BACK_PAUSES = (0, 1, 2), (0, 2, 4, 8, 16, 30)
# A link returns after this many clean rounds of probes in a row.
CLEAN_ROUNDS = 3


class Links(Remedy):
    action, noun, verb, done = "link", "link", "shut", "Shut"

    def population(self) -> int:
        return len(self._watched)

    def suspects(self, finding: Finding) -> set[str]:
        if finding.kind not in evidence.LOSSY_LINK:
            return set()
        found = set(filter(None, map(self.places.trunk, finding.places)))
        if finding.component in self.places.inventory.switches:
            found |= set(self._trunks_of(finding.component))
        return found

    def culprits(self, finding: Finding) -> set[str]:
        cables = set(map(self.places.trunk, (finding.component, *finding.alternatives)))
        if finding.kind not in evidence.LOSSY_LINK or cables.pop() is None or cables:
            return set()
        return set() if evidence.is_thin(finding) else self.suspects(finding)

    def look_again(self, fabric: Fabric, component: str, incident: Incident) -> Report:
        ways = evidence.both_ways(*ports_in(component))
        named = [way for way in ways if way in incident.finding.places]
        others = self.places.controls(component, self._watched)
        return fabric.probe_again([*(named or ways), *others])

    def prepare(self, record: Record, doubted: Collection[str]) -> str:
        desk, cable = self.desk, self.places.trunks[record.component]
        if self.places.inventory.fabric_of(cable.a).kind != "roce":
            raise Rejected("shutting a port is unsupported on InfiniBand")
        # The end nearer the hosts: it is the switch that fewer depend on.
        ends = sorted(
            (cable.a, cable.b), key=lambda end: len(self._wiring.hosts_behind(end.device))
        )
        for end in ends:
            desk.require_writable(end.device)
        desk.require_selected(ends[0].device)
        states, shutdown = self._read_switches(*ends)
        if objection := "someone else has shut it" if shutdown.is_shut else shutdown.objection:
            raise Rejected(objection)
        for end in ends:
            port = states[end.device].ports.get(end.name)
            if port and port.management:
                raise Rejected(f"{end} carries our own connection")
        self._require_spare(cable, states, doubted)
        record.ends, record.identity = tuple(ends), states[ends[0].device].identity
        return f"on {ends[0].device}: {'; '.join(str(each).strip() for each in shutdown.off)}"

    def take_out(self, fabric: Fabric, record: Record, known: Collection[Finding]) -> None:
        try:
            verify = partial(self._require_routed_around, fabric, record, known)
            PortSwitch(self.desk, record).turn(off=True, verify=verify)
        finally:
            if record.stage != "out":
                fabric.paths_changed()

    def settle(self, record: Record) -> None:
        PortSwitch(self.desk, record).settle()

    def has_left_us(self, fabric: Fabric, record: Record) -> str | None:
        if PortSwitch(self.desk, record).is_shut():
            return None
        fabric.paths_changed()
        return f"Someone else, or a restart, has turned {record.ends[0]} on again."

    def try_return(self, fabric: Fabric, record: Record) -> None:
        if record.component not in self.places.trunks:
            raise Rejected("the inventory no longer has this link")
        self._require_idle(record.ends[0].device)
        try:
            verify = partial(self._require_clean, fabric, record)
            PortSwitch(self.desk, record).turn(off=False, verify=verify)
        finally:
            if record.stage != "back":
                fabric.paths_changed()

    def give_back(self, record: Record) -> str:
        switch = PortSwitch(self.desk, record)
        if not switch.is_shut():
            return f"{record.ends[0]} was on already."
        switch.turn(off=False, verify=lambda: None)
        return f"{record.ends[0]} is on again."

    def _read_switches(self, near: Port, far: Port) -> tuple[dict[str, DeviceState], Shutdown]:
        """All of the fabric's at once: the two ends for a change, and the rest for their links."""
        fleet, inventory = self.desk.fleet(), self.desk.site.inventory
        fleet.transport = self.desk.kept_logins or fleet.transport
        shutdowns = []

        def read(login: Login) -> None:
            name = login.device.name
            if name == near.device:
                shutdowns.append(read_port(login, near)[1])
            elif name == far.device:
                # A new login to it must work afterwards, or the link is shut only to be undone.
                with self.desk.fleet().login(name) as new:
                    fleet.states[name] = new.read()
            else:
                fleet.states[name] = read_device(login.session, login.device, Purpose.SURVEY)

        fabric = inventory.switches[near.device].fabric
        names = [
            d.name for d in inventory.managed() if isinstance(d, Switch) and d.fabric == fabric
        ]
        failures = fleet.attempt({*names, far.device}, read)
        for name in failures.keys() & {near.device, far.device}:
            raise Rejected(f"{name}: {failures[name]}")
        return fleet.states, shutdowns[0]

    def _require_spare(
        self, cable: Link, states: Mapping[str, DeviceState], doubted: Collection[str]
    ) -> None:
        trunks = self.places.trunks
        if not is_up(cable, states):
            raise Rejected("it is not known to be up")
        distrusted = {trunks[name] for name in doubted if name in trunks}
        if pair := stranded_pair(self.places.inventory, cable, states, distrusted):
            raise Rejected(f"no other sound path as short joins {pair[0]} and {pair[1]}")

    def _require_routed_around(
        self, fabric: Fabric, record: Record, known: Collection[Finding]
    ) -> None:
        elsewhere = {f.component for f in known if record.component not in self.suspects(f)}
        nics = evidence.some(
            self._nics_behind(record.ends[0]), evidence.WITNESSES, record.component
        )
        for pause in AROUND_PAUSES:
            self.desk.site.transport.sleep(pause)
            fabric.paths_changed()
            report = fabric.probe_again(nics)
            new = [
                finding
                for finding in evidence.errors(report)
                if finding.component not in elsewhere and finding.kind != "link-down"
            ]
            if not new and set(nics) - {each.component for each in report.unchecked}:
                break
        else:
            if new:
                raise Unfit(f"with it shut, {new[0].component}: {new[0].summary}")
            raise Unfit("with it shut, no probe could show that traffic still flows")
        # Management may run over the fabric, to an address that is on no port.
        fleet = self.desk.fleet()
        for name, why in fleet.attempt([record.ends[1].device], lambda login: None).items():
            raise Unfit(f"with it shut, {name} cannot be reached: {why}")

    def _require_clean(self, fabric: Fabric, record: Record) -> None:
        self._wait_for_link(record)
        directions, clean = evidence.both_ways(*record.ends), 0
        pauses = iter(BACK_PAUSES)
        while clean < CLEAN_ROUNDS:
            if not clean:
                if (pause := next(pauses, None)) is None:
                    raise Unfit("too few clean probes crossed it")
                self.desk.site.transport.sleep(pause)
                fabric.paths_changed()
            report = fabric.probe_again(directions)
            for finding in report.findings:
                if record.component in map(self.places.trunk, finding.places) or (
                    finding.kind in evidence.LOSS and finding.component in dict(record.ends)
                ):
                    raise Unfit(f"{finding.component}: {finding.summary}")
            crossed = {each.component for each in report.unchecked}.isdisjoint(directions)
            clean = clean + 1 if crossed else 0

    def _wait_for_link(self, record: Record) -> None:
        site, cable, waited = self.desk.site, self.places.trunks[record.component], 0
        while not is_up(cable, site.collect(Purpose.SURVEY, dict(record.ends)).states):
            if waited >= LINK_WAIT:
                raise Unfit(f"it did not come up within {waited} s")
            pause = min(waited + 1, LONGEST_PAUSE)
            site.transport.sleep(pause)
            waited += pause

    def _require_idle(self, switch: str) -> None:
        """A trial would put jobs' packets on a link that was lossy."""
        busy: dict[str, str] = {}

        def ask(login: Login) -> None:
            running, pairs = login.session.batch([usage.ALL_PROCESSES, usage.QUEUE_PAIRS])
            use = usage.busy(usage.processes(running), pairs, ())
            if use:
                said = (
                    f"may be busy: {use.reason}" if isinstance(use, Unknown) else f"is busy: {use}"
                )
                busy[login.device.name] = said

        fleet = self.desk.fleet()
        try:
            failures = fleet.attempt(self._wiring.hosts_behind(switch), ask)
        finally:
            fleet.unlock()
        if busy := busy | {name: f"may be busy: {why}" for name, why in failures.items()}:
            raise Rejected(f"a trial waits for idle hosts, and {busy_summary(busy)}")

    def _nics_behind(self, end: Port) -> list[str]:
        """Those on its switch or, where that has none, those that are reached through it."""
        hosts, island = self._wiring.hosts_behind(end.device), self._wiring.island(end)
        nics = {nic: far for nic, far in self.places.peers.items() if nic.device in hosts}
        own = [nic for nic, far in nics.items() if far.device == end.device]
        return [str(nic) for nic in own or nics if self._wiring.island(nic) == island]

    def _trunks_of(self, switch: str) -> Iterator[str]:
        for name, link in self.places.trunks.items():
            if switch in (link.a.device, link.b.device):
                yield name

    @cached_property
    def _watched(self) -> set[str]:
        selected, trunks = self.desk.site.selected, self.places.trunks
        return {name for name, k in trunks.items() if {k.a.device, k.b.device} & selected}

    @cached_property
    def _wiring(self) -> Wiring:
        return Wiring(self.places.inventory)
