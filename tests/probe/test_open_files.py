"""`probe` and `watch` stay logged in to every host, so they first make room for that."""

import resource

import pytest

from fabricctl.model.errors import FabricctlError
from fabricctl.model.state import Purpose
from fabricctl.transport.base import Unreachable
from fabricctl.transport.open_files import files_for
from fabricctl.transport.ssh import SshDialer
from tests.probe.site import Bench, clos
from tests.support import fabricctl

SOFT = 100


@pytest.fixture
def limits(monkeypatch):
    """The soft and the hard one. A real hard limit could not be raised again after the test."""
    now = [SOFT, SOFT]
    monkeypatch.setattr(resource, "getrlimit", lambda kind: tuple(now))
    monkeypatch.setattr(resource, "setrlimit", lambda kind, to: now.__setitem__(slice(2), to))
    return now


def test_probe_raises_the_limit_before_its_first_login_or_refuses(limits, monkeypatch):
    bench, at_login = Bench(clos(3, 2)), []
    snapshot = bench.site.collect(Purpose.SURVEY)

    def connect(device, access):
        at_login.append(limits[0])
        raise Unreachable("it is off")

    monkeypatch.setattr(bench.transport, "simulated", False)
    monkeypatch.setattr(bench.transport, "connect", connect)
    limits[1] = files_for(3) - 1
    with pytest.raises(FabricctlError, match=f"3 devices needs {files_for(3)} open files"):
        bench.probe(snapshot)
    assert not at_login
    limits[:] = SOFT, 4096
    assert bench.probe(snapshot).unchecked
    assert at_login == [files_for(3)] * 3


def test_watch_raises_the_limit_before_its_first_login_or_refuses(limits, monkeypatch, tmp_path):
    at_login = []

    def dial(self, device):
        at_login.append(limits[0])
        raise Unreachable("it is off")

    monkeypatch.setattr(SshDialer, "dial", dial)
    (tmp_path / "inventory.yml").write_text(
        "version: 1\nfabrics: {compute: {kind: roce, profile: training}}\n"
        "hosts:\n  node[1-3]: {nics: {rail0: {fabric: compute, netdev: eth1}}}\n"
    )
    words = "watch", "-i", tmp_path / "inventory.yml", "--state-dir", tmp_path, "--for", "1s"
    limits[1] = files_for(6) - 1
    refused = fabricctl(*words)
    assert (refused.code, at_login) == (2, [])
    assert f"3 devices needs {files_for(6)} open files" in refused.err
    limits[:] = SOFT, 4096
    fabricctl(*words)
    assert min([limits[0], *at_login]) >= files_for(6)
