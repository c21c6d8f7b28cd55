"""Finds the few lines of a huge file that mean something, without a Python step for each line.

A line's shape is what is left without its digits and hex letters. A log has millions of lines but
few shapes, so each shape is looked up once, and whole blocks are then sorted by set operations.
Where there are more shapes than can be kept, only the lines with some rule's word are given one.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress, repeat
from operator import is_

from fabricctl.explain.case import Case, Clue, Line
from fabricctl.explain.rules import Flood, Reading, Rule
from fabricctl.explain.sieve import Sieve, words_of
from fabricctl.model.findings import Unchecked

# Lines of one rule that are read in full, before its `Flood` applies.
PATIENCE = {Flood.SAMPLE: 200, Flood.DISTINCT: 2_000, Flood.ALL: 100_000}
# Past this many, the host is read from one line in `STRIDE`, unless a block tells something new.
MOST_SIFTED, STRIDE = 200_000, 16
MOST_DISTINCT = 40_000
MOST_SHAPE_BYTES = 2**24
# Where shapes do not recur, so many blocks go by before all lines get one again.
UNLIKE_BLOCKS = 31
MOST_FOLLOWED = 200_000
MOST_WORD_SETS = 4_096
WINDOW = 2_000

_NOISE = b"0123456789abcdef"
# No line has this shape.
_WORDLESS = b"\n"
# NCCL's HOST:PID:TID, the [HOST:PID:...] of UCX and Open MPI, and syslog's.
_HOST = re.compile(
    r"(?<![\w.-])(?:(\w[\w.-]*+):\d++:\d++ \[-?\d+\] "
    r"|(?<=\[)([A-Za-z][\w.-]*+)(?<!\.c)(?<!\.cc)(?<!\.py)(?<!\.cpp):(?:pid=)?\d++ *[:\]]"
    r"|(?<=\[)([A-Za-z][\w.-]*+)\]\[\[\d"
    r"|(?<=\d )([A-Za-z][\w.-]*+) kernel: )"
)
_QUICK_HOST = re.compile(rb"(?:[^ ]*+ ){0,8}?\[?([^ :]*+)(?::\d++:\d++(?: \[|[:\]])| kernel)|()")
_PREFIX = re.compile(
    r"(?:\s*(?:\[\d+,\d+\]<std\w+>:|\[(?:rank|default)?\d+\]:?|\[pod/\S+\]|>(?= )"
    r"|\[\d{4}-\d\d-\d\d[ T]\d[^\]]{0,30}\]|\d{4}-\d\d-\d\d \d\d:[\d:.,]+"
    r"|\d{4}-\d\d-\d\dT[\d:.]+\S*(?: std\w+ [FP])?))*\s*"
)
_LABEL = re.compile(r"(\w[\w.-]*)(?::| +\|)\s+")
# Colours and titles, also as `cat -v`, syslog and JSON write them.
_ESCAPE = re.compile(rb"(?:\x1b|\^\[|#033|\\u001b)(?:\[[0-9;?]*[A-Za-z]|\][^\a\x1b\n]*\a|\(B)")
# What a web page makes of an address that was pasted into it.
_LINK = re.compile(r"\[([^][\s]+)\]\(http://[^)\s]*\)")
_BREAK = re.compile(r"\r|\\n")


class Scanner:
    """Reads files into one case. What it learns of shapes serves for every file."""

    def __init__(self, case: Case, rules: Sequence[Rule]) -> None:
        self._case = case
        self._rules = rules
        self._by_word: dict[bytes, list[int]] = defaultdict(list)
        for index, rule in enumerate(rules):
            for word in rule.words.split() or [""]:
                self._by_word[word.encode()].append(index)
        self._words = frozenset(self._by_word)
        self._sieve = Sieve(self._words)
        self._rules_with = lru_cache(MOST_WORD_SETS)(self._find_rules)
        self._known: set[bytes] = set()
        self._known_bytes = 0
        self._overflowed, self._unlike_blocks = False, 0
        self._live: dict[bytes, Rule] = {}
        self._uses: Counter[Rule] = Counter()
        self._distinct: dict[object, Clue | None] = {}
        self._details: dict[Rule, set[bytes]] = defaultdict(set)
        self._followed = 0
        self._order = 0

    def scan(self, name: str, blocks: Iterable[tuple[bytes, bool]]) -> bool:
        """Whether the file had any text."""
        self._case.files[name] = {}
        self._case.unnamed.add(name)
        reading = Reading(self._case, Line(name, 0, "", 0), name, name)
        number, any_text = 1, False
        for block, ended in blocks:
            any_text = any_text or bool(block.strip())
            lines = self._scan_block(reading, block, number)
            number += lines - (not ended)
            self._order += lines
        return any_text

    def knows(self, text: str) -> bool:
        """Whether some rule fits the line."""
        return any(self._matches(text, followed=False))

    def _scan_block(self, reading: Reading, block: bytes, number: int) -> int:
        lines: list[bytes] = []
        if unlike := self._unlike_blocks > 0:
            self._unlike_blocks -= 1
            lines = block.split(b"\n")
            shapes = [_WORDLESS] * len(lines)
            for place in self._hopeful(block, lines):
                shapes[place] = lines[place].translate(None, _NOISE)
        else:
            shapes = block.translate(None, _NOISE).split(b"\n")
        present = set(shapes)
        sources = self._case.files[reading.line.file]
        if present <= self._known and self._live.keys().isdisjoint(present) and not reading.follow:
            return len(shapes)
        lines = lines or block.split(b"\n")
        if novel := not present <= self._known:
            self._learn(present, shapes, lines)
        rules = list(map(self._live.get, shapes))
        wanted: list[int] = []
        repeats: list[Counter[object]] = []
        keys: dict[int, object] = {}
        for rule in set(rules):
            if rule is None:
                continue
            places = list(compress(range(len(rules)), map(is_, rules, repeat(rule))))
            if self._uses[rule] < PATIENCE[rule.flood]:
                self._uses[rule] += len(places)
                wanted += places
            elif rule.flood is Flood.DISTINCT:
                self._uses[rule] += len(places)
                thin = not (novel or unlike) and self._is_stale(rule, block)
                counts = self._sift(
                    reading, rule, places[:: STRIDE if thin else 1], shapes, lines, keys
                )
                if thin:
                    counts[counts.most_common(1)[0][0]] += len(places) - len(places[::STRIDE])
                repeats.append(counts)
                if rule.source:
                    sources[rule.source] = None
            elif rule.flood is Flood.SAMPLE:
                for shape, place in {shapes[place]: place for place in reversed(places)}.items():
                    wanted.append(place)
                    # A file that is not yet known for what it is may need the shape again.
                    if rule.source in sources or not rule.source:
                        del self._live[shape]
            elif rule.under is None or reading.shell.current is not None:
                self._give_up(reading)
        for place in self._with_followers(reading, sorted([*wanted, *keys]), len(lines)):
            clue = self._read(reading, lines[place], number + place, self._order + place)
            if place in keys:
                self._distinct[keys[place]] = clue
        for counts in repeats:
            for key, count in counts.items():
                if clue := self._distinct.get(key):
                    clue.count += count
        return len(lines)

    def _learn(self, present: set[bytes], shapes: list[bytes], lines: list[bytes]) -> None:
        if self._known_bytes > MOST_SHAPE_BYTES:
            self._known, self._live, self._known_bytes = set(), {}, 0
            self._overflowed = True
        fresh = list(present - self._known)
        self._known.update(fresh)
        self._known_bytes += sum(map(len, fresh)) + 100 * len(fresh)
        examples = list(map(dict(zip(shapes, lines, strict=True)).__getitem__, fresh))
        hopeful = self._hopeful(b"\n".join(examples), examples)
        for place in hopeful:
            if rule := self._first_fit(examples[place]):
                self._live[fresh[place]] = rule
        if self._overflowed and len(fresh) - len(hopeful) > len(lines) / 2:
            self._unlike_blocks = UNLIKE_BLOCKS

    def _hopeful(self, text: bytes, lines: list[bytes]) -> set[int]:
        """The places of the lines that have some rule's word."""
        marked = [n for n, line in enumerate(lines) if b"@" in line] if b"@" in text else []
        if b"\x1b" in text or b"^" in text or b"#" in text or b"\\" in text:
            text = _ESCAPE.sub(b"", text).replace(b"\\n", b" ")
        return self._sieve.places(text).union(marked)

    def _first_fit(self, line: bytes) -> Rule | None:
        for part in _parts(line):
            for rule, _, _ in self._matches(part, followed=False):
                return rule
        return None

    def _is_stale(self, rule: Rule, block: bytes) -> bool:
        if self._uses[rule] < MOST_SIFTED:
            return False
        details = set(rule.detail.findall(block)) if rule.detail else set()
        stale = details <= self._details[rule]
        if len(self._details[rule]) < MOST_DISTINCT:
            self._details[rule] |= details
        return stale

    def _sift(
        self,
        reading: Reading,
        rule: Rule,
        places: list[int],
        shapes: list[bytes],
        lines: list[bytes],
        firsts: dict[int, object],
    ) -> Counter[object]:
        """Adds the lines that tell something new to `firsts`, and counts the others."""
        chosen = list(map(lines.__getitem__, places))
        columns: list[Iterable[object]] = [map(shapes.__getitem__, places)]
        for pattern in filter(None, (_QUICK_HOST, rule.detail)):
            columns.append([found and found[1] for found in map(pattern.search, chosen)])
        keys: list[object] = list(zip(*columns, strict=True))
        counts = Counter(keys)
        if fresh := [key for key in counts if key not in self._distinct]:
            if len(self._distinct) > MOST_DISTINCT:
                self._give_up(reading)
                return counts
            first = dict(zip(reversed(keys), reversed(places), strict=True))
            for key in fresh:
                firsts[first[key]] = key
                counts[key] -= 1
        return counts

    def _give_up(self, reading: Reading) -> None:
        reason = "it has too many different lines of one kind, and the later ones were not read"
        if (gap := Unchecked(reading.line.file, reason)) not in self._case.unchecked:
            self._case.unchecked.append(gap)

    def _with_followers(self, reading: Reading, wanted: list[int], end: int) -> Iterator[int]:
        place = 0
        for target in (*wanted, end):
            while reading.follow and place < target:
                self._followed += 1
                reading.follow = reading.follow - 1 if self._followed < MOST_FOLLOWED else 0
                yield place
                place += 1
            if target < end:
                yield target
                place = target + 1

    def _read(self, reading: Reading, raw: bytes, number: int, order: int) -> Clue | None:
        clue = None
        for text in _parts(raw):
            for rule, match, label in self._matches(text, followed=reading.follow > 0):
                reading.host = self._host(reading, rule, text, label)
                current = reading.shell.current
                if rule.under and (current is None or current.kind != rule.under):
                    continue
                if rule.after and not re.search(rule.after, reading.shell.command):
                    continue
                reading.line = Line(reading.line.file, number, text, order)
                clue = rule.read(reading, match) or clue
                if rule.source:
                    self._case.files[reading.line.file][rule.source] = None
                break
        return clue

    def _matches(self, text: str, followed: bool) -> Iterator[tuple[Rule, re.Match[str], str]]:
        """Each rule that fits, with the `HOST: ` that pdsh or srun put before the line."""
        words = self._words.intersection(words_of(text.encode()))
        anchored, rules = self._rules_with(words, "@" in text, followed)
        start = prefix.end() if (prefix := _PREFIX.match(text)) else 0
        label = _LABEL.match(text, start)
        # `NAME: 7` is a counter before it is a bare number from a host of that name.
        for rule in anchored:
            if match := rule.pattern.match(text, start):
                yield rule, match, ""
        for rule in rules:
            if not rule.anchored:
                if match := rule.pattern.search(text):
                    yield rule, match, label[1] if label and label.end() <= match.start() else ""
            elif label and (match := rule.pattern.match(text, label.end())):
                yield rule, match, label[1]

    def _find_rules(
        self, words: frozenset[bytes], has_at: bool, followed: bool
    ) -> tuple[list[Rule], list[Rule]]:
        """The anchored rules to try, and then all of them, with the wordless last."""
        keys = [*words, *[b"@"] * has_at, *[b""] * followed]
        indexes = {index for key in keys for index in self._by_word.get(key, ())}
        rules = [self._rules[index] for index in sorted(indexes)]
        return [r for r in rules if r.anchored], sorted(rules, key=lambda rule: not rule.words)

    def _host(self, reading: Reading, rule: Rule, text: str, label: str) -> str:
        if not rule.anchored:
            if found := _HOST.search(text):
                return found[found.lastindex or 0]
            # Before a log's line, a word with a colon is more often a program than a host.
            if not re.search(r"\d$", label) or label.isdecimal() or label.startswith("mlx"):
                return reading.default_host
        if label.isdecimal():
            label = f"{reading.line.file}#task{label}"
            self._case.unnamed.add(label)
        return label or reading.default_host


def _parts(raw: bytes) -> Iterable[str]:
    """A line as it was shown: progress bars and JSON put several on one."""
    text = raw.decode(errors="replace")
    if "\x1b" in text or "^" in text or "#" in text or "\\" in text:
        text = _ESCAPE.sub(b"", raw).decode(errors="replace")
    text = text.rstrip()
    if not text.isascii():
        text = text.replace("\xa0", " ")
    if "\\" in text:
        text = text.replace("\\u003c", "<").replace("\\u003e", ">")
    if "](" in text:
        text = _LINK.sub(r"\1", text)
    if len(text) <= WINDOW and "\r" not in text and "\\" not in text:
        return (text,)
    return (
        part[start : start + WINDOW]
        for part in _BREAK.split(text)
        for start in range(0, max(1, len(part) - WINDOW // 4), WINDOW * 3 // 4)
    )
