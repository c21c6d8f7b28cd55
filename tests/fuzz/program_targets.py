"""Each parser of ours that reads what a program on this machine prints. None is really run."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress
from unittest import mock

from fabricctl.api._connect import Options, load_inventory
from fabricctl.api._hosts import with_implied_hosts
from fabricctl.api._runners import read_rank
from fabricctl.drivers.base import Rejected
from fabricctl.model.inventory import Host, Port
from fabricctl.model.requests import Reply
from fabricctl.schedule import prolog
from fabricctl.smoke.base import Pattern, Trial
from fabricctl.smoke.tools import blame, gpus
from fabricctl.smoke.tools.hosts import Run
from fabricctl.smoke.tools.launchers import Hydra, OpenMpi, Srun
from fabricctl.transport import kubectl, process, srun
from fabricctl.transport.base import Unreachable
from fabricctl.transport.ssh_config import SshConfig
from fabricctl.watch.healing.schedulers import KEY, SCHEDULERS
from tests.smoke import stand_ins

HOST = Host(name="gpu1")
POD = {
    "metadata": {"name": "worker-0", "namespace": "jobs", "annotations": {}},
    "spec": {
        "nodeName": "gpu1",
        "containers": [{"name": "main", "resources": {"limits": {"rdma/hca": "1"}}}],
    },
    "status": {"phase": "Running", "containerStatuses": [{"name": "main", "state": {}}]},
}
NODE = {
    "metadata": {
        "resourceVersion": "7",
        "annotations": {KEY: "0a"},
        "managedFields": [
            {"manager": "fabricctl", "fieldsV1": {"f:spec": {"f:unschedulable": {}}}}
        ],
    },
    "spec": {"unschedulable": True, "taints": [{"key": KEY, "value": "0a"}, {"key": "gpu"}]},
}
SLURM_NODE = """\
NodeName=gpu1 Arch=x86_64 CoresPerSocket=1
   State=IDLE+DRAIN ThreadsPerCore=1 TmpDisk=0 Weight=1
   Reason=fabricctl: link-down gpu1:rail0 (0a) [root@2026-01-02T03:04:05]
