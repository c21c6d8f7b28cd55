"""--scheduler on a real Dask cluster, whose workers log in to simulated devices over real SSH."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from fabricctl import __version__, api
from fabricctl.api._connect import connect_to_read
from fabricctl.model.state import Purpose
from fabricctl.sim.serve import Conduct, serve
from fabricctl.snapshot.distributed import crew
from tests.change.bench import Bench
from tests.drivers.switch.bench import PORT_NAMES
from tests.services.daemons import free_ports, program
from tests.services.dask_cluster import Tap, running_dask
from tests.support import fabricctl, until
from tests.systems.site import chain

pytestmark = pytest.mark.lab

PASSWORD, ENABLE, OURS = (f"planted-{word}-7Qx" for word in ("password", "enable", "here"))
SWITCHES = {f"sw{n}": system for n, system in enumerate(PORT_NAMES, 1)}
DEVICES = {"gpu01", "gpu02", *SWITCHES}


class Served:
    def __init__(self, folder, systems):
        self.folder, self.conduct, self.systems = folder, Conduct(), systems
        self.bench = Bench(folder, self._text(""))
        self.log = folder / "logins"

    def _text(self, ssh):
        return f"{chain(*self.systems)}ssh: {{config_file: ssh_config{ssh}}}\n"

    def inventory(self, ssh=""):
        path = self.folder / f"inventory-{abs(hash(ssh))}.yml"
        path.write_text(self._text(ssh))
        return path

    def options(self, ssh="", **given):
        state = tempfile.mkdtemp(dir=self.folder)
        return api.Options(
            inventory=self.inventory(ssh), state_dir=state, **{"timeout": 90} | given
        )

    def run(self, *words):
        return fabricctl(*words, "-i", self.inventory(), "--timeout", 90)

    def note_logins(self):
        """ssh is asked about a device by whoever logs in to it."""
        config = self.folder / "ssh_config"
        noting = f'Match exec "echo %n $WORKER >> {self.log}"\n'
        config.write_text(noting + config.read_text())

    def read_by(self, worker):
        """The controller has no name."""
        lines = [line.partition(" ") for line in self.log.read_text().splitlines()]
        return {device for device, _, who in lines if who == worker}


@contextmanager
def serving(folder, *systems):
    served = Served(folder, systems)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        patch.delenv("WORKER", raising=False)
        with serve(served.bench.fabric, served.conduct, served.folder):
            served.note_logins()
            yield served


@pytest.fixture(scope="module")
def fabric(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("fabric"), *SWITCHES.values()) as served:
        yield served


@pytest.fixture
def own(tmp_path):
    """For traffic and a plan's reads, whose traces would show in the other tests' audits."""
    with serving(tmp_path, "sonic") as served:
        yield served


@pytest.fixture(scope="module")
def threaded(fabric):
    report = api.audit(fabric.options())
    assert report["findings"] and fabric.read_by("") == DEVICES
    assert not {each["component"] for each in report["unchecked"]} & DEVICES
    return report


@pytest.fixture
def site(fabric, threaded):
    fabric.log.write_text("")
    yield fabric
    fabric.conduct.password = fabric.conduct.enable_password = None
    fabric.conduct.passwords_seen.clear()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    """The workers too reach the scheduler through the tap."""
    variables = {"RIGHT": PASSWORD, "ENABLE": ENABLE, "WRONG": "wrong"}
    with (
        running_dask(tmp_path_factory.mktemp("dask"), **variables) as cluster,
        closing(Tap(cluster.port)) as cluster.tap,
    ):
        cluster.add_workers(
            through=cluster.tap.address, east=["gpu01", "sw[1-2]"], west=["gpu02", "elsewhere"]
        )
        yield cluster


def held(site, options, worker, mishap):
    """An audit, with `mishap` after `worker` has begun and before any device has answered."""
    with ThreadPoolExecutor(1) as pool:
        with site.bench.fabric.lock:
            audit = pool.submit(api.audit, options)
            until(lambda: site.read_by(worker) or audit.done(), f"{worker} began")
            mishap()
        return audit.result()


def reasons(report):
    return {e["component"]: e["reason"] for e in report["unchecked"] if e["component"] in DEVICES}


def same(report, threaded):
    """Suggested commands name each run's own files."""

    def without_paths(each):
        return json.loads(re.sub(r' (-i|--state-dir) /[^\s"`]+', "", json.dumps(each)))

    assert without_paths(report) == without_paths(threaded)


