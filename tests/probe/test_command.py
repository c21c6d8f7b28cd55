import pytest

from tests.support import ROOT, fabricctl

EXAMPLE = ROOT / "inventory.example.yml"


def test_probe_saves_what_locate_reads(tmp_path):
    saved = tmp_path / "seen.jsonl"

    probed = fabricctl("probe", "-i", EXAMPLE, "--simulate", "--json", "-o", saved)
    located = fabricctl("locate", saved, "-i", EXAMPLE, "--json")

    assert (probed.code, probed.json["simulated"]) == (0, True)
    assert (located.code, located.json["findings"], located.json["simulated"]) == (0, [], True)


def test_probe_needs_no_inventory():
    result = fabricctl("probe", "--hosts", "a,b", "--simulate", "--tclass", "106")

    assert result.code == 0
    assert "2 of 2 hosts" in result.out


@pytest.mark.parametrize(
    "args",
    [
        ("--tclass", "256"),
        ("--tclass", "-1"),
        ("--detect", "0.001%"),
        ("--detect", "50%"),
        ("--rate", "nan"),
        ("--rate", "inf"),
        ("--rate", "0"),
    ],
)
def test_a_bad_number_is_refused(args):
    result = fabricctl("probe", "--hosts", "a,b", "--simulate", *args)

    assert (result.code, result.out) == (2, "")
    assert args[0] in result.err


@pytest.mark.parametrize("name", ["missing/seen.jsonl", ".", "inventory.yml"])
def test_a_bad_output_path_is_refused_before_probing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inventory.yml").write_text(EXAMPLE.read_text())

    result = fabricctl("probe", "--simulate", "-o", name)

    assert result.code == 2
    assert "-o" in result.err
    assert (tmp_path / "inventory.yml").read_text() == EXAMPLE.read_text()
