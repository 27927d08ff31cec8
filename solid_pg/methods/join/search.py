"""The k nearest rows of many queries, within groups. Small groups are scanned, and large ones take a shortcut."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.ranking import NONE, Batches, Ranker, best, places_in_runs, rows_of
from solid_pg.methods.join.shortcut import POOL_PER_ANSWER, TRIAL_QUERIES, Shortcut
from solid_pg.methods.join.workers import Workers, split

# Up to this many pairs, measuring them all costs no more than a trial and a search.
_SCANNED_PAIRS = 2_000_000
# Groups up to this size are searched together, because each alone would cost more in calls than in arithmetic.
_SMALL_GROUP = 64
_BATCH_PAIRS = 250_000  # 2 MB of answers, and a small fraction of a second until a cancel is seen


class Sides(NamedTuple):
    """Places, in ascending order."""

    queries: Array
    rows: Array


@dataclass(frozen=True)
class Searcher:
    ranker: Ranker
    groups: Array
    """For each place, a number that a query and its rows must share; -1 pairs with nothing."""
    exact: bool
    workers: Workers
    suggest: Callable[[Array], Array] | None = None
    """From the rows of a self-join to more candidates for each, which are the likely ones among very near rows."""
    only_suggested: bool = False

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
        for batch in split(small, _BATCH_PAIRS // max(k, _SMALL_GROUP)):
            self.workers.tick("comparing rows")
            places = starts[batch, None] + np.arange((ends - starts)[batch].max())
            candidates = np.where(places < ends[batch, None], rows.take(places, mode="clip"), -1)
            yield queries[batch], self.ranker.among(queries[batch], candidates, k)
        large = np.flatnonzero(ends - starts > _SMALL_GROUP)
        for group in np.split(large, np.flatnonzero(np.diff(starts[large])) + 1) if len(large) else ():
            yield from self._once_each(queries[group], rows[starts[group[0]] : ends[group[0]]], k, radius)

    def _once_each(self, queries: Array, rows: Array, k: int, radius: float) -> Batches:
        """Identical queries have the same answers, apart from their own rows. If they are many, one asks for all."""
        ranker = self.ranker
        _, first, kinds = np.unique(ranker.distance.identities[queries], return_index=True, return_inverse=True)
        if self.suggest or 2 * len(first) > len(queries):
            yield from self._in_group(queries, rows, k, radius)
            return
        leaders, order = queries[first][kinds], np.argsort(first[kinds], kind="stable")
        leaders, queries = leaders[order], queries[order]
        anyone = replace(self, ranker=ranker._replace(own=np.full_like(ranker.own, -1)))
        for asked, answers in anyone._in_group(np.unique(leaders), rows, k + 1, radius):
            starts, ends = (leaders.searchsorted(asked, side) for side in ("left", "right"))
            owners = np.arange(len(asked)).repeat(ends - starts)
            members = queries[starts[owners] + places_in_runs(owners)]
            for part in split(np.arange(len(members)), _BATCH_PAIRS // k):
                found = answers[owners[part]]
                found[rows_of(found) == ranker.own[members[part], None]] = NONE
                yield members[part], best(found, k)

    def _in_group(self, queries: Array, rows: Array, k: int, radius: float) -> Batches:
        distance = self.ranker.distance
        # Of identical rows only the first can be answers, and one more if the query is among them.
        rows = rows[places_in_runs(distance.identities[rows]) <= k]
        few = (
            len(queries) <= TRIAL_QUERIES
            or len(queries) * len(rows) <= _SCANNED_PAIRS
            or len(rows) <= POOL_PER_ANSWER * k
        )
        if not self.exact and not few and self.suggest and self.only_suggested:
            suggested, parts = self.suggest(rows), split(queries, _BATCH_PAIRS // k)
            work = self.workers.each(lambda part: self.ranker.among(part, suggested[rows.searchsorted(part)], k), parts)
            yield from zip(parts, work, strict=True)
            return
        if not self.exact and not few and (code := distance.near_code if self.suggest else distance.code).width > 1:
            shortcut = Shortcut(self.ranker, code, rows, k, self.suggest(rows) if self.suggest else None, self.workers)
            if effort := shortcut.effort(queries, radius):
                yield from shortcut.run(queries, effort)
                return
        # The rows are split among the threads, since a few queries may already have much to do.
        for batch in split(queries, min(int(distance.step**0.5), _BATCH_PAIRS // k)):
            answers = np.empty((len(batch), 0), np.int64)
            parts = split(rows, max(8 * distance.step // len(batch), k))
            for found in self.workers.each(partial(self.ranker.scan, batch, k=k), parts):
                answers = best(np.hstack([answers, found]), k)
            yield batch, answers
