"""The approximate search: codes propose candidates, and the distance itself ranks them.

A trial on some of the queries decides how many leaves to scan and how many candidates to rank.
"""

from bisect import bisect_left
from functools import partial
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.cells import Cells
from solid_pg.methods.join.codes import Code
from solid_pg.methods.join.ranking import NONE, Answers, Batches, Ranker, best, distances_of, merged, rows_of, within
from solid_pg.methods.join.workers import Workers, split
from solid_pg.methods.recall import TIE

TRIAL_QUERIES = 256
"""On this many, recall has a standard error of about 0.005."""
# The share of the true neighbours that a trial must find: with all leaves scanned, and in the end.
_RECALL_OF_CODES, _RECALL = 0.99, 0.975
# A trial's truth is the best of this many candidates, of which the last three quarters must add next to nothing.
_POOL = 512
POOL_PER_ANSWER = 16
"""For a large k, so that the first quarter still holds four candidates for each answer."""
_MOST_POOLED = 8_000_000  # bounds a trial's memory
# A radius that fewer of a trial's pairs are within is widened, so that there is something to judge by.
_FEWEST_PAIRS = 32
_FEWEST_LEAVES = 8  # a query at the edge of its cell needs those around it, and fewer would save little time
# Of one batch of queries, 32 MB.
_SCORES = 8_000_000
_ORDERED_AT_ONCE = 65_536  # bounds the memory of their probes


class Effort(NamedTuple):
    leaves: int
    candidates: int


class Shortcut:
    def __init__(
        self, ranker: Ranker, code: Code, rows: Array, k: int, suggested: Array | None, workers: Workers
    ) -> None:
        """`suggested` holds more candidates for each of the rows, if they are the queries too."""
        self._ranker, self._rows, self._k, self._suggested, self._workers = ranker, rows, k, suggested, workers
        self._code, self._identities = code, ranker.distance.identities
        self._rng = np.random.default_rng(0)
        self._cells = Cells(self._code.points(rows), self._rng, workers.tick)
        self._by_identity = rows[np.argsort(self._identities[rows], kind="stable")]
        self._sorted_identities = self._identities[self._by_identity]

    def _certain(self, queries: Array) -> Answers:
        """The answers that need no search. Identical rows are at 0 even with gaps, which their codes do not show."""
        answers = np.full((len(queries), self._k), NONE)
        starts, ends = (self._sorted_identities.searchsorted(self._identities[queries], s) for s in ("left", "right"))
        own = self._by_identity.take(starts, mode="clip") == self._ranker.own[queries]
        if len(twins := np.flatnonzero(ends - starts > own)):
            places = starts[twins, None] + np.arange((ends - starts).max())
            identical = np.where(places < ends[twins, None], self._by_identity.take(places, mode="clip"), -1)
            answers[twins] = self._ranker.among(queries[twins], identical, self._k)
        if self._suggested is not None:
            suggested = self._suggested.take(self._rows.searchsorted(queries), axis=0, mode="clip")
            answers = merged(answers, self._ranker.among(queries, suggested, self._k))
        return answers

    def _answers(self, queries: Array, effort: Effort) -> Answers:
        found = self._cells.search(self._code.probes(queries), *effort)
        answers = self._ranker.among(queries, np.where(found < 0, -1, self._rows[found]), self._k)
        certain = self._certain(queries)
        some = certain[:, 0] != NONE
        answers[some] = merged(answers[some], certain[some])
        return answers

    def _parts(self, queries: Array, effort: Effort) -> list[Array]:
        scanned = min(effort.leaves, self._cells.count) * self._cells.size
        return split(queries, min(_SCORES // scanned, 32 * self._ranker.distance.step // effort.candidates))

    def _pooled(self, queries: Array, pool: int) -> tuple[Answers, Array, Answers]:
        """The nearest of all rows by their codes, in that order; the ranks of their leaves; and `_certain`."""
        probes = self._code.probes(queries)
        found = self._cells.search(probes, self._cells.count, pool)
        squares, leaves = self._cells.ranks(probes, found)
        order = np.argsort(squares, axis=1)
        found, leaves = (np.take_along_axis(values, order, axis=1) for values in (found, leaves))
        answers = self._ranker.each(queries, np.where(found < 0, -1, self._rows[found]))
        certain = self._certain(queries)
        for i in np.flatnonzero(certain[:, 0] != NONE):
            answers[i, np.isin(rows_of(answers[i]), rows_of(certain[i]))] = NONE
        return answers, leaves, certain

    def effort(self, queries: Array, radius: float) -> Effort | None:
        """The least that passes the trial; None if measuring every pair is about as cheap."""
        k = self._k
        least = Effort(max(_FEWEST_LEAVES, 4 * k // self._cells.size), k + 1 + k // 2)
        if self._suggested is not None and radius == 0:
            return least
        pool, shuffled = max(_POOL, POOL_PER_ANSWER * k), self._rng.permutation(queries)
        while True:
            trial = shuffled[: np.clip(_MOST_POOLED // pool, 1, TRIAL_QUERIES)]
            parts = self._parts(trial, Effort(self._cells.count, pool))
            found = zip(*self._workers.each(partial(self._pooled, pool=pool), parts), strict=True)
            if effort := self._judged(least, radius, *map(np.concatenate, found)):
                return effort
            if pool >= len(self._rows):
                return None
            pool *= 4

    def _judged(self, least: Effort, radius: float, answers: Answers, leaves: Array, certain: Answers) -> Effort | None:
        truth = distances_of(best(np.hstack([answers, certain]), self._k))
        if self._suggested is None:
            radius = max(radius, float(np.sort(truth, axis=None).take(_FEWEST_PAIRS, mode="clip")))
        wanted = within(truth, radius)
        farthest = np.where(wanted, truth, -1).max(axis=1, keepdims=True) * (1 + TIE)
        right, given = distances_of(answers) <= farthest, (distances_of(certain) <= farthest).sum(axis=1)

        def passes(effort: Effort, share: float) -> bool:
            scanned = leaves < effort.leaves
            found = given + (right & scanned & (scanned.cumsum(axis=1) <= effort.candidates)).sum(axis=1)
            return bool(np.minimum(found, wanted.sum(axis=1)).sum() >= share * wanted.sum())

        count, most = self._cells.count, answers.shape[1] // 4
        candidates = bisect_left(
            range(most), True, least.candidates, key=lambda n: passes(Effort(count, n), _RECALL_OF_CODES)
        )
        if candidates >= most:
            return None
        return Effort(
            bisect_left(range(count), True, least.leaves, key=lambda n: passes(Effort(n, candidates), _RECALL)),
            candidates,
        )

    def run(self, queries: Array, effort: Effort) -> Batches:
        """Queries that lie together go together, so that each leaf is scanned by many at once."""
        order = [self._cells.order(self._code.probes(q), self._workers.tick) for q in split(queries, _ORDERED_AT_ONCE)]
        parts = self._parts(queries[np.argsort(np.concatenate(order), kind="stable")], effort)
        return zip(parts, self._workers.each(partial(self._answers, effort=effort), parts), strict=True)
