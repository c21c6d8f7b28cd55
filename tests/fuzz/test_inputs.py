"""A damaged file or argument is read or refused. Any other exception is a bug."""

import io
import re
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import cache

import pytest
from hypothesis import given, note

from fabricctl.model.errors import FabricctlError
from tests.fuzz.damage import chances, damaged, fuzzing
from tests.fuzz.targets import NAMES, Targets


@pytest.fixture(scope="module")
def target(tmp_path_factory, samples):
    targets = Targets(tmp_path_factory.mktemp("targets"), samples)
    return cache(lambda name: getattr(targets, name)())


def quietly(read, text):
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        read(text)


@pytest.mark.parametrize("name", NAMES)
def test_damaged_input(target, name):
    texts, read = target(name)
    quietly(read, texts[0])

    @fuzzing(8)
    @given(chances)
    def fuzz(rng):
        text = damaged(rng.choice(texts), rng)
        note(ascii(text))
        with suppress(FabricctlError):
            quietly(read, text)

    fuzz()


FOUND = [
    ("saved_nxos", r"(?<=mtu )\d+", "9" * 5000),
    ("saved_cumulus", r"(?<=Cumulus Linux )\d+", "9" * 5000),
    ("agent_messages", r'"status": 0', '"status": null'),
    ("agent_messages", r'"out"', '"in"'),
    ("agent_messages", r'"b"', "7"),
    ("journal", r'"timeout":[\d.]+', '"timeout":"x"'),
    ("journal", r'"argv":\[[^]]*\]', '"argv":[7]'),
    ("journal", r'(?<="undo_timer_s":)\d+', "true"),
    ("simulation", r'(?<="now": )[\d.]+', "NaN"),
    ("simulation", r'"mtu-mismatch"', "[]"),
    ("outbox", r"\[1\]", "[1e999]"),
    ("history", r'(?<="also": )\[\]', "7"),
    ("history", r'(?<="component": )"[^"]*"', "0.5"),
    ("history", r"\d{10}\.\d+", "1e308"),
    ("history", r"null(?=, null\])", '""'),
    ("history_of_runs", r"\d{10}\.\d+", "1e308"),
    ("history_of_runs", r"\d+(?=\])", '"x"'),
    ("history_of_changes", r"\d{10}\.\d+", '"x"'),
    ("sinfo", r"\|idle\|none|\|mixed\|none", ""),
    ("sinfo", "main", "ma\0in"),
    ("squeue", "login", "a|b"),
    ("kubectl_node", '"resourceVersion"', '"x"'),
    ("kubectl_node", '{"key": "gpu"}', "{}"),
    ("kubectl_pods", '"gpu1"', "null"),
    ("kubectl_pods", '"jobs"', r'"\u0000"'),
    ("kubectl_pods", r"\A", "[" * 3000),
    ("ssh_configuration", "port 22", ""),
    ("ssh_configuration", "2022", "9" * 5000),
    ("ansible_variables", "training", r"\udc80"),
    ("rocm_nodes", "1216", "9" * 5000),
    ("launched_ranks", r"(?<=code )137|(?<=status )3|(?<=proxy-id )1|8192", "9" * 5000),
    # Each of these took time that grew with the square of its length.
    ("cable_list", r"\Z", "\n" * 300_000),
    ("ansible_inventory", r"(?s).+", " " * 500_000 + "!"),
]


@pytest.mark.timeout(120)
@pytest.mark.parametrize(("name", "old", "new"), FOUND, ids=lambda text: ascii(text[:20]))
def test_what_fuzzing_has_found(target, name, old, new):
    texts, read = target(name)
    text = next(text for text in texts if re.search(old, text))
    with suppress(FabricctlError):
        quietly(read, re.sub(old, lambda _: new, text))
