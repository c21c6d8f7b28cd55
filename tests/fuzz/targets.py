"""Each parser of ours that reads a file or an argument: valid inputs, and how one is read."""

import json
import re
import sqlite3
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property
from types import SimpleNamespace

import typer

from fabricctl.api._connect import Options, connect, load_inventory
from fabricctl.change.applied import Applies
from fabricctl.change.runs import RUN_NAME
from fabricctl.cli import main
from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.host import kernel_log
from fabricctl.drivers.infiniband import tables, ufm
from fabricctl.inventory.ansible import is_ansible
from fabricctl.inventory.selection import from_hosts, select
from fabricctl.lab.home import Lab
from fabricctl.model import benchmark_tables
from fabricctl.model.durations import parse_duration
from fabricctl.model.ranges import compress, expand
from fabricctl.model.rates import parse_rate
from fabricctl.model.requests import Reply, Run
from fabricctl.probe import traffic_class
from fabricctl.profile import resolve
from fabricctl.render import render
from fabricctl.schedule.job import Period
from fabricctl.smoke.settings import parse_size
from fabricctl.smoke.tools.settings import parse_variables
from fabricctl.snapshot.distributed.address import scheduler_address
from fabricctl.transport.agent_session import MARK, AgentSession
from fabricctl.transport.base import AgentError, Unreachable
from fabricctl.watch.exporter import parse_address
from fabricctl.watch.notifier import Outbox
from fabricctl.watch.receivers import receivers
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.test_saved_files import SHOW
from tests.fuzz import fabrics
from tests.fuzz.program_targets import ProgramTargets
from tests.fuzz.talkers import Talker
from tests.infiniband import test_ufm
from tests.support import ROOT

PAIR = fabrics.inventory("linux").replace("gpu1", "gpu[1-2]").replace("swp1", "swp[1-2]")
CABLES = """\
Source Device,Source Port,Destination Device,Destination Port,Length,Speed
gpu1,eth1,leaf1,swp1,3m,400G
gpu2,eth1,leaf1,swp2,1.5 m,400G
leaf1,swp49,spine1,swp1,30,800G
"""
HOSTS_INI = "[gpu]\ngpu[01:04] ansible_host=192.0.2.1\n[gpu:vars]\nansible_user=ops\n"
OUTBOX = {
    "format": "fabricctl/outbox/1",
    "waiting": [{"level": "error", "headline": "a", "text": "b", "numbers": [1]}],
    "pages": {"key": [1]},
}
HEALING = {
    "format": "fabricctl/healing/1",
    "records": [
        {"component": "gpu1", "action": "drain", "stage": "out", "since": 1e9, "wait": 60},
        {
            "component": "gpu1:rail0->leaf1:swp1",
            "action": "link",
            "stage": "out",
            "ends": [["leaf1", "swp1"], ["gpu1", "rail0"]],
            "next_try": 1e9,
            "touched": 1e9,
        },
    ],
    "events": [{"at": 1e9, "title": "a", "body": "b"}],
}


@cache
def _command(name):
    return typer.main.get_command(main.build([name]))


def run(*words):
    """As the command line, but a bug keeps its traceback."""
    with suppress(SystemExit):
        _command(words[0]).main([str(word) for word in words], prog_name="fabricctl")


def example(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / page).read_text())[0]


