"""Saved EOS configurations, and what `render` makes of them."""

import pytest

from fabricctl.drivers.base import Rejected, Unreadable
from fabricctl.drivers.switch.eos.rendering import saved_config, state_of
from fabricctl.files.text import read_text
from fabricctl.model.settings import Unsupported
from tests.drivers.switch.bench import Bench
from tests.drivers.switch.eos_sites import PORT, SECOND, THEIRS, in_use, typed


def pasted(bench, text):
    assert typed(bench, "configure", *text.splitlines()) == ""


@pytest.mark.parametrize("mode", ["lossless", "lossy", "pfc-only"])
def test_the_whole_rendering_brings_a_new_switch_to_the_profile(mode):
    bench = Bench("eos", mode)
    pasted(bench, bench.driver.render(bench.device, bench.wanted, None)[".cfg"])
    assert bench.differences().wrong == []


def test_a_change_and_its_backout_are_what_apply_would_send():
    bench = in_use(THEIRS)
    before, edits = bench.model.configuration(), bench.propose().edits
    files = bench.driver.render(bench.device, bench.wanted, typed(bench, "show running-config"))
    assert files[".cfg"].splitlines() == [c.line for edit in edits for c in edit.commands]
    pasted(bench, files[".cfg"])
    assert bench.differences().wrong == []
    pasted(bench, files[".backout.cfg"])
    assert bench.model.configuration() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_terminal_log_reads_like_a_clean_file(tmp_path, encoding):
    bench = in_use(THEIRS)
    clean = typed(bench, "show running-config")
    banner = f"banner motd\ninterface {SECOND}\n   mtu 9214\nEOF\nhostname"
    log = clean.replace("hostname", banner).replace("interface Ethernet1/1", "interface et1/1")
    log = log.replace("   mtu", "\x1b[7m --More-- \x1b[27m\x1b[K   mtu")
    text = f"Last login: today\nleaf>enable\nleaf#show run\n{log}leaf#"
    (tmp_path / "leaf").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    render = bench.driver.render
    assert render(bench.device, bench.wanted, read_text(tmp_path / "leaf")) == render(
        bench.device, bench.wanted, clean
    )


def test_render_refuses_a_cut_file_a_missing_port_and_a_name_that_is_no_port():
    bench = Bench("eos")
    saved = typed(bench, "show running-config")
    with pytest.raises(Unreadable, match="stops before"):
        bench.driver.render(bench.device, bench.wanted, saved.removesuffix("end\n"))
    with pytest.raises(Rejected, match="no port Ethernet9"):
        bench.driver.render(bench.device, {"Et9": {"mtu": 9000}}, saved)
    with pytest.raises(Rejected, match="no EOS port"):
        bench.driver.render(bench.device, {"Ethernet1\nreload": {"mtu": 9000}}, None)


def test_a_deep_buffer_model_gets_its_own_queue_word_and_no_mmu_profile():
    bench = Bench("eos", ports=2)
    saved = f"! device: s (DCS-7280CR3-32P4, EOS-4.31.1F)\ninterface {PORT}\n no switchport\n"
    assert isinstance(
        state_of("s", saved_config(saved)).reading(PORT, "headroom.bytes"), Unsupported
    )
    text = bench.driver.render(bench.device, bench.wanted, saved)[".cfg"]
    assert "   tx-queue 3\n" in text and "uc-tx" not in text and "platform" not in text
    assert text.startswith("! headroom.bytes is left out")
