"""Signs that near rows are distinct things, although a gap parts them from the rest.

Labels and whole numbers give distances in steps, and so gaps that mean nothing.
"""

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join.distances import MeasuredDistance
from solid_pg.methods.join.measures import Labels, Numbers
from solid_pg.methods.join.ranking import Pairs

_SAMPLED_PAIRS = 10_000  # tells a share of 1% to within a tenth
# Along more attributes than this, the count of pairs grows too steeply to pause by chance.
_SERIES_ATTRIBUTES = 3


def twins_by_chance(distance: MeasuredDistance, rows: Array, groups: Array) -> float:
    """How many others would equal a row if its labels and numbers were independent. Among many, near means nothing."""
    first, second = np.random.default_rng(0).choice(rows, (2, _SAMPLED_PAIRS, 1))
    agreeing = [
        float(np.mean(~(measure.between(first, second) > 0))) if isinstance(measure, Labels | Numbers) else 0.0
        for measure in distance.counted
    ]
    return float(len(rows) * np.mean(groups[first] == groups[second]) * np.prod(agreeing))


def chained(groups: Array, largest: int) -> bool:
    """Whether over a quarter of the linked rows are in groups above `largest`, where each is a step from the next."""
    sizes = np.bincount(groups)
    return bool(4 * sizes[sizes > largest].sum() > sizes[sizes > 1].sum())


def in_series(distance: MeasuredDistance, links: Pairs) -> bool:
    """Whether over a third of the pairs differ in the same few numbers or labels, and in nothing else.

    Errors strike any attribute. Rows that differ only in their year or their price are more likely a series.
    """
    taken = np.random.default_rng(0).permutation(len(links.rows))[:_SAMPLED_PAIRS]
    first, second = links.queries[taken, None], links.rows[taken, None]
    counted = distance.counted
    differing = np.hstack([(m.between(first, second) > 0) | (m.present[first] != m.present[second]) for m in counted])
    patterns, counts = np.unique(differing, axis=0, return_counts=True)
    others = [not isinstance(measure, Labels | Numbers) for measure in counted]
    few = (patterns.sum(axis=1) <= _SERIES_ATTRIBUTES) & ~patterns[:, others].any(axis=1)
    return bool(3 * counts[few].max(initial=0) > len(taken))
