"""The distance between rows in memory: that of `solid_dist`, or that of an index. See `measures` for the shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from solid_pg.methods.arrays import Array, Floats
from solid_pg.methods.distance.factors import Estimator
from solid_pg.methods.index import sketch
from solid_pg.methods.index.basis import Basis
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.join.codes import Block, Code, label_block, ramped
from solid_pg.methods.join.measures import Measure, Sets
from solid_pg.methods.space import Matrix

_LARGEST = 1e30  # finite in single precision
# Of all sets in a code together, which bounds the cost of its products, and the fewest that still tell sets apart.
_SET_WIDTHS, _NARROWEST_SET = 256, 24
# For numbers beside sets. On film titles, 8 ramps each cut the candidates 16-fold, and 16 added little.
_FEWEST_RAMPS, _MOST_RAMPS, _RAMPS_IN_ALL = 4, 16, 96
# The slopes of a code are taken between a few queries and their nearest among some rows.
_QUERIES, _ROWS, _NEAR = 32, 2_000, 5
# The arrays of one step fit in a core's cache.
_STEP_CELLS = 400_000


@dataclass(frozen=True, kw_only=True)
class Distance:
    weights: Floats
    """(attributes,), summing to 1."""
    identities: Array
    """(rows,): equal for identical rows, which are at 0. A row without any attribute is identical to none."""

    @property
    def step(self) -> int:
        """How many pairs to measure at once."""
        raise NotImplementedError

    @property
    def _sets(self) -> int:
        """How many of the attributes that count are sets."""
        raise NotImplementedError

    def _total(self, first: Array, second: Array) -> Array:
        raise NotImplementedError

    def _blocks(self, rng: np.random.Generator) -> list[Block]:
        raise NotImplementedError

    def between(self, first: Array, second: Array) -> Matrix:
        total = np.minimum(self._total(first, second), _LARGEST).astype(np.float32)
        total[(total <= 0) | (self.identities[first] == self.identities[second])] = 0
        return np.asarray(total)

    @cached_property
    def code(self) -> Code:
        # Sets make a code wide anyway. Without any, ramps cost as much time as they save.
        return self._code(ramps=self._sets > 0)

    @cached_property
    def near_code(self) -> Code:
        """For duplicates. Ramps would spread rows that differ a little in a number over more cells."""
        return self._code(ramps=False)

    def _code(self, *, ramps: bool) -> Code:
        rng = np.random.default_rng(0)
        rows = rng.permutation(len(self.identities))[:_ROWS]
        queries = rows[:_QUERIES]
        near = np.argsort(self.between(queries[:, None], rows[None]), axis=1, kind="stable")[:, 1 : _NEAR + 1]
        blocks = self._blocks(rng)
        numbers = sum(block.root for block in blocks)
        if ramps and 0 < numbers <= _RAMPS_IN_ALL // _FEWEST_RAMPS:
            blocks = [ramped(block, rows, min(_RAMPS_IN_ALL // numbers, _MOST_RAMPS)) for block in blocks]
        return Code(blocks, queries.repeat(near.shape[1]), rows[near.ravel()])


@dataclass(frozen=True, kw_only=True)
class MeasuredDistance(Distance):
    """As `solid_dist`: what two rows do not share is estimated from what they do."""

    measures: Sequence[Measure]
    estimator: Estimator
    priors: Floats | None
    """(rows, attributes), if any number has a gap."""

    @property
    def step(self) -> int:
        return _STEP_CELLS // len(self.measures)

    @property
    def counted(self) -> list[Measure]:
        """The measures that have a weight."""
        return [measure for measure, weight in zip(self.measures, self.weights, strict=True) if weight]

    @property
    def _sets(self) -> int:
        return sum(isinstance(measure, Sets) for measure in self.counted)

    def _total(self, first: Array, second: Array) -> Array:
        distances = np.stack([measure.between(first, second) for measure in self.measures])
        total = np.tensordot(self.weights, distances, 1)
        if (gaps := np.isnan(total)).any():
            priors = None
            if self.priors is not None:
                priors = np.fmin(*(self.priors[rows[gaps]] for rows in np.broadcast_arrays(first, second)))
            total[gaps] = self.estimator.fill(distances[:, gaps].T, priors) @ self.weights
        return total

    def _blocks(self, rng: np.random.Generator) -> list[Block]:
        counted = zip(self.counted, self.weights[self.weights > 0], strict=True)
        width = max(_SET_WIDTHS // max(self._sets, 1), _NARROWEST_SET)
        return [block for measure, weight in counted if (block := measure.block(weight, width, rng))]


@dataclass(frozen=True, kw_only=True)
class SketchedDistance(Distance):
    """As `solid_knn`: `sketch.distances`, with rare labels compared and some attributes measured on their values."""

    basis: Basis
    sketches: Sketches
    positions: Sequence[int]
    """The attribute at each position of the basis."""
    rare: Mapping[int, Array]
    """By position in the basis, each row's label if it was not learnt, otherwise 0."""
    measured: Mapping[int, Measure]
    """By attribute."""
    stand_ins: Sequence[float]
    """For each attribute, how far the others stand in for it if it has no sketch."""

    def _weights(self, places: Sequence[int]) -> Matrix:
        return self.weights[[self.positions[place] for place in places]].astype(np.float32)

    @cached_property
    def _mismatches(self) -> Matrix:
        return self._weights(self.basis.labels) * np.array(self.basis.mismatches, np.float32)

    @property
    def step(self) -> int:
        parts = (self.sketches.numbers, *self.sketches.vectors, self.sketches.labels)
        return _STEP_CELLS // max(int(part.shape[1]) for part in parts)

    @property
    def _sets(self) -> int:
        return sum(isinstance(measure, Sets) for a, measure in self.measured.items() if self.weights[a])

    def _settled(self, first: Array, second: Array) -> Array:
        """The weighted distances of the numbers and the labels."""
        basis, sketches = self.basis, self.sketches
        total = np.zeros(np.broadcast_shapes(first.shape, second.shape), np.float32)
        if basis.numbers:
            queries, rows = sketches.numbers[first], sketches.numbers.take(second, axis=0)
            weights = np.tile(self._weights(basis.numbers) / 4, 2)
            for ends in (queries, np.roll(queries, len(basis.numbers), axis=-1)):
                differences = rows - ends
                total += np.einsum("qca,a->qc", np.abs(differences, out=differences), weights)
        if basis.labels:
            costs = (1 - sketches.labels[first] * sketch.learnt(basis)) * self._mismatches.repeat(basis.slots)
            differing = np.einsum("...a,...a->...", costs, sketches.labels.take(second, axis=0))
            for place, hashes in self.rare.items():
                matched = (hashes[first] == hashes[second]) & (hashes[first] != 0)
                differing -= matched * (self._mismatches[basis.labels.index(place)] * np.float32(sketch.MATCH_MARGIN))
            total += np.maximum(differing, 0)
        return total

    def _vector(self, i: int, first: Array, second: Array) -> Array:
        vectors, place = self.sketches.vectors[i], self.basis.vectors[i]
        differences = vectors.take(second, axis=0) - vectors[first] * sketch.signs(vectors.shape[1])
        squares = np.einsum("qca,qca->qc", differences, differences)
        if self.basis.space.metrics[place] == "cosine":
            return np.asarray(squares)
        return np.asarray(np.sqrt(squares) * sketch.vector_factor(self.basis, place))

    def _total(self, first: Array, second: Array) -> Array:
        settled = self._settled(first, second)
        attributes = (self.positions[place] for place in self.basis.vectors)
        vectors = {a: i for i, a in enumerate(attributes) if self.weights[a]}
        total = settled + sum(self.weights[a] * self._measured(a, i, first, second) for a, i in vectors.items())
        if customs := [a for a in self.measured if a not in self.positions and self.weights[a]]:
            estimated = settled + sum(self.weights[a] * self._vector(i, first, second) for a, i in vectors.items())
            others = estimated / weight if (weight := self.weights[list(self.positions)].sum()) else 1
            for a in customs:
                distances = self.measured[a].between(first, second)
                estimate = (1 + self.stand_ins[a] * others) / (1 + self.stand_ins[a])
                total = total + self.weights[a] * np.where(np.isnan(distances), estimate, distances)
        return np.asarray(total)

    def _measured(self, attribute: int, i: int, first: Array, second: Array) -> Array:
        """The `i`th vector's distances: by the sketches, unless it is measured and both rows have it."""
        if attribute not in self.measured:
            return self._vector(i, first, second)
        distances = self.measured[attribute].between(first, second)
        if (gaps := np.isnan(distances)).any():
            distances[gaps] = self._vector(i, *(rows[gaps, None] for rows in np.broadcast_arrays(first, second)))[:, 0]
        return distances

    def _blocks(self, rng: np.random.Generator) -> list[Block]:
        basis, sketches = self.basis, self.sketches

        def number(i: int, rows: Array) -> tuple[Array, Array]:
            low, high = sketches.numbers[rows, i], sketches.numbers[rows, len(basis.numbers) + i]
            return (low + high)[:, None] / 2, np.square(high - low) / 4

        def vector(i: int, rows: Array) -> tuple[Array, Array]:
            taken = sketches.vectors[i][rows] * np.float32(sketch.vector_factor(basis, basis.vectors[i]))
            return taken[:, :-3], np.square(taken[:, -3:]).sum(axis=1)

        def label(i: int, rows: Array) -> tuple[Array, Array]:
            start = basis.slot_starts[i]
            chances = sketches.labels[rows, start : start + basis.slots[i] - 1]
            return chances * np.float32(np.sqrt(0.5)), (1 - np.square(chances).sum(axis=1)) / 2

        blocks = [Block(weight, True, partial(number, i)) for i, weight in enumerate(self._weights(basis.numbers))]
        for i, (place, weight) in enumerate(zip(basis.vectors, self._weights(basis.vectors), strict=True)):
            blocks.append(Block(weight, basis.space.metrics[place] != "cosine", partial(vector, i)))
        for i, (place, weight) in enumerate(zip(basis.labels, self._mismatches, strict=True)):
            blocks.append(Block(weight, False, partial(label, i)))
            if place in self.rare:
                blocks.append(label_block(self.rare[place], weight, rng))
        return blocks
