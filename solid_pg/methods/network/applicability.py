"""Finds where an attribute does not apply: the groups of rows in which it never has a value.

A group is the rows with one label, or those below or above a threshold on a number. It counts only if gaps at random
could not have left it so empty, so a column that is merely sparse has none.
"""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.space import Matrix, Space, Tick

_FALSE_ALARMS = 1e-4  # the chance that a table with gaps at random gets any rule
_STRAY = 0.005  # a group may have this share of the values that chance would give it: real tables have slips
_MOST_RULES = 64  # for one attribute


@dataclass(frozen=True)
class Rule:
    """`attribute` does not apply where `condition` is from `low` to `high`. A label counts as its number."""

    attribute: int
    condition: int
    low: float
    high: float


def _keys(X: Matrix, space: Space, attribute: int) -> Array:
    block = X[:, space.blocks[attribute]]
    return block[:, 0] if block.shape[1] == 1 else np.where(np.isnan(block[:, 0]), np.nan, block.argmax(axis=1))


def inapplicable(rules: tuple[Rule, ...], filled: Matrix, gaps: Mask, space: Space) -> Mask:
    """Those `gaps` (rows, attributes) that do not apply, going by the rows' values and fills."""
    keys = {attribute: _keys(filled, space, attribute) for attribute in {rule.condition for rule in rules}}
    found = np.zeros_like(gaps)
    # The second pass ignores the fills that do not apply themselves.
    for _ in range(2):
        ignored, found = found, np.zeros_like(gaps)
        for rule in rules:
            key = keys[rule.condition]
            found[:, rule.attribute] |= (key >= rule.low) & (key <= rule.high) & ~ignored[:, rule.condition]
        found &= gaps
    return found


def find_rules(X: Matrix, space: Space, tick: Tick) -> tuple[Rule, ...]:
    present = ~np.logical_and.reduceat(np.isnan(X), space.starts, axis=1)
    conditions = {}
    for attribute in (*space.labels, *space.numbers):
        keys = _keys(X, space, attribute)
        if attribute in space.labels:  # The last coordinate stands for many labels.
            keys = np.where(keys == space.widths[attribute] - 1, np.nan, keys)
        values, groups = np.unique(keys, return_inverse=True)
        conditions[int(attribute)] = values[~np.isnan(values)], groups
    tests = len(space.widths) * sum(2 * len(values) for values, _ in conditions.values())
    rules: list[Rule] = []
    for attribute in np.flatnonzero(~present.all(axis=0) & present.any(axis=0)).tolist():
        tick("finding where attributes apply")
        rows = np.arange(len(X))
        for _ in range(_MOST_RULES):
            best = np.log(max(tests, 1) / _FALSE_ALARMS), 0, 0, 0
            has = present[rows, attribute]
            for condition, (values, groups) in conditions.items():
                if condition != attribute and len(values):
                    counts = np.bincount(2 * groups[rows] + has, minlength=2 * len(values))[: 2 * len(values)]
                    surprise, first, last = _emptiest(counts.reshape(-1, 2), condition in space.labels)
                    best = max(best, (surprise, condition, first, last + 1))
            _, condition, first, stop = best
            if not stop:
                break
            values, groups = conditions[condition]
            low, high = float(values[first]), float(values[stop - 1])
            if condition not in space.labels:
                low, high = (-np.inf, high) if first == 0 else (low, np.inf)
            rules.append(Rule(attribute, condition, low, high))
            rows = rows[(groups[rows] < first) | (groups[rows] >= stop)]
    return tuple(rules)


def _emptiest(counts: Array, labels: bool) -> tuple[float, int, int]:
    """The group least likely to be so empty by chance: minus the log of that chance, and its first and last value.

    `counts` is (values, 2): the rows that lack the attribute, and those that have it.
    """
    total, count = counts.sum(axis=0), len(counts)
    if not total.all():
        return 0.0, 0, 0
    if not labels:
        below = counts.cumsum(axis=0)
        counts = np.concatenate([below, total - below + counts])
    share, size = total[1] / total.sum(), counts.sum(axis=1)
    # A stray value costs as much as the rows that it takes to excuse it, so a threshold stops at the true edge.
    surprise = -np.log1p(-share) * (size - counts[:, 1] / (_STRAY * share))
    best = int(surprise.argmax())
    first, last = (best, best) if labels else (0, best) if best < count else (best - count, count - 1)
    return float(surprise[best]), first, last
