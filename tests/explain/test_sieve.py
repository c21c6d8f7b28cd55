"""A large file's words are found by hash, and a small one's by splitting. Both find the same."""

import random
import re
from itertools import islice

import pytest

from fabricctl.explain import RULES, scanner, sieve, source
from tests.explain.logs import completion, explain, ibstat, problems, using
from tests.explain.test_reading import FORMS

WORDS = sorted({word.encode() for rule in RULES for word in rule.words.split()} - {b"@"})


@pytest.mark.parametrize("most_split", [0, 10**9], ids=["hash", "split"])
def test_only_whole_words_count(monkeypatch, most_split):
    monkeypatch.setattr(sieve, "MOST_SPLIT_BYTES", most_split)
    rng = random.Random(1)
    near = [form for w in WORDS for form in (w[:-1], w[1:], w + b"s", b"_" + w, w.swapcase())]
    gaps = [b" ", b"\t", b":", b"\r", b"\0", b"\xff", "é".encode(), b"", b"\n", b"\n\n"]
    mixed = b"".join(rng.choice(WORDS + near) + rng.choice(gaps) for _ in range(5000))
    finder, known = sieve.Sieve(WORDS), set(WORDS)
    for text in (b"", b"\n", b"X", b"\nX", b"X\n", b"\n".join(WORDS), b"\n".join(near), mixed):
        lines = enumerate(text.split(b"\n"))
        expected = {place for place, line in lines if known & set(re.findall(rb"\w+", line))}
        assert finder.places(text) == expected


def test_a_report_does_not_depend_on_how_words_are_found(tmp_path, monkeypatch):
    by_splitting = explain(tmp_path, *FORMS.values())
    monkeypatch.setattr(sieve, "MOST_SPLIT_BYTES", 0)
    by_hash = explain(tmp_path, *FORMS.values())
    assert by_hash["findings"] == by_splitting["findings"] != []
    assert by_hash["unchecked"] == by_splitting["unchecked"]


def test_lines_that_never_recur_hide_nothing_between_them(tmp_path, monkeypatch):
    rng = random.Random(1)
    told = [completion(5), using("IB"), ibstat(), completion(4, "gpu07"), *[completion(5)] * 9]
    prose = ("".join(rng.choices("ghijklmn ", k=60)) + "\n" for _ in range(10**6))
    log = "".join("".join(islice(prose, 200)) + each for each in told)
    monkeypatch.setattr(source, "BLOCK_BYTES", 5000)
    with_room = explain(tmp_path, log)
    monkeypatch.setattr(scanner, "MOST_SHAPE_BYTES", 1000)
    monkeypatch.setattr(scanner, "UNLIKE_BLOCKS", 5)
    assert explain(tmp_path, log)["findings"] == with_room["findings"]
    assert problems(with_room)[0] == ("acs-enabled", "gpu07")
