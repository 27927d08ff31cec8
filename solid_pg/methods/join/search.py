"""The k nearest rows of many queries.

Codes propose candidates, and the distance itself ranks them. A trial on some of the queries decides how many cells
to scan and how many candidates to rank, or that every pair has to be measured.
"""

import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.cells import Cells
from solid_pg.methods.join.ranking import Answers, Ranker, best, distances_of, merged, places_in_runs, within
from solid_pg.methods.recall import TIE
from solid_pg.methods.space import Tick

Batches = Iterator[tuple[Array, Answers]]
"""Queries with their answers, in no order."""

# On this many queries, recall has a standard error of about 0.005.
_TRIAL_QUERIES = 256
# The share of the true neighbours that a trial must find: with all cells scanned, and in the end.
_RECALL_OF_CODES, _RECALL = 0.985, 0.97
# A trial's truth is the best of this many candidates, of which the last three quarters must add next to nothing.
_POOL = 1_024
_FEWEST_PAIRS = 32
_FEWEST_LEAVES = 8
_GROWTH = 1.3
# Up to this many pairs, measuring them all costs no more than a trial and a search.
_SCANNED_PAIRS = 2_000_000
# Groups up to this size are searched together, because each alone would cost more in calls than in arithmetic.
_SMALL_GROUP = 64
_SCORES = 12_000_000
_BATCH_PAIRS = 250_000


class Sides(NamedTuple):
    """Places, in ascending order."""

    queries: Array
    rows: Array


class Effort(NamedTuple):
    leaves: int
    candidates: int


