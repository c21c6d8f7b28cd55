"""Ways to damage a valid text. Random bytes would be refused at the first line."""

import json
import os
import re
from contextlib import suppress
from random import Random

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

# `make fuzz` sets it to the number of examples for each target.
LONG = int(os.environ.get("FUZZ_EXAMPLES", 0))

WORDS = (
    *("", "0", "-1", "256", "65536", "1.5", "1e999", "nan", "inf", "0x", "N/A", "null", "true"),
    *("9" * 20, "9" * 400, "9" * 5000, "²", "٣", "é", "\0", "\x1b[2J", "\u2028", "\ud800"),
    *("[", "]", "{", "}", "[]", "{}", '"', "'", ":", ",", "-", ".", "/", "\\", "#", "*", "%s"),
    *("\n", " ", "../x", "[1-99999999]", "[" * 3000, "x" * 300),
)
VALUES = (
    *(None, True, 0, -1, 0.5, 10**30, 10**400, 1e308, float("nan"), float("inf")),
    *("", "x", "\0", "\ud800", "9" * 5000, [], [None], [[]], [{}], ["x"], {}, {"x": None}),
)
_TOKEN = re.compile(r"(\w+|[^\w\s])")


def fuzzing(examples):
    """A few fixed examples, or under `make fuzz` many new ones."""
    return settings(
        max_examples=LONG or examples,
        derandomize=not LONG,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.explicit, Phase.generate],
    )


def _cut(parts, at, rng):
    del parts[at:]


def _drop(parts, at, rng):
    del parts[at]


def _double(parts, at, rng):
    parts.insert(at, parts[at])


def _swap(parts, at, rng):
    other = rng.randrange(len(parts))
    parts[at], parts[other] = parts[other], parts[at]


def _replace(parts, at, rng):
    parts[at] = rng.choice(WORDS)


def _edited(parts, edit, rng):
    if parts:
        edit(parts, rng.randrange(len(parts)), rng)
    return "".join(parts)


def lines(text, rng):
    return _edited(text.splitlines(True), rng.choice((_cut, _drop, _double, _swap)), rng)


def tokens(text, rng):
    edit = rng.choice((_cut, _drop, _double, _swap, _replace, _replace))
    return _edited(_TOKEN.split(text), edit, rng)


def numbers(text, rng):
    if not (found := list(re.finditer(r"\d+", text))):
        return tokens(text, rng)
    start, end = rng.choice(found).span()
    return text[:start] + rng.choice(WORDS[:18]) + text[end:]


def types(text, rng):
    """Changes one value of a JSON document, or of one of its lines."""
    with suppress(ValueError, RecursionError):
        return json.dumps(_retyped(json.loads(text), rng)) + "\n"
    rows = text.split("\n")
    at = rng.randrange(len(rows))
    with suppress(ValueError, RecursionError):
        rows[at] = json.dumps(_retyped(json.loads(rows[at]), rng))
        return "\n".join(rows)
    return tokens(text, rng)


def _retyped(value, rng):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.1:
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.05:
        del value[key]
    else:
        value[key] = _retyped(value[key], rng)
    return value


def damaged(text, rng):
    ways = [lines, tokens, numbers, *[types] * (4 if text.lstrip()[:1] in "{[" else 0)]
    for _ in range(rng.choice((1, 1, 1, 2, 4))):
        text = rng.choice(ways)(text, rng)
    return text


# Hypothesis's own numbers are mostly small, so they would damage the first line of each text, or
# as seeds repeat from one run to the next. A seed cannot be shrunk.
chances = st.binary(min_size=8, max_size=8).map(Random)
