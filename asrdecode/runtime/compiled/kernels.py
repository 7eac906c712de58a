"""How kernels are compiled, and the small ones that all searches share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np

from asrdecode.core.errors import log
from asrdecode.core.hashing import file_hash, value_hash
from asrdecode.search import endpoints

NEG_INF = np.float32(-np.inf)
NONE = -1

# Kernels allocate nothing. Counting references to their arrays would take most of their time.
_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy"}
_INNER = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel: Callable[[Any], Any] = numba.njit(**_INNER)
inlined: Callable[[Any], Any] = numba.njit(**_INNER, forceinline=True)
vectorised: Callable[[Any], Any] = numba.njit(**_INNER, forceinline=True, fastmath={"nnan", "nsz"})
view: Callable[[Any], Any] = numba.njit(**_INNER, inline="always")  # for one that gives an array


def stored(make: Callable[[int], Callable[..., Any]]) -> Any:
    """Compile a kernel that Python calls, and keep its machine code on disk.

    Numba would miss an edit to a kernel in another file. It does compare what a closure holds, so
    `make` gives the kernel as a closure over a digest of this package's source.
    """
    files = *Path(__file__).parent.glob("*.py"), Path(endpoints.__file__)  # its rules are compiled
    sources = value_hash(sorted(map(file_hash, files)))
    compiled = numba.njit(**_OPTIONS)(make(int(sources[:15], 16)))
    try:
        compiled.enable_caching()
    except RuntimeError:  # Numba has no folder to write in, as in a read-only container
        log.info("compiling the search; set NUMBA_CACHE_DIR to a writable folder to do that once")
        return compiled
    if not list(Path(compiled.stats.cache_path).glob(f"*{make.__name__}*.nbi")):
        log.info("compiling the search for this machine, which is done once")
    return compiled


class Pointers(NamedTuple):
    """`Backpointers` as arrays."""

    parent: np.ndarray
    token: np.ndarray
    log_prob: np.ndarray
    gains: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, rows: int, width: int, parts: int) -> "Pointers":
        parent, token, start, end = np.empty((4, rows, width), np.int32)
        scores = np.empty((rows, width), np.float32), np.empty((rows, width, parts), np.float32)
        return cls(parent, token, *scores, start, end)


class Ranking(NamedTuple):
    """The best few of some candidates, best first. Of equals, the earlier comes first."""

    ids: np.ndarray
    scores: np.ndarray  # -inf in the places that are still free

    @classmethod
    def of(cls, size: int) -> "Ranking":
        return cls(np.zeros(size, np.int64), np.zeros(size, np.float32))


@inlined
def offer(ranking: Ranking, candidate: int, score: float) -> None:
    """Put a candidate into the ranking, if its score earns it a place."""
    ids, scores = ranking
    rank = len(scores) - 1
    if score > scores[rank]:
        while rank > 0 and score > scores[rank - 1]:
            ids[rank], scores[rank] = ids[rank - 1], scores[rank - 1]
            rank -= 1
        ids[rank], scores[rank] = candidate, score


@inlined
def place_of(table: np.ndarray, keys: np.ndarray, key: int) -> int:
    """Find where a hash table has the index of `key` in `keys`, or else NONE and room for it."""
    place = (key * 0x2545F4914F6CDD1D >> 40) & (len(table) - 1)
    while table[place] != NONE and keys[table[place]] != key:
        place = (place + 1) & (len(table) - 1)
    return place


def hash_table(keys: int) -> np.ndarray:
    """Allocate a table for `place_of` with room for so many keys."""
    return np.zeros(2 << keys.bit_length(), np.int32)


@inlined
def first_from(ordered: np.ndarray, low: int, high: int, wanted: int) -> int:
    """Find the first place in `ordered[low:high]` with at least `wanted`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if ordered[middle] < wanted else (low, middle)
    return low


@inlined
def log_add(a: float, b: float) -> Any:
    """Add two probabilities that are given as logarithms."""
    high, low = max(a, b), min(a, b)
    if not high - low < 17:  # which float32 cannot tell from the higher one. Two -inf give NaN
        return np.float32(high)
    return np.float32(high) + math.log(np.float32(1) + math.exp(np.float32(low - high)))


@inlined
def mix(hashed: int, value: int) -> int:
    """Extend a running hash, as `core/scores.mix` does."""
    mixed = (hashed + value + 1) * 0x2545F4914F6CDD1D
    return mixed ^ (mixed >> 29)


@inlined
def total(values: np.ndarray) -> Any:
    result = np.float32(0)
    for index in range(len(values)):
        result += values[index]
    return result


@vectorised
def highest(values: np.ndarray) -> Any:
    result = values[0]
    for index in range(len(values)):
        result = max(result, values[index])
    return result


@vectorised
def highest_sum(first: np.ndarray, second: np.ndarray) -> Any:
    result = NEG_INF
    for index in range(len(first)):
        result = max(result, first[index] + second[index])
    return result


@inlined
def fill(values: np.ndarray, value: Any) -> None:
    for index in range(len(values)):
        values[index] = value


@inlined
def copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]
