"""Groups rows by their pattern of gaps, so that the linear algebra runs in a few large calls."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from solid_pg.methods.arrays import Array, Mask

T = TypeVar("T")

_BATCH_CELLS = 200_000  # under 2 MB of solutions, which stay in a core's cache
# Up to this many patterns, their solutions are likely to be cached, so a batch of one pattern costs little.
_FEW_PATTERNS = 64
# The cells of its rows' solutions, from which such a batch pays: with few patterns, and with more.
_WORTH_SHARING = (2_500, 30_000)


@dataclass(frozen=True)
class Batch:
    """Either one pattern with all its rows, or many lone rows."""

    rows: Array  # (1, rows) or (rows, 1)
    gaps: Array  # (len(rows), most gaps): missing coordinates, padded with present ones
    real: Mask | None = None  # False on the padding; None for a single pattern, which has none
    novel: Mask | None = None  # False where a lone row has the pattern of the one before

    @property
    def patterns(self) -> int:
        return 1 if self.novel is None else int(self.novel.sum())

    @property
    def cells(self) -> tuple[Array, Array]:
        """Indexes the gaps in all rows, as (patterns, rows, gaps)."""
        return self.rows[:, :, None], self.gaps[:, None, :]


def batches(missing: Mask, groups: int = 1, depth: int = 1) -> list[Batch]:
    """Covers every row once. The caller holds `depth` values per gap, for each of its `groups`."""
    if len(missing) == 1:
        return [Batch(np.zeros((1, 1), np.intp), np.flatnonzero(missing)[None])]
    packed = np.ascontiguousarray(np.packbits(missing, axis=1))
    _, pattern, sizes = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True, return_counts=True)
    counts = missing.sum(axis=1)
    shared = sizes[pattern] * (counts + 4) ** 2 >= _WORTH_SHARING[len(sizes) > _FEW_PATTERNS]
    if len(sizes) > _FEW_PATTERNS:
        shared &= sizes[pattern] > 3
    order = np.lexsort((pattern, -counts))
    found = []
    if len(rows := order[shared[order]]):
        for group in np.split(rows, np.flatnonzero(np.diff(pattern[rows])) + 1):
            found.append(Batch(group[None], np.flatnonzero(missing[group[0]])[None]))
    rows = order[~shared[order]]
    while len(rows):
        most = int(counts[rows[0]])
        size = min(_BATCH_CELLS // (groups * (most + 1) * max(most, depth)) + 1, 512)
        group, rows = rows[:size], rows[size:]
        gaps = np.argsort(~missing[group], axis=1, kind="stable")[:, :most]
        novel = np.diff(pattern[group], prepend=-1) != 0
        found.append(Batch(group[:, None], gaps, np.arange(most) < counts[group, None], novel))
    return found


class PatternCache(Generic[T]):
    """Remembers what was worked out for a pattern, and empties itself when it holds too much."""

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