"""
RESOLVED = "user ops\nhostname gpu1\nport 22\nuserknownhostsfile /dev/null\nproxycommand nc %h %p\n"
LOGIN = {
    **dict.fromkeys(("password", "become_pass", "ssh_args", "ssh_extra_args")),
    "host": "gpu1",
    "port": 22,
    "remote_user": "ops",
    "private_key_file": "~/key",
    "host_key_checking": True,
    "ssh_common_args": "-J hop:2022 -o 'HostKeyAlias a' -F config",
}
VARIABLES = {
    "fabricctl_fabrics": {"compute": {"kind": "roce", "profile": "training"}},
    "fabricctl_nics": {"rail0": {"fabric": "compute", "netdev": "eth1"}},
    "fabricctl_settings": {"mtu": 4200},
    "fabricctl_waivers": [{"kind": "drift", "reason": "known", "until": "2040-01-01"}],
}


@contextmanager
def printing(text, **variables):
    """Every program that is asked prints `text`, and one that is started is not found."""

    def start(argv, **options):
        if any(b"\0" in os.fsencode(word) for word in argv):
            raise ValueError("embedded null byte")
        raise FileNotFoundError

    def run(argv, **options):
        with suppress(FileNotFoundError):
            start(argv)
        raw = text.encode(errors="replace")
        out, err = (raw.decode(), "") if "errors" in options else (raw, b"")
        return subprocess.CompletedProcess(argv, 0, out, err)

    with (
        mock.patch.multiple(process.subprocess, run=run, Popen=start),
        mock.patch("shutil.which"),
        mock.patch.dict(os.environ, {"SLURM_JOB_ID": ""} | variables),
        suppress(Unreachable, Rejected, prolog.NotDrained),
    ):
        yield


class ProgramTargets:
    """As `Targets`, whose folder and samples it uses."""

    def sinfo(self):
        def read(text):
            with printing(text):
                srun.SrunDialer(600).dial(HOST)

        return ["gpu1|debug|idle|none\ngpu1|main*|mixed|none\n", "gpu1|main|drained|a|b\n"], read

    def squeue(self):
        def read(text):
            with printing(text, SLURM_JOB_ID="7"):
                with_implied_hosts(Options(transport="srun"))
                srun.SrunDialer(600).dial(HOST).start("true")

        return ["7|RUNNING|gpu[1-4],login\n"], read

    def sinfo_in_a_prolog(self):
        def read(text):
            with printing(text):
                prolog.drain("gpu1", "why", None)

        return ["gpu1|none\ngpu2|old [fabricctl-claim 1700000000]\n"], read

    def _node(self, text, *actions):
        for scheduler in (SCHEDULERS[action](600) for action in actions):
            with printing(text):
                node = scheduler.read("gpu1")
                scheduler.run(scheduler.holding(node, "0a"))
                scheduler.run(scheduler.releasing(node))

    def scontrol(self):
        return [SLURM_NODE], lambda text: self._node(text, "drain")

    def kubectl_node(self):
        return [json.dumps(NODE)], lambda text: self._node(text, "cordon", "taint")

    def kubectl_pods(self):
        def read(text):
            with printing(text):
                with_implied_hosts(Options(transport="kubectl", selector="app=a"))
                kubectl.KubectlDialer(600, None, None).dial(HOST).start("true")

        return [json.dumps({"items": [POD]})], read

    def ssh_configuration(self):
        def read(text):
            with printing(text):
                target = SshConfig(False).target(HOST)
                target.known_keys()
                target.expand(target.option("proxycommand"))

        return [RESOLVED, f"{RESOLVED}proxyjump ops@[::1]:2022,hop\n"], read

    def ansible_variables(self):
        """Our own lister prints the frame. The values in it are the user's."""
        path = self._written(self._folder / "hosts.ini", "[gpu]\ngpu1\n")

        def read(text):
            try:
                own, login = map(json.loads, text.splitlines())
                # Ansible has checked the types of these.
                login = LOGIN | {k: v for k, v in login.items() if type(v) is type(LOGIN.get(k))}
                values = list(map(json.dumps, own.values()))
            except (ValueError, AttributeError, RecursionError):
                return
            host = {"groups": ["gpu"], "own": {k: n for n, k in enumerate(own)}, "login": login}
            said = {
                "hosts": {"gpu1": host},
                "values": values,
                "is_source": True,
                "has_vault": False,
            }
            with printing(json.dumps(said)):
                load_inventory(Options(inventory=path))

        return [f"{json.dumps(VARIABLES)}\n{json.dumps(LOGIN)}"], read

    def launched_ranks(self):
        ranks = Port("gpu1", "rail0"), Port("gpu2", "rail0")
        trial = Trial(Pattern.ALL_REDUCE, ranks, 2**20, seconds=1)
        labels = {"{}: ": Srun("srun", None), "[1,{}]<stderr>:": OpenMpi(""), "<rank{}>": Hydra("")}
        own = (
            "srun: error: gpu2: task 1: Exited with exit code 137\n"
            "FABRICCTL_LAUNCH gpu2 orted -mca ess env\n"
            "HYDRA_LAUNCH: /bin/hydra_pmi_proxy --pgid 0 --proxy-id 1\n"
        )
        began = "fabricctl: began with memlock 8192 CapEff: 000001ffffffffff"
        texts = [
            own + "".join(f"{label.format(n)}{line}\n" for n in (0, 1) for line in lines)
            for label in labels
            for log in (stand_ins.OVER_SOCKETS, *self._read("incidents/0[45].log"))
            for lines in [(began, *log.splitlines(), "fabricctl: ended with status 3")]
        ]

        def read(text):
            for launcher in labels.values():
                list(launcher.daemons(text, ["gpu1", "gpu2"]))
                launcher.first_to_fail(text)
                parts = launcher.by_rank(text)
                said = {port: parts.get(n, "") for n, port in enumerate(ranks)}
                accounts = [blame.Account(p, t, read_rank(str(p), t)) for p, t in said.items()]
                blame.fallen_back(trial, "tool", accounts)
                blame.unfinished(trial, "tool", Run(None, (), 1), accounts, parts.get(None, ""))

        return texts, read

    def rocm_nodes(self):
        def read(text):
            gpus.nearest(stand_ins.gpu_machine(), {"rail0": None}, Reply(files={"/1": text}))

        return ["simd_count 1216\nlocation_id 16896\ndomain 0\n"], read
