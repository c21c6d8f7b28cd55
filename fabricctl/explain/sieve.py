"""Finds the lines that have one of some hundred whole words."""

import string
from collections.abc import Iterable
from functools import cached_property
from itertools import compress, count
from operator import not_
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# Loading numpy takes as long as splitting this much text, so a small file does without it.
MOST_SPLIT_BYTES = 2**23

_WORD = (string.ascii_letters + string.digits + "_\n").encode()
_SPACED = bytes(byte if byte in _WORD else 32 for byte in range(256))
_HASH_BITS, _GOLDEN_RATIO = 18, 0x9E3779B97F4A7C15


def words_of(line: bytes) -> list[bytes]:
    return line.translate(_SPACED).split()


class Sieve:
    def __init__(self, words: Iterable[bytes]) -> None:
        self._words = frozenset(words)
        self._seen_bytes = 0

    def places(self, text: bytes) -> set[int]:
        """The numbers of the lines that have a word, from 0."""
        self._seen_bytes += len(text)
        spaced = text.translate(_SPACED)
        if self._seen_bytes > MOST_SPLIT_BYTES:
            return self._places_by_hash(spaced)
        lines = map(bytes.split, spaced.split(b"\n"))
        return set(compress(count(), map(not_, map(self._words.isdisjoint, lines))))

    def _places_by_hash(self, spaced: bytes) -> set[int]:
        """An object for each word is most of the cost, so only the likely words get one."""
        import numpy as np

        starts, ends, hashes = _hashed_words(spaced)
        likely = self._is_likely.take(hashes).nonzero()[0]
        starts, ends = starts[likely], ends[likely]
        words = map(spaced.__getitem__, map(slice, starts.tolist(), ends.tolist()))
        places = (np.frombuffer(spaced, np.uint8) == ord("\n")).nonzero()[0].searchsorted(starts)
        return set(compress(places.tolist(), map(self._words.__contains__, words)))

    @cached_property
    def _is_likely(self) -> "NDArray[np.bool_]":
        import numpy as np

        table = np.zeros(2**_HASH_BITS, np.bool_)
        table[_hashed_words(b" ".join(self._words))[2]] = True
        return table


def _hashed_words(spaced: bytes) -> "tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int64]]":
    """Where each word starts and ends, and a hash of its first eight bytes."""
    import numpy as np

    padded = b"".join((b" ", spaced, b" " * 8))
    inside = np.frombuffer(padded, np.uint8) > ord(" ")
    edges = (inside[1:] != inside[:-1]).nonzero()[0]
    starts, ends = edges[::2], edges[1::2]
    eights: NDArray[np.uint64] = np.ndarray(len(spaced), "<u8", padded, offset=1, strides=1)
    masks = np.array([256**length - 1 for length in range(9)], np.uint64)
    hashes = eights[starts] & masks.take(ends - starts, mode="clip")
    hashes *= np.uint64(_GOLDEN_RATIO)
    hashes >>= np.uint64(64 - _HASH_BITS)
    return starts, ends, hashes.view(np.int64)