@dataclass(frozen=True)
class Searcher:
    ranker: Ranker
    groups: Array
    """For each place, a number that a query and its rows must share; -1 pairs with nothing."""
    exact: bool
    threads: int
    tick: Tick
    suggest: Callable[[Array], Array] | None = None
    """From the rows of a self-join to more candidates for each, which are the likely ones among very near rows."""

    def by_group(self, sides: Sides) -> tuple[Array, Array, Array, Array]:
        """The queries that have any rows and the rows, both by group, and where each query's rows start and end."""
        queries, rows = (side[np.argsort(self.groups[side], kind="stable")] for side in sides)
        starts, ends = (np.searchsorted(self.groups[rows], self.groups[queries], side) for side in ("left", "right"))
        kept = (ends > starts) & (self.groups[queries] >= 0)
        return queries[kept], rows, starts[kept], ends[kept]

    def nearest(self, sides: Sides, k: int, radius: float = np.inf) -> Batches:
        """Answers beyond the `radius` are given too, but no effort is spent on finding the right ones."""
        queries, rows, starts, ends = self.by_group(sides)
        small = np.flatnonzero(ends - starts <= _SMALL_GROUP)
        small = small[np.argsort((ends - starts)[small], kind="stable")]
        for batch in _split(small, _BATCH_PAIRS // max(k, _SMALL_GROUP)):
            self.tick("comparing rows")
            places = starts[batch, None] + np.arange((ends - starts)[batch].max())
            candidates = np.where(places < ends[batch, None], rows.take(places, mode="clip"), -1)
            yield queries[batch], self.ranker.among(queries[batch], candidates, k)
        large = np.flatnonzero(ends - starts > _SMALL_GROUP)
        for group in np.split(large, np.flatnonzero(np.diff(starts[large])) + 1) if len(large) else ():
            yield from self._in_group(queries[group], rows[starts[group[0]] : ends[group[0]]], k, radius)

    def _in_group(self, queries: Array, rows: Array, k: int, radius: float) -> Batches:
        distance = self.ranker.distance
        # Of identical rows only the first can be answers, and one more if the query is among them.
        rows = rows[places_in_runs(distance.identities[rows]) <= k]
        few = len(queries) <= _TRIAL_QUERIES or len(queries) * len(rows) <= _SCANNED_PAIRS or len(rows) <= 16 * k
        if not self.exact and not few and distance.code.width > 1:
            shortcut = _Shortcut(self, rows, k)
            if effort := shortcut.effort(queries, radius):
                yield from shortcut.run(queries, effort)
                return
        # The rows are split among the threads, since a few queries may already have much to do.
        for batch in _split(queries, min(int(distance.step**0.5), _BATCH_PAIRS // k)):
            answers = np.empty((len(batch), 0), np.int64)
            parts = _split(rows, max(8 * distance.step // len(batch), k))
            for found in self.each(partial(self.ranker.scan, batch, k=k), parts):
                answers = best(np.hstack([answers, found]), k)
            yield batch, answers

    def each(self, work: Callable[[Array], Answers], parts: list[Array]) -> Iterator[Answers]:
        """`work` on each part, in order, with a tick between them."""
        if self.threads == 1 or len(parts) == 1 or not self.ranker.distance.threadsafe:
            for part in parts:
                self.tick("comparing rows")
                yield work(part)
            return
        from threadpoolctl import threadpool_limits

        # A PostgreSQL backend expects its signals on the main thread.
        deaf = partial(signal.pthread_sigmask, signal.SIG_BLOCK, signal.valid_signals())
        with ThreadPoolExecutor(self.threads, initializer=deaf) as pool, threadpool_limits(1):
            waiting = [pool.submit(work, part) for part in parts[: self.threads]]
            for i in range(len(parts)):
                self.tick("comparing rows")
                found = waiting.pop(0).result()
                waiting += [pool.submit(work, part) for part in parts[i + self.threads : i + self.threads + 1]]
                yield found


def _split(items: Array, size: int) -> list[Array]:
    size = max(size, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]


class _Shortcut:
    """The approximate search among one group's rows."""

    def __init__(self, searcher: Searcher, rows: Array, k: int) -> None:
        self._searcher, self._ranker, self._rows, self._k = searcher, searcher.ranker, rows, k
        self._code, self._identities = searcher.ranker.distance.code, searcher.ranker.distance.identities
        self._rng = np.random.default_rng(0)
        self._cells = Cells(self._code.points(rows), self._rng, searcher.tick)
        self._by_identity = rows[np.argsort(self._identities[rows], kind="stable")]
        self._sorted_identities = self._identities[self._by_identity]
        self._suggested = searcher.suggest(rows) if searcher.suggest else None

    def _answers(self, queries: Array, effort: Effort) -> Answers:
        found = self._cells.search(self._code.probes(queries), effort.leaves, effort.candidates)
        answers = self._ranker.among(queries, np.where(found < 0, -1, self._rows[found]), self._k)
        # Identical rows are at 0 even if they have gaps, which their codes do not show.
        starts, ends = (self._sorted_identities.searchsorted(self._identities[queries], s) for s in ("left", "right"))
        own = self._by_identity.take(starts, mode="clip") == self._ranker.own[queries]
        if len(twins := np.flatnonzero(ends - starts > own)):
            places = starts[twins, None] + np.arange((ends - starts).max())
            identical = np.where(places < ends[twins, None], self._by_identity.take(places, mode="clip"), -1)
            answers[twins] = merged(answers[twins], self._ranker.among(queries[twins], identical, self._k))
        if self._suggested is not None:
            suggested = self._suggested.take(self._rows.searchsorted(queries), axis=0, mode="clip")
            answers = merged(answers, self._ranker.among(queries, suggested, self._k))
        return answers

    def _batches(self, queries: Array, effort: Effort) -> Batches:
        scanned = min(effort.leaves, self._cells.count) * self._cells.size
        parts = _split(queries, min(_SCORES // scanned, 32 * self._ranker.distance.step // effort.candidates))
        return zip(parts, self._searcher.each(partial(self._answers, effort=effort), parts), strict=True)

    def _distances(self, queries: Array, effort: Effort) -> Array:
        return np.concatenate([distances_of(answers) for _, answers in self._batches(queries, effort)])

    def effort(self, queries: Array, radius: float) -> Effort | None:
        """The least that passes the trial; None if measuring every pair is about as cheap."""
        k, cells = self._k, self._cells
        least = Effort(max(_FEWEST_LEAVES, 4 * k // cells.size), k + 1 + k // 2)
        if self._suggested is not None and radius == 0:
            return least
        # Each neighbour is a test, so fewer queries do for a large k.
        trial = self._rng.permutation(queries)[: max(_TRIAL_QUERIES * 40 // max(k, 40), 16)]
        pool = max(_POOL, 16 * k)
        while True:
            truth = self._distances(trial, Effort(cells.count, pool))
            # A radius that few pairs are within is widened, so that there is something to judge by.
            reach = radius if self._suggested is not None else max(radius, np.sort(truth, axis=None)[_FEWEST_PAIRS])
            wanted = within(truth, reach)
            farthest = np.where(wanted, truth, -1).max(axis=1, keepdims=True) * (1 + TIE)

            def passes(effort: Effort, share: float, wanted: Array = wanted, farthest: Array = farthest) -> bool:
                return bool((wanted & (self._distances(trial, effort) <= farthest)).sum() >= share * wanted.sum())

            candidates = _least(least.candidates, pool // 4, lambda n: passes(Effort(cells.count, n), _RECALL_OF_CODES))
            if candidates:
                leaves = _least(
                    least.leaves, cells.count, partial(lambda c, n: passes(Effort(n, c), _RECALL), candidates)
                )
                return Effort(leaves or cells.count, candidates)
            if pool >= len(self._rows):
                return None
            pool *= 4

    def run(self, queries: Array, effort: Effort) -> Batches:
        """Queries that lie together go together, so that each leaf is scanned by many at once."""
        homes = [self._cells.homes(self._code.probes(part), self._searcher.tick) for part in _split(queries, 65_536)]
        return self._batches(queries[np.argsort(np.concatenate(homes), kind="stable")], effort)


def _least(low: int, high: int, passes: Callable[[int], bool]) -> int | None:
    """The least number in a range that passes, to within _GROWTH."""
    failed = low
    while not passes(low):
        if low >= high:
            return None
        failed, low = low, min(4 * low, high)
    while low > _GROWTH * failed + 1:
        middle = int(np.ceil(np.sqrt(low * failed)))
        failed, low = (failed, middle) if passes(middle) else (middle, low)
    return low
