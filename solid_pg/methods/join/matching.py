"""Optimal matching: each row serves one query at most, as many queries as can be are served, and the total is least."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.ranking import Pairs, distances_of, places_in_runs, rows_of, within
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.join.workers import Workers
from solid_pg.methods.space import Matrix

DENSE_PAIRS = 25_000_000
"""Up to this many, all pairs of a group are weighed: 200 MB of costs. Beyond it, each query's nearest rows are."""
MOST_SLOTS = 1_000_000
"""Of one group. Their candidates take about 2 GB in the solver."""
# With 32 candidates each, the total was 2 to 4% above the optimum where queries crowd. So they get more if there is room.
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 24, 128
_EDGES = 2_000_000
_BLOCK_QUERIES = 256
# The sparse solver can cycle on costs that differ by a rounding error, so they are whole numbers up to this.
_LEVELS = 2**16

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
    served, chosen = searcher.workers.awaited(partial(linear_sum_assignment, costs), "matching")
    kept = allowed[served % len(queries), chosen]
    return served[kept], rows[chosen[kept]], distances[served[kept] % len(queries), chosen[kept]]


def _sparse(searcher: Searcher, slots: Array, turns: Array, rows: Array, radius: float) -> Edges:
    """Slots that lose all their candidates get new ones among the rows still free, and all is then solved together."""
    waiting, free = np.arange(len(slots)), rows
    found: list[Edges] = []
    while len(waiting) and len(free):
        searcher.workers.tick(f"matching; {len(waiting)} to go")
        width = int(np.clip(_EDGES // len(waiting), _FEWEST_CANDIDATES, _MOST_CANDIDATES * (1 + len(found))))
        edges = _candidates(searcher, slots, waiting, free, width, radius)
        served, chosen, distances = _solved(edges, turns, searcher.workers)
        # Late rounds keep only their winners, so that the edges stay linear in the slots.
        roomy = not found or sum(len(part[0]) for part in (*found, edges)) <= 4 * _EDGES
        found.append(edges if roomy else (served, chosen, distances))
        waiting, free = np.setdiff1d(edges[0], served), np.setdiff1d(free, chosen)
    return (served, chosen, distances) if len(found) == 1 else _solved(_joined(found), turns, searcher.workers)


def _joined(parts: list[Edges]) -> Edges:
    empty = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0, np.float32)
    slots, rows, distances = (np.concatenate(arrays) for arrays in zip(empty, *parts, strict=True))
    return slots, rows, distances


def _candidates(searcher: Searcher, slots: Array, waiting: Array, rows: Array, width: int, radius: float) -> Edges:
    """`width` near rows for each waiting slot. Identical queries get staggered ranks, so that there is one for each."""
    ranker = searcher.ranker
    identities = ranker.distance.identities[slots[waiting]]
    _, first, kinds, copies = np.unique(identities, return_index=True, return_inverse=True, return_counts=True)
    leaders, shifts = slots[waiting[first]], places_in_runs(kinds)
    depths = width * 2 ** np.ceil(np.log2(1 + (copies - 1) / width)).astype(int)
    # A leader stands for all its copies, so its own row is left out only afterwards.
    anyone = replace(searcher, ranker=ranker._replace(own=np.full_like(ranker.own, -1)))
    parts = []
    for depth in np.unique(depths).tolist():
        batches = list(anyone.nearest(Sides(np.sort(leaders[depths == depth]), rows), depth, radius))
        asked, answers = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
        members, order = np.flatnonzero(depths[kinds] == depth), np.argsort(asked)
        places = order[np.searchsorted(asked[order], leaders[kinds[members]])]
        taken = answers[places[:, None], shifts[members, None] + np.arange(width)]
        kept = within(distances_of(taken), radius) & (rows_of(taken) != ranker.own[slots[waiting[members]], None])
        parts.append((waiting[members][np.nonzero(kept)[0]], rows_of(taken[kept]), distances_of(taken[kept])))
    return _joined(parts)


def _solved(edges: Edges, turns: Array, workers: Workers) -> Edges:
    """Each slot also has a column of its own, which stands for staying empty."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    if not len(edges[0]):
        return edges
    (slots, left), (rows, right) = (np.unique(ends, return_inverse=True) for ends in edges[:2])
    _, once = np.unique(left * len(rows) + right, return_index=True)
    left, right, distances = left[once], right[once], edges[2][once]
    # The unit follows the usual distance, so that an outlier does not flatten all others.
    unit = float(np.quantile(distances, 0.99)) or float(distances.max()) or 1
    costs = 1 + np.round(np.minimum(distances / unit, 100) * _LEVELS)
    own = np.arange(len(slots))
    values = np.r_[costs, _forfeits(turns[slots], float(costs.max()), len(rows))]
    places = np.r_[left, own].astype(np.int32), np.r_[right, len(rows) + own].astype(np.int32)
    served, chosen = workers.awaited(partial(min_weight_full_bipartite_matching, csr_array((values, places))), "matching")
    served, chosen = served[chosen < len(rows)].astype(np.intp), chosen[chosen < len(rows)]
    return (
        slots[served],
        rows[chosen],
        distances[np.searchsorted(left * len(rows) + right, served * len(rows) + chosen)],
    )
