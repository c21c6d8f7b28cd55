"""Saved Junos configurations, and what `render` makes of them."""

import pytest

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.drivers.switch.junos import DRIVER
from fabricctl.drivers.switch.junos.rendering import saved_state
from fabricctl.model.requests import Cli
from fabricctl.model.settings import Known
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.junos_sites import PORT, ROUTED, VOICE, cos, switch


@pytest.mark.parametrize(
    ("text", "mtu"),
    [
        ("set groups big interfaces <et-*> mtu 9014\nset apply-groups big", 9000),
        ("set groups big interfaces <et-*> mtu 9014\nset interfaces apply-groups big", 9000),
        ("set groups big interfaces <xe-*> mtu 9014\nset apply-groups big", 1500),
        ("set groups big interfaces <et-*> mtu 9014", 1500),
        (
            "set groups big interfaces <*> mtu 9014\nset apply-groups big\n"
            f"set interfaces {PORT} apply-groups-except big",
            1500,
        ),
        (
            "set groups big interfaces <*> mtu 9014\nset apply-groups big\n"
            f"set interfaces {PORT} mtu 4014",
            4000,
        ),
        (
            "set interfaces interface-range gpu member-range et-0/0/0 to et-0/0/7\n"
            "set interfaces interface-range gpu mtu 9014",
            9000,
        ),
        (f"set interfaces {PORT} mtu 9014\ndeactivate interfaces {PORT} mtu", 1500),
    ],
)
def test_a_saved_file_s_groups_ranges_and_inactive_statements(text, mtu):
    assert saved_state("leaf", ROUTED + text).reading(PORT, "mtu") == Known(mtu)


def test_an_inactive_statement_is_not_written_over():
    saved = (
        f"interfaces {{\n {PORT} {{\n  inactive: mtu 9014;\n  unit 0 {{ family inet; }}\n }}\n}}"
    )
    with pytest.raises(Rejected, match="mtu 9014` is deactivated"):
        DRIVER.render(Bench("junos").device, {PORT: {"mtu": 9000}}, saved)


@pytest.mark.parametrize("saved", ["system {\n}\n}\n", "a {\n" * 100, "set system host-name a"])
def test_a_broken_or_partial_file_is_refused(saved):
    with pytest.raises(Unreadable):
        saved_state("leaf", saved)


def test_names_stay_names():
    device = Bench("junos").device
    with pytest.raises(Rejected, match="no Junos port"):
        DRIVER.render(device, {f"{PORT} disable": {"mtu": 9000}}, None)
    saved = ROUTED + cos(VOICE.replace("scheduler voice", "scheduler NAME"))
    saved = saved.replace("schedulers voice", "schedulers NAME")
    files = DRIVER.render(device, {PORT: {"queue.0": 10}}, saved.replace("NAME", '"a; b"'))
    assert 'scheduler "a; b"\n' in files[".set"]
    with pytest.raises(Rejected, match="cannot be typed"):
        DRIVER.render(device, {PORT: {"queue.0": 10}}, saved.replace("NAME", '"a\\" b"'))


def test_rendered_files_do_what_apply_does():
    bench = switch(cos(VOICE))
    before, show = bench.model.configuration(), Cli("show configuration | display set")
    files = DRIVER.render(bench.device, bench.wanted, bench.send(show)[0].out)
    bench.model.type(files[".set"])
    assert bench.differences().wrong == []
    assert DRIVER.render(bench.device, bench.wanted, bench.send(show)[0].out)[".set"] == ""
    bench.model.type(files[".backout.set"])
    assert bench.model.configuration() == before
    fresh = Bench("junos")
    fresh.model.type(DRIVER.render(fresh.device, fresh.wanted, None)[".set"])
    assert fresh.differences().wrong == []


def test_a_classifier_from_a_group_is_a_conflict():
    group = f"set groups qos class-of-service interfaces {PORT} unit 0 classifiers dscp default\n"
    saved = ROUTED + group + "set apply-groups qos"
    with pytest.raises(Rejected, match="a group gives the port its classifier"):
        DRIVER.render(Bench("junos").device, {PORT: {"dscp.26": 3}}, saved)
