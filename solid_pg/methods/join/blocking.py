"""Candidates for duplicates by the sorted neighbourhood method: rows that agree on a few attributes sort together.

It finds the pairs that codes blur: those that are equal in most attributes, and far apart or missing in the others.
"""

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.distances import MeasuredDistance
from solid_pg.methods.join.measures import TOKEN_BITS, Labels, Sets
from solid_pg.methods.space import Tick

# A pair that agrees on 40% of its tokens shares the two leading ones in a sixth of the passes. It is then missed by
# all of them about once in 4,000 times.
_PASSES = 48
_KEYS = 64 // TOKEN_BITS


def suffices(distance: MeasuredDistance) -> bool:
    """Whether most of the weight is on sets and labels. Duplicates then share many tokens, unlike measurements."""
    discrete = [isinstance(measure, Sets | Labels) for measure in distance.measures]
    return bool(distance.weights[discrete].sum() > 2 / 3)


def suggestions(distance: MeasuredDistance, count: int, tick: Tick, rows: Array) -> Array:
    """(rows, count): of the rows that came next to each in some order, those that share the most tokens with it."""
    rng = np.random.default_rng(0)
    counted = np.flatnonzero(distance.weights)
    # Each attribute has as many tokens as its share of the weight, and an order picks among all.
    owners = counted.repeat(np.ceil(distance.weights[counted] * _PASSES).astype(int))
    present = {a: distance.measures[a].present[rows] for a in counted.tolist()}
    tokens = np.empty((len(rows), len(owners)), np.uint16)
    for column, a in enumerate(owners.tolist()):
        tick("sorting the rows")
        unlike = rng.integers(2**TOKEN_BITS, size=len(rows), dtype=np.uint16)
        tokens[:, column] = np.where(present[a], distance.measures[a].tokens(rows, rng), unlike)

    # An entry is the count of shared tokens, then the other row's place.
    kept = np.full((len(rows), count), -1, np.int64)
    for leading in rng.permutation(len(owners))[:_PASSES]:
        tick("sorting the rows")
        others = rng.permutation(len(owners))
        others = others[np.argsort(owners[others] == owners[leading], kind="stable")]
        keys = np.ascontiguousarray(tokens[:, np.resize(np.r_[leading, others], _KEYS)], ">u2").view(">u8")[:, 0]
        order = np.argsort(keys.astype(np.uint64), kind="stable")
        ordered = tokens.take(order, axis=0)
        shared = (ordered[1:] == ordered[:-1]).sum(axis=1) << 32
        for places, entries in ((order[1:], shared | order[:-1]), (order[:-1], shared | order[1:])):
            held = kept.take(places, axis=0)
            better = np.flatnonzero(entries > held[:, 0])
            better = better[(held[better] != entries[better, None]).all(axis=1)]
            held[better, 0] = entries[better]
            kept[places[better]] = np.sort(held[better], axis=1)
    return np.where(kept < 0, -1, rows[kept.astype(np.int32)])
