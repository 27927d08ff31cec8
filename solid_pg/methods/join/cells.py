"""An inverted file: points in k-means cells, of which each query scans the nearest few with matrix products."""

from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.workers import split
from solid_pg.methods.space import Matrix, Tick

# Cells are cut into leaves of one size, so that scores fill a plain array. Aiming below that size leaves most whole.
_FILL = 0.7
_ROUNDS, _ROWS_PER_CENTRE = 6, 24  # k-means can be rough, since a trial sets how many cells are read
_STEP_CELLS = 250_000  # 1 MB of scores, which stay in a core's cache
_LEAVES_PER_STOP = 4  # queries need only a rough order, and choosing among fewer centres is faster
# Above any score, and finite, since a matrix product may multiply it by 0.
_PADDING = 1e30


class Cells:
    def __init__(self, points: Matrix, rng: np.random.Generator, tick: Tick) -> None:
        # Choosing leaves and scanning them cost about the same if a leaf's size grows with the root of the rows.
        self.size = size = int(2 ** np.clip(np.round(np.log2(len(points) ** 0.5 / 3)), 5, 9))
        cells = _nearest(points, _k_means(points, int(len(points) / size / _FILL) + 1, rng, tick), tick)
        order = np.lexsort((points @ rng.standard_normal(points.shape[1], dtype=np.float32), cells))
        parts = np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        leaves = [leaf for part in parts for leaf in np.array_split(part, -(-len(part) // size))]
        self.count = len(leaves)
        self._members = np.full((self.count, size), -1, np.int32)
        self._centres = np.empty((self.count, points.shape[1]), np.float32)
        # Relative to the leaf's centre, or single precision could not order close points far from the origin.
        self._terms = np.zeros((self.count, points.shape[1] + 2, size), np.float32)
        self._terms[:, -2], self._terms[:, -1] = _PADDING, 1
        for i, leaf in enumerate(leaves):
            self._members[i, : len(leaf)] = leaf
            self._centres[i] = points[leaf].mean(axis=0)
            self._terms[i, :-1, : len(leaf)] = _terms(points[leaf] - self._centres[i])

    def order(self, probes: Matrix, tick: Tick) -> Array:
        """For each probe, a number that is close to those of nearby probes."""
        return np.asarray(self._tour[_nearest(probes, self._centres[::_LEAVES_PER_STOP], tick)])

    @cached_property
    def _tour(self) -> Array:
        """The place of every few leaves in a k-d tree's order."""
        from scipy.spatial import KDTree

        return np.argsort(KDTree(self._centres[::_LEAVES_PER_STOP], leafsize=1).indices)

    def ranks(self, probes: Matrix, found: Array) -> tuple[Array, Array]:
        """For points `found` (probes, any): their squared distances, and how many leaves are nearer than theirs."""
        places = np.empty(self._members.max() + 2, np.intp)
        places[self._members.ravel()] = np.arange(self._members.size)
        leaves, columns = np.divmod(places[found], self.size)
        nearer = np.argsort(np.argsort(_with_ones(probes) @ _terms(self._centres), axis=1), axis=1)
        squares = [
            np.square(self._terms[leaf, :-2, column] / -2 + (self._centres[leaf] - probe)).sum(axis=1)
            for probe, leaf, column in zip(probes, leaves, columns, strict=True)
        ]
        return np.where(found < 0, np.inf, squares), np.take_along_axis(nearer, leaves, axis=1)

    def search(self, probes: Matrix, leaves: int, wanted: int) -> Array:
        """(probes, about `wanted`): the nearest points within each probe's nearest `leaves`, padded with -1."""
        leaves = min(leaves, self.count)
        terms, step = _terms(self._centres), _STEP_CELLS // self.count + 1
        chosen = np.concatenate(
            [smallest(_with_ones(probes[i : i + step]) @ terms, leaves) for i in range(0, len(probes), step)]
        )
        visits = np.argsort(chosen.ravel().astype(np.min_scalar_type(self.count)), kind="stable")
        counts = np.bincount(chosen.ravel(), minlength=self.count)
        visited, visitors = np.flatnonzero(counts), visits // leaves
        probes, centres = np.pad(probes, ((0, 0), (0, 2))), np.pad(self._centres, ((0, 0), (0, 2)))
        # A leaf's scores lie together, and are then gathered for a few probes at a time.
        scores, end = np.empty((len(visits), self.size), np.float32), 0
        for leaf, count in zip(visited.tolist(), counts[visited].tolist(), strict=True):
            start, end = end, end + count
            offsets = probes.take(visitors[start:end], axis=0)
            offsets -= centres[leaf]
            offsets[:, -1] = np.vecdot(offsets, offsets)
            offsets[:, -2] = 1
            np.dot(offsets, self._terms[leaf], out=scores[start:end])
        places = np.empty_like(visits)
        places[visits] = np.arange(len(visits))
        parts = split(places.reshape(len(probes), leaves), _STEP_CELLS // (leaves * self.size))
        best = np.concatenate([smallest(scores.take(part, axis=0).reshape(len(part), -1), wanted) for part in parts])
        return np.asarray(self._members[np.take_along_axis(chosen, best // self.size, axis=1), best % self.size])


def smallest(scores: Matrix, count: int) -> Array:
    """The columns of each row's `count` smallest scores, in no order."""
    rows, width = scores.shape
    if count >= width:
        return np.broadcast_to(np.arange(width), scores.shape)
    # Minima are far cheaper than selection, and the smallest scores lie in the groups with the smallest minima.
    strips = 2 ** int(np.log2(width / count) / 2)
    if strips < 4:
        return np.argpartition(scores, count - 1, axis=1)[:, :count]
    if width % strips:
        return smallest(np.pad(scores, ((0, 0), (0, -width % strips)), constant_values=np.inf), count)
    groups = smallest(scores.reshape(rows, strips, -1).min(axis=1), count)
    columns = np.tile(groups, strips) + np.arange(0, width, width // strips).repeat(count)
    kept = scores.ravel().take(columns + np.arange(0, rows * width, width)[:, None])
    return np.take_along_axis(columns, smallest(kept, count), axis=1)


def _terms(points: Matrix) -> Matrix:
    """What a probe with a 1 appended is multiplied by, for its squared distances less its own squared length."""
    return np.vstack([-2 * points.T, np.einsum("ij,ij->i", points, points)])


def _with_ones(points: Matrix) -> Matrix:
    return np.hstack([points, np.ones((len(points), 1), np.float32)])


def _nearest(points: Matrix, centres: Matrix, tick: Tick) -> Array:
    terms, step = _terms(centres), _STEP_CELLS // len(centres) + 1
    found = np.empty(len(points), np.intp)
    for i, start in enumerate(range(0, len(points), step)):
        if i % 64 == 0:
            tick("grouping similar rows")
        found[start : start + step] = (_with_ones(points[start : start + step]) @ terms).argmin(axis=1)
    return found


def _k_means(points: Matrix, count: int, rng: np.random.Generator, tick: Tick) -> Matrix:
    """Lloyd's algorithm on a sample. scipy's `kmeans2` cannot be cancelled, and holds all distances at once."""
    sample = points[rng.permutation(len(points))[: count * _ROWS_PER_CENTRE]]
    centres = sample[:count]
    for _ in range(_ROUNDS):
        cells = _nearest(sample, centres, tick)
        order = np.argsort(cells, kind="stable")
        _, starts, sizes = np.unique(cells[order], return_index=True, return_counts=True)
        centres = (np.add.reduceat(sample[order], starts) / sizes[:, None]).astype(np.float32)
    return centres
