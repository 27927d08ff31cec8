"""A similarity join: each query's k nearest rows, its rows within a radius, or both."""

from collections.abc import Iterator

import numpy as np

from solid_pg.methods.join.ranking import Pairs, distances_of, pairs, within
from solid_pg.methods.join.search import Searcher, Sides

# A radius is searched for this many rows first, and then for several times as many where all were within it.
_FIRST_K, _GROWTH = 16, 8
_SAMPLED_QUERIES, _SAMPLED_ROWS = 128, 1_024  # of these pairs, a share of 1% is told to within 3% of itself


def join(searcher: Searcher, sides: Sides, k: int | None, radius: float) -> Iterator[Pairs]:
    """All of a query's pairs come together."""
    queries, _, starts, ends = searcher.by_group(sides)
    most = min(k or len(sides.rows), int((ends - starts).max(initial=0)))
    asked = most if radius == np.inf else min(most, _FIRST_K)
    while len(queries):
        unfinished = [queries[:0]]
        for batch, answers in searcher.nearest(Sides(np.sort(queries), sides.rows), asked, radius):
            full = within(distances_of(answers[:, -1]), radius) & (asked < most)
            unfinished.append(batch[full])
            yield pairs(batch[~full], answers[~full], radius)
        queries, asked = np.concatenate(unfinished), min(most, asked * _GROWTH)


def expected_pairs(searcher: Searcher, sides: Sides, k: int | None, radius: float) -> int:
    """How many `join` will give: a bound without a radius, and an estimate from random pairs with one."""
    queries, rows, starts, ends = searcher.by_group(sides)
    counts = np.minimum(ends - starts, k or len(rows))
    if radius == np.inf or not len(queries):
        return int(counts.sum())
    rng = np.random.default_rng(0)
    some = rng.integers(len(queries), size=_SAMPLED_QUERIES)
    candidates = rows[rng.integers(starts[some, None], ends[some, None], (_SAMPLED_QUERIES, _SAMPLED_ROWS))]
    near = within(distances_of(searcher.ranker.among(queries[some], candidates, _SAMPLED_ROWS)), radius)
    # One hit in a huge table says little, so it is not counted.
    shares = np.maximum(near.sum(axis=1) - 1, 0) / _SAMPLED_ROWS
    return int(np.minimum(shares * (ends - starts)[some], counts[some]).mean() * len(queries))