def test_an_audit_equals_the_threaded_one_and_each_rack_has_its_worker(site, dask, threaded):
    result = site.run("audit", "--json", "--scheduler", dask.address)
    assert result.err == ""
    same(result.json, threaded)
    east, west = site.read_by("east"), site.read_by("west")
    assert east >= {"gpu01", "sw1", "sw2"} and "gpu02" in west
    assert east | west == DEVICES and not east & west and not site.read_by("")


def test_a_snapshot_holds_what_workers_read_with_openssh(site, dask, threaded, tmp_path):
    saved = tmp_path / "fabric.snapshot"
    flags = "--scheduler", dask.address, "--transport", "openssh"
    assert site.run("snapshot", "-o", saved, *flags).code == 0
    assert not site.read_by("")
    same(fabricctl("audit", "--from", saved, "--json").json, threaded)


def test_a_diagnosis_reads_on_workers_and_sends_traffic_from_here(own, dask, tmp_path):
    state = "--state-dir", tmp_path / "state"
    result = own.run("diagnose", "--json", "--record", *state, "--scheduler", dask.address)
    assert (result.code, result.err) == (1, "")
    assert (own.read_by("east"), own.read_by("west")) == ({"gpu01", "sw1"}, {"gpu02"})
    assert own.read_by("") >= {"gpu01", "gpu02"}
    report = result.json
    assert ("mtu-mismatch", "gpu01:rail0") in {
        (each["kind"], each["component"]) for each in report["findings"]
    }
    assert report["coverage"]["probed links"] == {"checked": 4, "total": 4} and report["bandwidth"]
    (run,) = fabricctl("history", "--runs", "--json", *state).json["runs"]
    assert (run["command"], run["status"]) == ("diagnose", "faulty")


def test_a_snapshot_from_workers_can_be_planned_from(own, dask, tmp_path):
    saved = tmp_path / "fabric.snapshot"
    assert own.run("snapshot", "--for-plan", "-o", saved, "--scheduler", dask.address).code == 0
    assert own.read_by("") == own.read_by("east") | own.read_by("west") == {"gpu01", "gpu02", "sw1"}
    changes = fabricctl("plan", "--from", saved, "--json").json["changes"]
    assert changes == api.plan(own.options())["changes"] != []


def test_a_killed_workers_devices_are_read_by_another(site, dask, threaded):
    dask.add_workers(doomed=["sw[3-4]"])
    options = site.options(scheduler=dask.address)
    same(held(site, options, "doomed", lambda: dask.daemons.stop("doomed")), threaded)
    assert site.read_by("doomed") and site.read_by("east") | site.read_by("west") == DEVICES


def test_no_secret_crosses_the_scheduler(site, dask, threaded, monkeypatch):
    monkeypatch.setenv("RIGHT", OURS)
    site.conduct.password, site.conduct.enable_password = PASSWORD, ENABLE
    ssh = ", password_env: RIGHT, enable_env: ENABLE"
    same(api.audit(site.options(ssh, scheduler=dask.tap.address)), threaded)
    assert set(site.conduct.passwords_seen) == DEVICES
    # What is sent and what comes back can both be seen, so a secret would be.
    assert dask.tap.saw("RIGHT") and dask.tap.saw("mlx5_core")
    key = (site.folder / "sim_key").read_text().splitlines()[1]
    assert [each for each in (PASSWORD, ENABLE, OURS, key) if dask.tap.saw(each)] == []


def test_a_wrong_password_is_tried_twice_by_all_workers_together(site, dask):
    site.conduct.password = PASSWORD
    report = api.audit(site.options(", password_env: WRONG", scheduler=dask.address))
    assert reasons(report).keys() == DEVICES and len(site.conduct.passwords_seen) == 2
    assert site.read_by("east") and site.read_by("west")


def test_a_password_from_ansible_stays_here_with_its_device(site, dask, tmp_path, monkeypatch):
    monkeypatch.setenv("ANSIBLE_HOME", str(tmp_path))
    path = tmp_path / "hosts.ini"
    path.write_text(
        f"[gpus]\ngpu01 ansible_become_password={OURS}\ngpu02\n"
        f"[gpus:vars]\nansible_ssh_common_args=-F {site.folder}/ssh_config\n"
    )
    with connect_to_read(api.Options(inventory=path, scheduler=dask.tap.address)) as opened:
        assert list(opened.collect(Purpose.SURVEY).states) == ["gpu01", "gpu02"]
    assert (site.read_by(""), site.read_by("west")) == ({"gpu01"}, {"gpu02"})
    assert not dask.tap.saw(OURS)


