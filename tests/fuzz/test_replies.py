"""Whatever a device says, it costs at most that device, and never passes for a setting."""

import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fabricctl.api._audit import run_audit
from fabricctl.drivers.host.hardware import DESCRIPTIONS
from fabricctl.drivers.registry import driver_for
from fabricctl.model.settings import Known, Unknown
from fabricctl.model.state import Purpose
from tests.fuzz.damage import chances, damaged, fuzzing
from tests.fuzz.fabrics import NAMES, PAIRS

NONSENSE = ("lorem ipsum dolor\n", '{"lorem": "ipsum"}\n')


@pytest.mark.parametrize("name", NAMES)
@fuzzing(8)
@given(rng=chances)
def test_a_damaged_reply_ends_in_a_report(recorded, name, rng):
    fabric = recorded(name)

    def as_decoded(text):
        return damaged(text, rng).encode(errors="replace").decode()

    fabric.judge(fabric.changed(*fabric.pick(rng), as_decoded))


def assert_not_believed(fabric, where, nonsense):
    def settings(exchanges):
        states = fabric.site(exchanges).collect(Purpose.CHANGE).states.values()
        return {
            (state.name, name, setting): port.reading(setting)
            for state in states
            for name, port in state.ports.items()
            for setting in port.settings
        }

    exchanges = fabric.changed(*where, lambda text: nonsense)
    true, read = settings(fabric.exchanges), settings(exchanges)
    # `persisted` is a digest of our own files, whatever they hold.
    known = {k for k, value in true.items() if isinstance(value, Known) and k[2] != "persisted"}
    others = {k: read[k] for k in known & read.keys() if read[k] != true[k]}
    assert not {key: value for key, value in others.items() if isinstance(value, Known)}
    if not all(isinstance(value, Unknown) for value in others.values()):
        assert run_audit(fabric.site(exchanges)).exit_code != 0


@pytest.mark.parametrize("name", PAIRS)
@fuzzing(8)
@given(rng=chances, nonsense=st.sampled_from(NONSENSE))
def test_nonsense_is_neither_a_value_nor_healthy(recorded, name, rng, nonsense):
    assert_not_believed(recorded(name), recorded(name).pick(rng), nonsense)


@pytest.mark.parametrize(
    ("name", "device", "asked"),
    [
        ("sonic", "leaf1", "WRED_PROFILE"),
        ("nxos", "leaf1", "system qos"),
        ("nxos", "leaf1", "^priority-flow-control"),
        ("cumulus", "gpu1", "dgram-port-prio"),
    ],
)
def test_nonsense_where_silence_would_mean_a_default(recorded, name, device, asked):
    requests = [r for r, _ in recorded(name).exchanges[device] if asked in str(r)]
    assert requests
    for request in requests:
        assert_not_believed(recorded(name), (device, request, None), NONSENSE[1])


def test_a_name_that_is_not_text_costs_its_device(recorded, monkeypatch):
    fabric = recorded("linux")
    driver = type(driver_for(fabric.site({}).inventory.switches["leaf1"]))
    parse = driver.parse
    monkeypatch.setattr(driver, "parse", lambda *given: replace(parse(*given), hostname=7))
    assert list(fabric.site(fabric.exchanges).collect(Purpose.AUDIT).unreachable) == ["leaf1"]


def test_nonsense_for_a_pci_id_is_not_another_adapter(recorded):
    where = "gpu1", DESCRIPTIONS, "/sys/class/infiniband/irdma0/device/device"
    assert_not_believed(recorded("eos"), where, NONSENSE[0])


@pytest.mark.parametrize(
    ("name", "device", "old", "new"),
    [
        ("sonic", "leaf1", r'"DWRR"', "0.5"),
        ("sonic", "leaf1", r'"400000"', f'"{"9" * 400}"'),
        ("sonic", "gpu1", r"(?<=_phy: )\d+", "9" * 5000),
        ("sonic", "gpu1", r"(?<=_phy: )\d+", "9" * 400),
        ("sonic", "gpu1", r"(?<= qp )\d+", "9" * 400),
        ("sonic", "gpu1", r"(?<=^now )\d+", "9" * 20),
        ("sonic", "gpu1", r'"lo"', "true"),
        ("sonic", "gpu1", r"prio-pfc", "\n" * 500_000),
        ("sonic", "gpu1", r'(?<="prefixlen":) ?\d+', '"x"'),
        ("linux", "leaf1", r'(?<="min_mtu":) ?\d+', '"x"'),
        ("linux", "leaf1", r'(?<="address":) ?"[^"]*"', "7"),
        ("cumulus", "leaf1", r'(?<="address":) ?"[^"]*"', "7"),
        ("infiniband", "gpu1", r"\d+(?= ports checked)", "9" * 5000),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_what_fuzzing_has_found(recorded, name, device, old, new):
    fabric = recorded(name)
    own = [(q, replace(r, out=re.sub(old, new, r.out))) for q, r in fabric.exchanges[device]]
    assert own != fabric.exchanges[device]
    fabric.judge(fabric.exchanges | {device: own})
