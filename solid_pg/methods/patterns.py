"""Groups rows by their pattern of gaps, so that the linear algebra runs in a few large calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.axes import Array

Mask = NDArray[np.bool_]
T = TypeVar("T")

_BATCH_CELLS = 300_000
_FEW_PATTERNS = 64  # up to here even a lone row is worth a batch, as its solution is likely to be cached
_WORTH_SHARING = 2_500  # rows * gaps squared, above which solving once beats the overhead of a separate batch


@dataclass(frozen=True)
class Batch:
    """Either one pattern with all its rows, or many patterns with one row each."""

    rows: Array  # (patterns, rows of each)
    gaps: Array  # (patterns, most gaps): missing coordinates, padded with present ones
    real: Mask | None  # False on the padding; None for a single pattern, which has none


def batches(missing: Mask, depth: int = 1) -> list[Batch]:
    """Covers every row once. `depth` is the number of values that the caller holds per gap."""
    if len(missing) == 1:
        return [Batch(np.zeros((1, 1), np.intp), np.flatnonzero(missing)[None], None)]
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True, return_counts=True)
    counts = missing.sum(axis=1)
    shared = sizes[pattern] * (counts + 4) ** 2 >= _WORTH_SHARING
    if len(sizes) > _FEW_PATTERNS:
        shared &= sizes[pattern] > 3
    found = []
    if shared.any():
        rows = np.flatnonzero(shared)
        rows = rows[np.argsort(pattern[rows], kind="stable")]
        for group in np.split(rows, np.flatnonzero(np.diff(pattern[rows])) + 1):
            found.append(Batch(group[None], np.flatnonzero(missing[group[0]])[None], None))
    rows = np.flatnonzero(~shared)
    rows = rows[np.argsort(-counts[rows], kind="stable")]
    while len(rows):
        most = int(counts[rows[0]])
        size = min(_BATCH_CELLS // ((most + 1) * max(most, depth)) + 1, 512)
        group, rows = rows[:size], rows[size:]
        gaps = np.argsort(~missing[group], axis=1, kind="stable")[:, :most]
        found.append(Batch(group[:, None], gaps, np.arange(most) < counts[group, None]))
    return found


class PatternCache(Generic[T]):
    """Remembers what was worked out for a pattern, and starts afresh when it holds too much."""

    def __init__(self, size_of: Callable[[T], int], limit: int = 16_000_000) -> None:
        self._entries: dict[bytes, T] = {}
        self._size_of = size_of
        self._limit = limit
        self._used = 0
        self.get = self._entries.get

    def put(self, key: bytes, value: T) -> T:
        size = self._size_of(value) + len(key) + 1_000
        if self._used + size > self._limit:
            self._entries.clear()
            self._used = 0
        self._entries[key] = value
        self._used += size
        return value