class Targets(ProgramTargets):
    """Each public method gives a list of valid texts, and a function that reads one."""

    def __init__(self, folder, samples):
        self._folder, self._samples = folder, samples
        self._file, self._state = folder / "input", folder / "state"
        self._inventory = folder / "inventory.yml"
        self._inventory.write_text(PAIR)
        self._on = ("-i", self._inventory, "--simulate", "--state-dir", self._state)

    def inventory(self):
        texts = [example("inventory.md"), fabrics.inventory("infiniband"), PAIR]
        texts.append(test_ufm.INVENTORY.replace("PORT", "443"))
        path = self._folder / "other.yml"
        return texts, self._through(path, "validate", "-i", path)

    def profile(self):
        (self._folder / "profiles").mkdir()
        path = self._folder / "profiled.yml"
        path.write_text(fabrics.inventory("sonic").replace("training", "ours"))
        profile = self._folder / "profiles/ours.yml"
        return [example("profiles.md")], self._through(profile, "profile", "explain", "-i", path)

    def ansible_inventory(self):
        """Ansible itself parses it. Ours is the code that tells whose file it is."""
        return [HOSTS_INI, PAIR], lambda text: is_ansible(self._written(self._file, text))

    def ranges(self):
        return ["gpu[01-04,09],login", "r[1-2]n[0-24/8]"], lambda text: compress(expand(text))

    def durations(self):
        return ["1h30m", "2.5 hours ago"], parse_duration

    def rates(self):
        return ["0.1%", "0.01"], parse_rate

    def sizes(self):
        return ["64MiB", "1.5 GB"], parse_size

    def addresses(self):
        return ["127.0.0.1:9817", "[::1]:80"], parse_address

    def variables(self):
        return ["NCCL_DEBUG=INFO"], lambda text: parse_variables([text])

    def waivers(self):
        waiver = '{kind: mtu-mismatch, component: "leaf*:swp[1-2]", reason: a, until: 2040-03-31}'
        self._restore()
        path = self._folder / "waived.yml"
        read = self._through(path, "audit", "--from", self._state / "snapshot", "-i", path)
        return [f"waivers:\n  - {waiver}\n"], lambda text: self._restore() or read(PAIR + text)

    def selections(self):
        inventory = load_inventory(Options(inventory=self._inventory))
        return ["gpu[1-2],leaf*,!gpu2", "compute"], lambda text: select(inventory, text)

    def host_lists(self):
        return ["gpu[01-04],login.example.com", "gpu1\ngpu2\n"], from_hosts

    def periods(self):
        return ["15m", "6h"], Period.parse

    def dask_addresses(self):
        return ["tls://head:8786", "[::1]:8786"], scheduler_address

    def traffic_classes(self):
        def read(text):
            traffic_class.from_nccl_conf(text)
            traffic_class.from_environment({"NCCL_IB_TC": text.partition("=")[2]})

        return ["NCCL_IB_TC=106\n", "NCCL_IB_TC=0x6a"], read

    def receivers_file(self):
        """They are only parsed."""
        urls = "json://u:p@127.0.0.1:80/a?rto=4", "# a\npagerduty://k@a", "mailtos://u:p@a.example"
        return urls, lambda text: receivers((), self._written(self._file, text))

    def cable_list(self):
        return [CABLES], self._through(self._file, "discover", "--from", self._file)

    def ibnetdiscover(self):
        texts = self._read("host/ibnetdiscover-*")
        return texts, self._through(self._file, "discover", "--from", self._file)

    def logs(self):
        return self._read("incidents/[0-9]*"), self._through(self._file, "explain", self._file)

    def tool_output(self):
        return self._read("host/[a-z]*"), self._through(self._file, "explain", self._file)

    def benchmark_tables(self):
        def read(text):
            benchmark_tables.nccl_rows(text)
            benchmark_tables.perftest_rows(text, 1)
            benchmark_tables.osu_rows(text)

        return self._read("host/nccl-*", "host/osu_*", "host/ib_*"), read

    def kernel_log(self):
        logged = "".join(self._read("incidents/*.txt")).splitlines()
        lines = [line.partition("] ")[2] for line in logged if "mlx5" in line or "NVRM" in line]
        return [*filter(None, lines)], kernel_log.event

    def forwarding_tables(self):
        path = self._written(self._folder / "pod.yml", fabrics.inventory("infiniband"))
        with connect(Options(inventory=path, simulate=True, state_dir=self._folder)) as site:
            session = site.transport.connect(site.inventory.hosts["gpu1"], None)
            (reply,) = session.batch([tables.request("mlx5_0", 1)])
        return [reply.out], _unless(Unreadable, lambda text: tables.parse(Reply(text)))

    def ufm(self):
        ports = json.dumps([test_ufm.port(guid, 5) for guid in (test_ufm.LEAF, test_ufm.SPINE)])
        links = json.dumps([test_ufm.link(5, 5)])
        alarm = {"severity": "Critical", "name": "Link Down", "object_name": f"{test_ufm.LEAF}_5"}

        def read(text):
            for pair in (text, links), (ports, text):
                with suppress(Unreadable):
                    ufm.sweep("compute", *map(Reply, pair))
            ufm.alarms(Reply(text))

        return [ports, links, json.dumps([alarm])], _unless(Unreadable, read)

    def agent_messages(self):
        item = {"out": "a", "err": "", "status": 0, "files": {"/a": "b"}, "unreadable": {"/c": "d"}}

        def read(text):
            said = [b'{"result": null}', *text.encode(errors="replace").splitlines()]
            link = Talker([MARK + line + b"\n" for line in (*said, b'{"result": null}')])
            (reply,) = AgentSession(link, 600).batch([Run(("true",))])
            texts = (reply.out, reply.err, *reply.files.values(), *reply.unreadable.values())
            assert type(reply.status) is int and {str} == set(map(type, texts))

        return [json.dumps({"item": item})], _unless((Unreachable, AgentError), read)

    def _saved_configuration(self, os, *patterns):
        bench = Bench(os, ports=2)
        request = SHOW.get(os) or Run(("show", "runningconfiguration", "all"))
        texts = [bench.send(request)[0].out]
        bench.apply()
        texts += [bench.send(request)[0].out, *self._read(*patterns)]
        folder = self._folder / f"saved-{os}"
        desired = replace(resolve(bench.inventory), devices={"leaf": bench.wanted})

        def read(text):
            self._written(folder / "leaf.cfg", text)
            render(bench.inventory, desired, ["leaf"], folder)

        return texts, read

    def saved_eos(self):
        return self._saved_configuration("eos")

    def saved_nxos(self):
        return self._saved_configuration("nxos")

    def saved_junos(self):
        return self._saved_configuration("junos", "switch/junos/leaf*.conf")

    def saved_cumulus(self):
        return self._saved_configuration("cumulus")

    def saved_sonic(self):
        return self._saved_configuration("sonic")

    def plan(self):
        words = "apply", self._state / "plan.json", "--yes", "--allow-disruption", "--no-probe"
        return self._stored("plan.json", *words, *self._on)

    def snapshot(self):
        return self._stored("snapshot", "audit", "--from", self._state / "snapshot")

    def snapshot_to_compare(self):
        return self._stored("snapshot", "diff", self._state / "earlier", self._state / "snapshot")

    def snapshot_to_plan(self):
        return self._stored("snapshot", "plan", "--from", self._state / "snapshot")

    def observations(self):
        return self._stored("flows", "locate", self._state / "flows", *self._on)

    def journal(self):
        return self._stored("runs/*", "rollback", "last", "--yes", *self._on[2:])

    def journal_to_resume(self):
        return self._stored("runs/*", "resume", "last", "--yes", *self._on[2:])

    def journal_to_list(self):
        return self._stored("runs/*", "runs", *self._on[3:])

    def journal_in_history(self):
        return self._stored("runs/*", "history", "--changes", *self._on[2:])

    def lab_record(self):
        lab = SimpleNamespace(directory=self._folder)
        valid = (ROOT / "tests/compat/releases/0.1.0/lab.json").read_text()
        path = self._folder / "record.json"
        return [valid], lambda text: self._written(path, text) and Lab.record(lab)

    def last_apply(self):
        (path,) = (each for each in self._kept if each.match("applied/*.json"))
        applies = Applies(load_inventory(Options(inventory=self._inventory)), self._state, True)
        valid = RUN_NAME.sub("RUN", self._kept[path].decode())
        return [valid], lambda text: self._written(path, text) and applies.last()

    def baseline(self):
        return self._stored("counters/*", "audit", *self._on)

    def simulation(self):
        """Less the models' own states, which are taken as they are."""
        (text,), read = self._stored("simulations/*.json", "audit", *self._on)
        return [json.dumps(json.loads(text) | {"devices": {}})], read

    def healing_journal(self):
        (baseline,) = (each for each in self._kept if each.match("counters/*"))
        path = self._state / "healing" / baseline.stem / "journal.json"
        return [json.dumps(HEALING)], self._through(path, "healing", "list", *self._on)

    def outbox(self):
        class Silent:
            key = name = "silent"
            pages = {}  # noqa: RUF012

            def deliver(self, notices):
                return True

        def read(text):
            self._written(self._folder / "outbox-silent.json", text)
            outbox = Outbox(Silent(), self._folder, print)
            outbox.close()
            outbox.thread.join()

        return [json.dumps(OUTBOX)], read

    def history(self):
        return self._row("incidents", "history", *self._on[2:])

    def history_to_add_to(self):
        return self._row("incidents", "audit", "--record", *self._on)

    def history_of_runs(self):
        return self._row("runs", "history", "--runs", *self._on[2:])

    def history_of_changes(self):
        return self._row("changes", "history", "--changes", *self._on[2:])

    def history_of_fabrics(self):
        return self._row("fabrics", "audit", "--record", *self._on)

    def history_of_settings(self):
        return self._row("settings", "audit", "--record", *self._on)

    def _row(self, table, *command):
        """A table's last row as JSON. JSON in its last column is on a line of its own."""
        (path,) = (each for each in self._kept if each.suffix == ".sqlite3")
        self._restore()
        with closing(sqlite3.connect(path)) as db:
            (number, *row) = db.execute(f"SELECT rowid, * FROM {table}").fetchall()[-1]
        is_packed, width = table == "settings", len(row)
        inner = row.pop() if is_packed or table == "incidents" else ""
        inner = zlib.decompress(inner).decode() if is_packed else inner
        # Their order depends on the second in which each step of the run fell.
        inner = re.sub(r'(?<="changes_before": )\[.*?\]', '["leaf1:swp1 mtu: 1 -> 2"]', inner)

        def read(text):
            self._restore()
            columns, _, last = text.replace("FOLDER", str(self._folder)).partition("\n")
            with closing(sqlite3.connect(path)) as db, db:
                try:
                    last = zlib.compress(last.encode()) if is_packed else last
                    values = (*json.loads(columns), *[last] * bool(inner))
                    db.execute(f"DELETE FROM {table} WHERE rowid = ?", (number,))
                    db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", values)
                except (ValueError, TypeError, OverflowError, RecursionError, sqlite3.Error):
                    return
            run(*command)

        return [f"{json.dumps(row)}\n{inner}".replace(str(self._folder), "FOLDER")], read

    @cached_property
    def _kept(self):
        """The state directory, once the product has written every kind of file to it."""
        self._state.mkdir(exist_ok=True)
        run("apply", "--yes", "--allow-disruption", "--no-probe", *self._on)
        run("snapshot", "-o", self._state / "earlier", *self._on)
        run("audit", "--record", *self._on)
        run("sim", "break", "leaf1:swp1", "--kind", "mtu-mismatch", *self._on[:2], *self._on[3:])
        run("plan", "-o", self._state / "plan.json", *self._on)
        run("audit", "--record", *self._on)
        run("snapshot", "--for-plan", "-o", self._state / "snapshot", *self._on)
        run("probe", "--detect", "5%", "-o", self._state / "flows", *self._on)
        return {path: path.read_bytes() for path in self._state.rglob("*") if path.is_file()}

    def _restore(self):
        for each in set(self._state.glob("runs/*")) - self._kept.keys():
            each.unlink()
        for each, content in self._kept.items():
            each.write_bytes(content)

    def _stored(self, pattern, *command):
        (path,) = (each for each in self._kept if each.match(pattern))

        # What differs from one run of the tests to the next would change what is damaged.
        folder, stem = str(self._folder), path.stem if "runs" in pattern else "RUN"

        def read(text):
            self._restore()
            self._through(path, *command)(text.replace("FOLDER", folder).replace("RUN", stem))

        return [self._kept[path].decode().replace(folder, "FOLDER").replace(stem, "RUN")], read

    def _through(self, path, *command):
        def read(text):
            self._written(path, text)
            run(*command)

        return read

    def _written(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogatepass"))
        return path

    def _read(self, *patterns):
        paths = sorted(path for pattern in patterns for path in self._samples.glob(pattern))
        return [path.read_text(errors="replace")[:30_000] for path in paths]


def _unless(refusals, read):
    def guarded(text):
        with suppress(refusals):
            read(text)

    return guarded


NAMES = [name for name in dir(Targets) if not name.startswith("_")]
