"""Finds where an attribute does not apply: the groups of rows in which it never has a value.

A group is the rows with one label, or those below or above a threshold on a number. It counts only if gaps at random
could not have left it so empty, so a column that is merely sparse has none.
"""

from dataclasses import dataclass
from typing import NamedTuple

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


class _Condition(NamedTuple):
    attribute: int
    is_label: bool
    values: Array  # the distinct ones, sorted
    places: Array  # (rows,): each row's place among them; their count where it has none


def _condition(X: Matrix, space: Space, attribute: int) -> _Condition:
    keys, is_label = _keys(X, space, attribute), attribute in space.labels
    if is_label:  # The last coordinate stands for many labels.
        keys = np.where(keys == space.widths[attribute] - 1, np.nan, keys)
    values, places = np.unique(keys, return_inverse=True)
    return _Condition(attribute, is_label, values[~np.isnan(values)], places)


def find_rules(X: Matrix, space: Space, tick: Tick) -> tuple[Rule, ...]:
    present = ~np.logical_and.reduceat(np.isnan(X), space.starts, axis=1)
    conditions = [_condition(X, space, int(attribute)) for attribute in (*space.labels, *space.numbers)]
    tests = len(space.widths) * sum(2 * len(condition.values) for condition in conditions)
    enough = np.log(max(tests, 1) / _FALSE_ALARMS)
    rules: list[Rule] = []
    for attribute in np.flatnonzero(~present.all(axis=0) & present.any(axis=0)).tolist():
        others = [condition for condition in conditions if condition.attribute != attribute]
        rows = np.arange(len(X))
        for _ in range(_MOST_RULES if others else 0):
            tick("finding where attributes apply")
            having = rows[present[rows, attribute]]
            surprise, first, last, index = max((*_emptiest(c, rows, having), i) for i, c in enumerate(others))
            if surprise < enough:
                break
            condition, is_label, values, places = others[index]
            low, high = float(values[first]), float(values[last])
            if not is_label:
                low, high = (-np.inf, high) if first == 0 else (low, np.inf)
            rules.append(Rule(attribute, condition, low, high))
            rows = rows[(places[rows] < first) | (places[rows] > last)]
    return tuple(rules)


def _emptiest(condition: _Condition, rows: Array, having: Array) -> tuple[float, int, int]:
    """The group of `rows` least likely to have so few of the rows `having` a value.

    Gives minus the log of that chance, and the places of the group's first and last value.
    """
    count = len(condition.values)
    sizes, values = (np.bincount(condition.places.take(r), minlength=count)[:count] for r in (rows, having))
    share = values.sum() / max(sizes.sum(), 1)
    if not 0 < share < 1:
        return 0.0, 0, 0
    # A stray value costs as much as the rows that it takes to excuse it, so a threshold stops at the true edge.
    surprises = -np.log1p(-share) * (sizes - values * (1 / (_STRAY * share)))
    if condition.is_label:
        best = int(surprises.argmax())
        return float(surprises[best]), best, best
    below = surprises.cumsum()
    last, before = int(below.argmax()), int(below.argmin())
    return max((float(below[last]), 0, last), (float(below[-1] - below[before]), before + 1, count - 1))