def test_the_reads_of_a_plan_stay_here(site, dask):
    with connect_to_read(site.options(scheduler=dask.address, limit="sw1")) as opened:
        assert list(opened.collect(Purpose.CHANGE).states) == ["sw1"]
    assert site.log.read_text().split() == ["sw1"]


def test_a_worker_of_another_version_is_refused_by_name(site, dask):
    older = "import fabricctl; fabricctl.__version__ = '0.0.1'"
    dask.add_workers("--preload", older, dated=[])
    result = site.run("audit", "--scheduler", dask.address)
    dask.daemons.stop("dated")
    assert result.code == 2 and site.log.read_text() == ""
    said = " ".join(result.err.split())
    assert "worker dated (tcp://" in said and f"fabricctl 0.0.1, and this is {__version__}" in said


def test_a_scheduler_that_goes_away_leaves_devices_unchecked(site, dask, caplog, monkeypatch):
    import distributed

    monkeypatch.setattr(logging.getLogger(distributed.__name__), "handlers", [caplog.handler])
    with closing(Tap(dask.port)) as way:
        options = site.options(scheduler=way.address, limit="gpu01")
        with connect_to_read(options) as opened, ThreadPoolExecutor(1) as pool:
            opened.workers.crew.cluster._timeout = 2
            with site.bench.fabric.lock:
                reading = pool.submit(opened.collect, Purpose.SURVEY)
                until(lambda: site.read_by("east") or reading.done(), "east began")
                way.close()
                unreachable = reading.result().unreachable
    assert f"the scheduler at {way.address} does not answer" in unreachable["gpu01"]
    assert [each for each in caplog.records if each.name.startswith("distributed")] == []


@pytest.mark.parametrize("state", ["down", "frozen"])
def test_a_scheduler_that_does_not_answer_is_an_error(site, dask, state, monkeypatch):
    monkeypatch.setattr(crew, "LEAST_PATIENCE_S", 0.5)
    with closing(Tap(dask.port)) as way:
        way.flowing.clear()
        address = way.address if state == "frozen" else f"127.0.0.1:{free_ports(1)[0]}"
        result = fabricctl(
            "audit", "-i", site.inventory(), "--scheduler", address, "--timeout", 0.5
        )
    assert result.code == 2 and "does not answer" in " ".join(result.err.split())
    assert "Traceback" not in result.err and site.log.read_text() == ""


def certificate(folder, name):
    """Its own authority, which serves every role of one cluster."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    new = ("req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256")
    files = ("-subj", f"/CN={name}", "-out", cert, "-keyout", key)
    subprocess.run([program("openssl", "openssl"), *new, *files], check=True, capture_output=True)
    settings = {"CA_FILE": cert}
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        settings |= {f"{role}__CERT": cert, f"{role}__KEY": key}
    return {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(path) for key, path in settings.items()}


def test_tls_and_then_the_last_worker_freezing(site, tmp_path, monkeypatch):
    import dask.config

    def configured(variables):
        keys = (name.removeprefix("DASK_").replace("__", ".").lower() for name in variables)
        return dask.config.set(dict(zip(keys, variables.values(), strict=True)))

    ours, strangers = certificate(tmp_path, "ours"), certificate(tmp_path, "strangers")
    with running_dask(tmp_path, "tls", **ours) as cluster:
        options = site.options(scheduler=cluster.address, limit="gpu01")
        cluster.add_workers(only=[])
        with configured(strangers), pytest.raises(api.FabricctlError, match="certificate"):
            api.audit(options)

        # As a user runs it: nothing of Dask's may be printed, at the end either.
        words = ["audit", "-i", options.inventory, "--limit", "gpu01", "--json", "--timeout", "90"]
        command = [sys.executable, "-m", "fabricctl", *words, "--scheduler", cluster.address]
        done = subprocess.run(command, env=os.environ | ours, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (1, "") and site.read_by("only") == {"gpu01"}

        with configured(ours), connect_to_read(options) as opened:
            cluster.daemons.running["only"].send_signal(signal.SIGSTOP)
            opened.workers.crew.patience_s = 1
            reason = opened.collect(Purpose.SURVEY).unreachable["gpu01"]
        assert "has no worker to use: the worker only (tls://" in reason and "silent" in reason

        cluster.daemons.stop("only")
        monkeypatch.setattr(crew, "LEAST_PATIENCE_S", 1)
        with configured(ours), pytest.raises(api.FabricctlError, match="Nothing can be read"):
            api.audit(replace(options, timeout=1))
