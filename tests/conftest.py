import os
from pathlib import Path

import pytest
from hypothesis.internal.conjecture import providers

from tests.support import IN_CI, SHARED

pytest_plugins = ["tests.services.fixtures"]


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """No test uses the state directory, port or receivers of whoever runs it."""
    monkeypatch.setitem(os.environ, "FABRICCTL_STATE_DIR", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("FABRICCTL_LISTEN", "off")
    monkeypatch.delenv("FABRICCTL_NOTIFY", raising=False)


@pytest.fixture(scope="session", autouse=True)
def same_examples_in_any_order():
    """Even derandomised, Hypothesis draws on the literals of whichever modules are loaded."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(providers, "_get_local_constants", providers.Constants)
        yield


@pytest.fixture
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(scope="session")
def samples() -> Path:
    """Real devices' output, which is kept beside the checkout and read in place."""
    if not (SHARED / "samples").is_dir():
        pytest.skip(f"no device samples at {SHARED / 'samples'}")
    return SHARED / "samples"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if IN_CI and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report
