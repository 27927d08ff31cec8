"""Optimal matching: each row serves one query at most, as many queries as can be are served, and the total is least."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.auction import auction
from solid_pg.methods.join.ranking import Answers, Pairs, distances_of, places_in_runs, rows_of, within
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.space import Matrix

DENSE_PAIRS = 25_000_000
"""Up to this many, all pairs of a group are weighed: 200 MB of costs. Beyond it, each query's nearest rows are."""
MOST_SLOTS = 2_000_000
"""Of one group. Their candidates take about 2 GB."""
# With 32 candidates each, the total was 2 to 4% above the least where queries crowd. So they get more if there is room.
_CANDIDATES, _EDGES = (32, 128), 4_000_000
# In distances of a far candidate: the most that a slot pays for a row, and the least that a bid raises a price by.
_FORFEIT, _INCREMENT = 3, 0.004
_BLOCK_QUERIES = 256  # bounds a step's arrays
_INSTANT_PAIRS = 250_000  # solved too quickly to need a thread that watches for a cancel

Edges = tuple[Array, Array, Matrix]
"""Slots, rows and their distances. A query has a slot for each row that it wants."""


def groups(searcher: Searcher, sides: Sides) -> Iterator[Sides]:
    queries, rows, starts, ends = searcher.by_group(sides)
    for group in np.split(np.arange(len(queries)), np.flatnonzero(np.diff(starts)) + 1) if len(queries) else ():
        yield Sides(queries[group], rows[starts[group[0]] : ends[group[0]]])


def match(searcher: Searcher, sides: Sides, k: int, radius: float) -> Iterator[Pairs]:
    """Up to `k` rows for each query. No query gets a further row at the cost of another's only one."""
    for queries, rows in groups(searcher, sides):
        slots = np.tile(queries, min(k, len(rows)))
        turns = np.arange(len(slots)) // len(queries)
        solve = _dense if len(slots) * len(rows) <= DENSE_PAIRS else _sparse
        served, chosen, distances = solve(searcher, slots, turns, rows, radius)
        order = np.lexsort((chosen, distances, slots[served]))
        matched = slots[served][order]
        yield Pairs(matched, chosen[order], distances[order], places_in_runs(matched) + 1)


def _forfeits(turns: Array, dearest: float, rows: int) -> Array:
    """What leaving each slot empty costs: more than any rearrangement saves, and more for a query's earlier slots."""
    return np.asarray((turns.max() + 1.0 - turns) * dearest * (min(len(turns), rows) + 1))


def _dense(searcher: Searcher, slots: Array, turns: Array, rows: Array, radius: float) -> Edges:
    from scipy.optimize import linear_sum_assignment

    queries = slots[turns == 0]
    distances = np.empty((len(queries), len(rows)), np.float32)
    for start in range(0, len(queries), _BLOCK_QUERIES):
        blocks = searcher.ranker.blocks(queries[start : start + _BLOCK_QUERIES], rows, searcher.workers.tick)
        distances[start : start + _BLOCK_QUERIES] = np.hstack([distances_of(block) for block in blocks])
    allowed = within(distances, radius)
    costs = np.tile(distances, (turns.max() + 1, 1)).astype(np.float64)
    if not allowed.all() or len(queries) < len(slots) > len(rows):
        costs -= _forfeits(turns, float(distances.max(where=allowed, initial=0)) or 1, len(rows))[:, None]
        costs[np.tile(~allowed, (turns.max() + 1, 1))] = 0
    solve = partial(linear_sum_assignment, costs)
    served, chosen = searcher.workers.awaited(solve, "matching") if costs.size > _INSTANT_PAIRS else solve()
    kept = allowed[served % len(queries), chosen]
    return served[kept], rows[chosen[kept]], distances[served[kept] % len(queries), chosen[kept]]


def _sparse(searcher: Searcher, slots: Array, turns: Array, rows: Array, radius: float) -> Edges:
    """Slots bid for their nearest rows. Those that get none bid again, for the nearest rows that are still free."""
    waiting, won = np.arange(len(slots)), []
    while len(waiting) and len(rows):
        width = min(int(np.clip(_EDGES // len(waiting), *_CANDIDATES)), len(rows))
        answers = _candidates(searcher, slots[waiting], rows, width)
        allowed = within(distances_of(answers), radius) & (
            rows_of(answers) != searcher.ranker.own[slots[waiting], None]
        )
        waiting, answers, allowed = (values[allowed.any(axis=1)] for values in (waiting, answers, allowed))
        if not len(waiting):
            break
        costs = np.where(allowed, distances_of(answers), np.float32(np.inf))
        far = float(np.quantile(costs.max(axis=1, where=allowed, initial=0), 0.9)) or 1.0
        forfeits = _FORFEIT * far * (1 + (turns[waiting] < turns[waiting].max()) * (turns[waiting] == 0))
        columns = auction(rows_of(answers), costs, forfeits, _INCREMENT * far, searcher.workers.tick)
        chosen = answers[columns >= 0, columns[columns >= 0]]
        won.append((waiting[columns >= 0], chosen))
        waiting, rows = waiting[columns < 0], np.setdiff1d(rows, rows_of(chosen), assume_unique=True)
    served, chosen = map(np.concatenate, zip((waiting[:0], np.empty(0, np.int64)), *won, strict=True))
    return served, rows_of(chosen), distances_of(chosen)


def _candidates(searcher: Searcher, queries: Array, rows: Array, width: int) -> Answers:
    """`width` near rows for each query, its own included. Identical queries get staggered ranks, so all can win."""
    ranker = searcher.ranker
    identities = ranker.distance.identities[queries]
    _, first, kinds, copies = np.unique(identities, return_index=True, return_inverse=True, return_counts=True)
    leaders, shifts = queries[first], places_in_runs(kinds)
    depths = width * 2 ** np.ceil(np.log2(1 + (copies - 1) / width)).astype(int)
    anyone = replace(searcher, ranker=ranker._replace(own=np.full_like(ranker.own, -1)))
    found = np.empty((len(queries), width), np.int64)
    for depth in np.unique(depths).tolist():
        batches = anyone.nearest(Sides(np.sort(leaders[depths == depth]), rows), depth)
        asked, answers = map(np.concatenate, zip(*batches, strict=True))
        members, order = np.flatnonzero(depths[kinds] == depth), np.argsort(asked)
        places = order[np.searchsorted(asked[order], leaders[kinds[members]])]
        # A copy's rank is in the middle of its candidates, so that it can move either way.
        starts = np.maximum(shifts[members, None] - width // 2, 0)
        found[members] = answers[places[:, None], starts + np.arange(width)]
    return found
