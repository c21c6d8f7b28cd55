"""Awkward names and values reach Slurm, kubectl, MPI and Ansible as data.

Stand-ins take their places on the PATH, and record their arguments.
"""

import copy
import json
import os
import subprocess
from contextlib import closing
from dataclasses import replace

import pytest

from fabricctl.model.inventory import Host, Ssh
from fabricctl.model.requests import Access, Run
from fabricctl.schedule import prolog
from fabricctl.smoke.base import Pattern
from fabricctl.smoke.tools.launchers import Srun, Task
from fabricctl.transport.base import Unreachable
from fabricctl.transport.factory import open_transport
from fabricctl.watch.healing.schedulers import KEY, Cordon, Drain, Taint
from tests.fuzz.program_targets import HOST, NODE, POD, SLURM_NODE
from tests.smoke import stand_ins

AWKWARD = ("--help", "-x", "a  b", "it's", '"a"', "{{ 6 * 7 }}", "$(echo a)", "a;b|c", "*", "a\nb")
ECHO = Run(("printf", r"%s\0", *AWKWARD))
RUN_THE_REST = 'while [ "$1" != /bin/sh ]; do shift; done; SLURM_JOB_ID=7 exec "$@"'
DEVICE_TEXT = (
    'bad" State=RESUME\ngpu2|x\0\x1b[2J $(id) {{ 6 * 7 }} [root@now] \udc80 ' + "x" * 10**6
)


class Programs:
    def __init__(self, folder):
        self.folder = folder

    def add(self, name, prints="", then=""):
        (self.folder / f"{name}.out").write_text(prints)
        note = r'''printf '%s\0' "$@" END-OF-CALL >>"$0.calls"'''
        return stand_ins.script(self.folder, name, f'{note}\ncat "$0.out"\n{then}')

    def calls(self, name):
        path = self.folder / f"{name}.calls"
        calls = path.read_text().split("END-OF-CALL\0")[:-1] if path.exists() else []
        return [call.split("\0")[:-1] for call in calls]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    made = Programs(tmp_path)
    for name in ("srun", "sinfo", "squeue", "scancel", "scontrol", "kubectl", "ssh"):
        made.add(name)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return made


def echoed(transport, host=HOST):
    with closing(transport), closing(transport.connect(host, Access("shell"))) as session:
        (reply,) = session.batch([replace(ECHO, timeout=120)])
    return tuple(reply.out.split("\0")[:-1])


def test_srun(programs):
    """A reason is free text, and may have lines that look like rows."""
    partition = "-x {{ a }} 'b"
    programs.add("sinfo", f"gpu1|{partition}|idle|one|two\n/etc/passwd|main*|idle|none\na|b\n")
    programs.add("srun", then=RUN_THE_REST)
    assert echoed(open_transport("srun", timeout=120)) == AWKWARD
    hold, *steps = programs.calls("srun")
    assert f"--partition={partition}" in hold and steps
    for call in (hold, *steps):
        assert "--nodelist=gpu1" in call and call[-3:-1] == ["/bin/sh", "-c"]
        assert all(word.startswith("--") for word in call[:-3])


def test_kubectl(programs):
    pods = json.dumps({"items": [POD]})
    programs.add("kubectl", then=f"[ $1 = get ] && echo '{pods}' && exit; {RUN_THE_REST}")
    chosen = {"namespace": "--all-namespaces", "selector": "-A, app in ('a b', {{c}})"}
    assert echoed(open_transport("kubectl", timeout=120, **chosen)) == AWKWARD
    listing, *runs = programs.calls("kubectl")
    assert listing == ["get", "pods", "--output=json", *(f"--{k}={v}" for k, v in chosen.items())]
    where = "--namespace=jobs", "--container=main", "worker-0"
    assert {tuple(call[:-1]) for call in runs} == {
        ("exec", "--stdin", *where, "--", "/bin/sh", "-c")
    }


def test_a_pods_name_is_never_an_option(programs):
    pod = copy.deepcopy(POD)
    pod["metadata"]["name"] = "--kubeconfig=other"
    programs.add("kubectl", json.dumps({"items": [pod]}))
    with pytest.raises(Unreachable, match="no list of pods"):
        echoed(open_transport("kubectl", timeout=120))
    assert [call[0] for call in programs.calls("kubectl")] == ["get"]


