"""Each parser of ours that reads a file or an argument: valid inputs, and how one is read."""

import json
import re
from contextlib import suppress
from dataclasses import replace

from fabricctl.api._connect import Options, connect, load_inventory
from fabricctl.drivers.base import Unreadable
from fabricctl.drivers.host import kernel_log
from fabricctl.drivers.infiniband import tables, ufm
from fabricctl.inventory.ansible import is_ansible
from fabricctl.inventory.selection import from_hosts, select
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
from fabricctl.watch.receivers import receivers
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.test_saved_files import SHOW
from tests.fuzz import fabrics
from tests.fuzz.program_targets import ProgramTargets
from tests.fuzz.stored_targets import StoredTargets
from tests.fuzz.talkers import Talker
from tests.fuzz.workspace import PAIR
from tests.infiniband import test_ufm
from tests.support import ROOT

CABLES = """\
Source Device,Source Port,Destination Device,Destination Port,Length,Speed
gpu1,eth1,leaf1,swp1,3m,400G
gpu2,eth1,leaf1,swp2,1.5 m,400G
leaf1,swp49,spine1,swp1,30,800G
"""
HOSTS_INI = "[gpu]\ngpu[01:04] ansible_host=192.0.2.1\n[gpu:vars]\nansible_user=ops\n"


def example(page):
    return re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs" / page).read_text())[0]


class Targets(ProgramTargets, StoredTargets):
    """Each public method gives a list of valid texts, and a function that reads one."""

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


def _unless(refusals, read):
    def guarded(text):
        with suppress(refusals):
            read(text)

    return guarded


NAMES = [name for name in dir(Targets) if not name.startswith("_")]
