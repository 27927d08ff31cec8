"""One attribute's real values in memory, and the scaled distances between them.

Rows are known by their places. `first` is always (queries, 1). `second` is (queries, candidates), or (1, rows) where
all queries meet the same rows. A distance is NaN where the two rows do not share the attribute.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from solid_pg.methods.arrays import Array, Floats, Mask
from solid_pg.methods.index.basis import MOST_AXES, fit_basis
from solid_pg.methods.index.sketch import l1_factor
from solid_pg.methods.join.codes import Block, label_block
from solid_pg.methods.space import Matrix, Space

TOKEN_BITS = 16
"""Four tokens make a sort key, and two unlike values share one in 65,536 times."""
_FITTING_ROWS = 4_000  # about 60 for each principal axis
_CHUNK_CELLS = 500_000  # 2 MB of differences, which stay in a core's cache
_PRODUCT_CELLS = 12_000_000  # 100 MB, once the rows are copied to double precision
# Below this share of the squared lengths, a difference of squares in double precision has lost half its digits.
_CANCELLED = 1e-8


class Measure(Protocol):
    @property
    def present(self) -> Mask: ...

    def between(self, first: Array, second: Array) -> Array: ...

    def block(self, weight: float, width: int, rng: np.random.Generator) -> Block | None:
        """Its part of a code, if it can have one. A set takes `width` coordinates."""

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        """A hash of TOKEN_BITS for each row, drawn anew at each call, which similar values tend to share."""


def hashed(values: Array, rng: np.random.Generator) -> Array:
    """Multiply-shift hashing of values of 8 bytes."""
    bits = np.ascontiguousarray(values).view(np.uint64)
    factor = rng.integers(2**64, dtype=np.uint64) | np.uint64(1)
    return np.asarray((bits ^ bits >> np.uint64(32)) * factor >> np.uint64(64 - TOKEN_BITS))


@dataclass(frozen=True)
class Numbers:
    values: Floats
    """(rows,), in scales from the centre."""

    @property
    def present(self) -> Mask:
        return ~np.isnan(self.values)

    def between(self, first: Array, second: Array) -> Array:
        return np.abs(self.values[first] - self.values[second])

    def block(self, weight: float, width: int, rng: np.random.Generator) -> Block:
        return _centred(self.values[:, None], weight, True)

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        return hashed(self.values[rows], rng)


def _centred(values: Array, weight: float, root: bool) -> Block:
    """A gap lies at the origin, in doubt by half of the usual square between two rows."""

    def coordinates(rows: Array) -> tuple[Array, Array]:
        taken = values[rows]
        gaps = np.isnan(taken)
        return np.where(gaps, 0, taken.clip(-1e6, 1e6)), 0.5 * gaps.mean(axis=1)

    return Block(weight, root, coordinates)


@dataclass(frozen=True)
class Labels:
    hashes: Array
    """(rows,), 0 where missing."""
    mismatch: float

    @property
    def present(self) -> Mask:
        return np.asarray(self.hashes != 0)

    def between(self, first: Array, second: Array) -> Array:
        left, right = self.hashes[first], self.hashes[second]
        return np.where((left == 0) | (right == 0), np.nan, (left != right) * self.mismatch)

    def block(self, weight: float, width: int, rng: np.random.Generator) -> Block:
        return label_block(self.hashes, weight * self.mismatch, rng)

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        return hashed(self.hashes[rows], rng)


@dataclass(frozen=True)
class Vectors:
    values: Matrix
    """(rows, width), scaled as in `Space`."""
    metric: str
    scale: float

    @cached_property
    def _gaps(self) -> Array:
        return np.asarray(np.isnan(self.values).sum(axis=1))

    @cached_property
    def present(self) -> Mask:
        return np.asarray(self._gaps < self.values.shape[1])

    def between(self, first: Array, second: Array) -> Array:
        first, others = np.broadcast_arrays(first, second)
        pending = self.present[first] & self.present[others]
        result = np.full(pending.shape, np.nan)
        shared_rows = len(second) == 1 < len(first) and second.size * self.values.shape[1] <= _PRODUCT_CELLS
        if shared_rows and self.metric != "l1":
            left, right = (self.values[rows].astype(np.float64) for rows in (first[:, 0], second[0]))
            lengths = np.einsum("ij,ij->i", left, left)[:, None] + np.einsum("ij,ij->i", right, right)
            squares = lengths - 2 * left @ right.T
            result = squares if self.metric == "cosine" else np.sqrt(np.abs(squares))
            pending &= ~(squares > _CANCELLED * lengths)
        first, others, step = first[pending], others[pending], _CHUNK_CELLS // self.values.shape[1] + 1
        parts = [self._pairs(first[i : i + step], others[i : i + step]) for i in range(0, len(first), step)]
        result[pending] = np.concatenate([np.empty(0), *parts])
        return result

    def _pairs(self, first: Array, second: Array) -> Array:
        differences = self.values[first]
        differences -= self.values[second]
        sums = self._summed(differences)
        ragged = np.flatnonzero(np.isnan(sums))
        if len(ragged):
            sums[ragged] = self._on_shared(self.values[first[ragged]], self.values[second[ragged]])
        return np.sqrt(sums) if self.metric == "l2" else sums

    def _summed(self, differences: Array) -> Array:
        if self.metric == "l1":
            return np.asarray(np.abs(differences).sum(axis=1))
        return np.asarray(np.einsum("ij,ij->i", differences, differences))

    def _on_shared(self, left: Matrix, right: Matrix) -> Array:
        """Arrays that lack elements are compared on those that they share, scaled up to all."""
        shared = ~np.isnan(left + right)
        left, right = np.where(shared, left, 0), np.where(shared, right, 0)
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.metric != "cosine":
                return np.asarray(self._summed(left - right) / shared.mean(axis=1))
            left, right = (side / np.linalg.norm(side, axis=1, keepdims=True) for side in (left, right))
            return self._summed(left - right) / (2 * self.scale)

    def block(self, weight: float, width: int, rng: np.random.Generator) -> Block:
        size = self.values.shape[1]
        sample = self.values[rng.permutation(np.flatnonzero(self.present))[:_FITTING_ROWS]]
        space = Space((size,), (self.metric,), (1.0,))
        [projection] = fit_basis(sample, space, ["vector"], [self.scale], rng, lambda _: None).projections
        factor = np.float32(l1_factor(size, self.metric))

        def coordinates(rows: Array) -> tuple[Array, Array]:
            leading, rest = projection.reduce(self.values[rows])
            # What the axes omit of two near rows is partly alike, so only half of it counts.
            omitted = np.square(rest * factor) / 2 if size > MOST_AXES else 0
            return np.nan_to_num(leading * factor), omitted + 0.5 * np.isnan(leading).mean(axis=1)

        return Block(weight, self.metric != "cosine", coordinates)

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        return hashed(self.values[rows, rng.integers(self.values.shape[1])].astype(np.float64), rng)


class Sets:
    """Under the Jaccard distance. Equal sets are stored once."""

    def __init__(self, members: Array, sizes: Array, chosen: Array, scale: float) -> None:
        """`members` holds the hashes of one set after another, and `chosen` says which of those sets each row has."""
        from scipy.sparse import csr_array

        self.hashes, columns = np.unique(members, return_inverse=True)
        parts = np.ones(len(columns), np.int8), columns.astype(np.int32), np.r_[0, sizes.cumsum()].astype(np.int32)
        self._incidence: Any = csr_array(parts, (len(sizes), max(len(self.hashes), 1)))
        self._incidence.sort_indices()
        self._sizes = np.where(sizes > 0, sizes, np.nan)
        self._chosen, self._scale = chosen, scale

    @property
    def present(self) -> Mask:
        return np.asarray(self._sizes[self._chosen] > 0)

    def between(self, first: Array, second: Array) -> Array:
        left, right = self._chosen[first], self._chosen[second]
        if len(second) == 1:
            shared = (self._incidence[left[:, 0]].astype(np.int32) @ self._incidence[right[0]].T).toarray()
        else:
            differ = left != right
            shared = self._sizes[right]
            both = self._incidence[np.broadcast_to(left, right.shape)[differ]].multiply(self._incidence[right[differ]])
            shared[differ] = np.diff(both.indptr)
        return np.asarray((1 - shared / (self._sizes[left] + self._sizes[right] - shared)) / self._scale)

    def counts(self, rows: Array, buckets: Array, width: int, signs: Array | float = 1.0) -> Matrix:
        """(rows, width): how many of each row's members fall in each bucket. `buckets` goes with `hashes`."""
        from scipy.sparse import csr_array

        taken = self._incidence[self._chosen[rows]]
        values = np.broadcast_to(np.asarray(signs, np.float32), buckets.shape)[taken.indices]
        return np.asarray(csr_array((values, buckets[taken.indices], taken.indptr), (len(rows), width)).toarray())

    def block(self, weight: float, width: int, rng: np.random.Generator) -> Block:
        """Feature hashing with signs, so that collisions cancel on average."""
        buckets, signs = rng.integers(width, size=len(self.hashes)), rng.choice([-1.0, 1.0], len(self.hashes))

        def coordinates(rows: Array) -> tuple[Array, Array]:
            counts = self.counts(rows, buckets, width, signs)
            squares = np.einsum("ij,ij->i", counts, counts)
            return counts / np.sqrt(2 * np.maximum(squares, 1))[:, None], 0.5 * (squares == 0)

        return Block(weight / self._scale, False, coordinates)

    def tokens(self, rows: Array, rng: np.random.Generator) -> Array:
        """MinHash: two sets share it as often as they are similar."""
        order = np.append(rng.permutation(self._incidence.shape[1])[self._incidence.indices], len(self.hashes))
        return hashed(np.minimum.reduceat(order, self._incidence.indptr[:-1])[self._chosen[rows]], rng)