def test_a_drains_reason_is_one_plain_line(programs, monkeypatch):
    monkeypatch.setattr(prolog, "_TIMEOUT_S", 120)
    programs.add("scontrol", SLURM_NODE)
    programs.add("sinfo", "gpu1|none\n")
    slurm = Drain(120)
    slurm.run(slurm.holding(slurm.read("gpu1"), slurm.mark(DEVICE_TEXT, "0a")))
    prolog.drain("gpu1", DEVICE_TEXT, None)
    drains = [call for call in programs.calls("scontrol") if "State=DRAIN" in call]
    assert [call[:-1] for call in drains] == [["update", "NodeName=gpu1", "State=DRAIN"]] * 2
    for *_, reason in drains:
        assert reason.startswith("Reason=") and "bad StateRESUME gpu2x" in reason
        assert reason.isprintable() and len(reason) < 400 and not set(reason) & set('"|$[{@')


@pytest.mark.parametrize("kind", [Cordon, Taint])
def test_a_patch_has_no_device_text_and_keeps_other_taints_as_they_are(programs, kind):
    others = [{"key": "other", "value": text} for text in AWKWARD]
    programs.add("kubectl", json.dumps(NODE | {"spec": {"taints": others}}))
    cluster = kind(120)
    cluster.run(cluster.holding(cluster.read("-x"), cluster.mark(DEVICE_TEXT, "0a")))
    read, (*_, patch, dashes, name) = programs.calls("kubectl")
    assert read[-2:] == [dashes, name] == ["--", "-x"]
    ours = {"key": KEY, "value": "0a", "effect": "NoSchedule"}
    spec = {"taints": [*others, ours]} if kind is Taint else {"unschedulable": True}
    assert json.loads(patch)["spec"] == spec and "RESUME" not in patch


def test_a_ranks_arguments_and_variables_pass_through_sruns_shell(programs):
    value = " ".join(AWKWARD)
    task = Task("gpu1", ("sh", "-c", r'printf "%s\0" "$V" "$@"', "sh", *AWKWARD), {"V": value})
    srun = programs.add("srun", then=f"export SLURM_PROCID=0; {RUN_THE_REST}")
    done = subprocess.run(Srun(str(srun), None).argv([task], "0a", 60), capture_output=True)
    assert done.stdout.decode().split("\0")[:-1] == [value, *AWKWARD]


@pytest.mark.parametrize(("launcher", "hostname"), [("srun", "/etc/passwd"), ("mpirun", "-oa=b")])
def test_what_a_host_calls_itself_is_no_option_or_file(programs, launcher, hostname):
    """srun reads a list of nodes that has a slash as a file, and mpirun hands a name to ssh."""
    programs.add("mpirun", "Open MPI")
    programs.add("all_reduce_perf")
    with stand_ins.runner(
        "nccl-tests", programs.folder, launcher=launcher, hostname=hostname
    ) as on:
        stand_ins.run_one(on, Pattern.ALL_REDUCE)
    words = " ".join(programs.calls(launcher)[-1])
    assert hostname not in words and "gpu02" in words


@pytest.mark.lab
def test_ansible_takes_nothing_for_a_template(programs, monkeypatch):
    """The real Ansible, with a stand-in for its ssh."""
    ssh = programs.add("ssh", then='for last; do :; done; exec /bin/sh -c "$last"')
    monkeypatch.setenv("ANSIBLE_SSH_EXECUTABLE", str(ssh))
    monkeypatch.setenv("HOME", str(programs.folder))
    monkeypatch.chdir(programs.folder)
    config, option = programs.folder / "-it's {{ 6 * 7 }}", 'HostKeyAlias="{{ 6 * 7 }} {% a"'
    host = Host(name="gpu1", ssh=Ssh(config_file=config, options=(option,)))
    assert echoed(open_transport("ansible", timeout=120), host) == AWKWARD
    login = programs.calls("ssh")[0]
    assert login[login.index("-F") + 1] == str(config) and f"-o{option}" in login
