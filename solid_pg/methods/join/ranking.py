"""Answers as 64-bit integers: a distance's bits, then a row. They sort by distance, with ties in the rows' order."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.distances import Distance
from solid_pg.methods.space import Matrix, Tick

Answers = NDArray[np.int64]
"""(queries, k), nearest first, padded with NONE."""
Batches = Iterator[tuple[Array, Answers]]
"""Queries with their answers, in no order."""
NONE = int(np.float32(np.inf).view(np.int32)) << 32 | 0xFFFFFFFF
"""Row -1, at an infinite distance."""


class Pairs(NamedTuple):
    queries: Array
    rows: Array
    distances: Matrix
    ranks: Array
    """From 1."""


def rows_of(answers: Answers) -> Array:
    return answers.astype(np.int32)


def distances_of(answers: Answers) -> Matrix:
    return (answers >> 32).astype(np.int32).view(np.float32)


def within(distances: Array, radius: float) -> Array:
    """Compared in double precision, as SQL will."""
    return np.asarray(np.isfinite(distances) & (distances <= np.float64(radius)))


def pairs(queries: Array, answers: Answers, radius: float) -> Pairs:
    kept = within(distances_of(answers), radius)
    places, ranks = np.nonzero(kept)
    return Pairs(queries[places], rows_of(answers[kept]), distances_of(answers[kept]), ranks + 1)


def best(answers: Answers, k: int) -> Answers:
    """The first `k` of answers in any order."""
    if answers.shape[1] > k:
        answers = np.partition(answers, k - 1, axis=1)[:, :k]
    return np.sort(np.pad(answers, ((0, 0), (0, k - answers.shape[1])), constant_values=NONE), axis=1)


def merged(first: Answers, second: Answers) -> Answers:
    """As many as `first` has, of both together, each row once."""
    both = np.hstack([first, second])
    both = np.take_along_axis(both, np.argsort(rows_of(both), axis=1, kind="stable"), axis=1)
    both[:, 1:][np.diff(rows_of(both), axis=1) == 0] = NONE
    return best(both, first.shape[1])


class Ranker(NamedTuple):
    distance: Distance
    own: Array
    """For each place, the row that it must not be paired with, or -1."""

    def answers(self, queries: Array, rows: Array) -> Answers:
        """In the order of `rows`, which is (queries, candidates) or (1, rows)."""
        distances = self.distance.between(queries[:, None], rows.clip(0))
        answers = distances.view(np.int32).astype(np.int64) << 32 | rows
        answers[(rows < 0) | (rows == self.own[queries, None])] = NONE
        return np.asarray(answers)

    def among(self, queries: Array, candidates: Array, k: int) -> Answers:
        """The nearest of each query's own candidates, which are padded with -1."""
        return best(self.each(queries, candidates), k)

    def each(self, queries: Array, candidates: Array) -> Answers:
        """As `answers`, a few queries at a time."""
        step = self.distance.step // candidates.shape[1] + 1
        steps = (slice(start, start + step) for start in range(0, len(queries), step))
        return np.concatenate([self.answers(queries[s], candidates[s]) for s in steps])

    def blocks(self, queries: Array, rows: Array, tick: Tick | None = None) -> Iterator[Answers]:
        """Every query's answer for every row, unsorted, a few rows at a time."""
        step = self.distance.step // len(queries) + 1
        for start in range(0, len(rows), step):
            if tick:
                tick("comparing rows")
            yield self.answers(queries, rows[None, start : start + step])

    def scan(self, queries: Array, rows: Array, k: int, tick: Tick | None = None) -> Answers:
        """The nearest of all `rows`."""
        kept = [np.empty((len(queries), 0), np.int64)]
        for block in self.blocks(queries, rows, tick):
            kept.append(block)
            if sum(part.shape[1] for part in kept) > 4 * k:
                kept = [best(np.hstack(kept), k)]
        return best(np.hstack(kept), k)


def places_in_runs(values: Array) -> Array:
    """For each value, how many equal ones come before it."""
    order = np.argsort(values, kind="stable")
    places = np.empty(len(values), np.intp)
    places[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return places
