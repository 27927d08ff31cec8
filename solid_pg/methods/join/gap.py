"""The radius that parts duplicates from mere neighbours.

Among ordinary rows, the count of pairs within a radius grows as a power of that radius, and at least in proportion.
Duplicates add pairs far below the ordinary ones, so the count pauses between the two.
"""

from collections.abc import Iterator

import numpy as np

from solid_pg.methods.arrays import Array, Floats
from solid_pg.methods.recall import TIE

# The count's growth is measured from a radius divided by this to the radius times this.
_WINDOW = 1.06
# Distances this close count as one.
_STEP = 1.01
# Half of the slowest ordinary growth, which is that of rows along a line.
_PAUSED = 0.5
# Near pairs must be this many times what the ordinary ones account for.
_EXCESS = 10
# Low, because a few hundred radii are tried.
_CHANCE = 1e-5
# The growth of the ordinary pairs is measured between their first few and ten times as many.
_FIRST = 20


def radii_in_gaps(pairs: Floats, nearest: Array, farthest: Array) -> Iterator[float]:
    """In ascending order: beyond one gap there may be looser duplicates, and then another gap.

    `pairs` are the distances from rows to their few nearest, each pair once and sorted. `nearest` and `farthest`
    are each row's first and last of those.
    """
    nearest, farthest = np.sort(nearest), np.sort(farthest)
    radius = 0.0
    while further := _gap(pairs[pairs > radius], nearest[nearest > radius], farthest[farthest > radius]):
        yield (radius := further)


def is_wide(pairs: Floats, radius: float) -> bool:
    """Whether the pause at `radius` lasts while the distance doubles. Steps leave no wider gap than from one to two."""
    last = pairs[_count(pairs, radius) - 1]
    starts = last / _STEP ** np.arange(np.log(2) / np.log(_STEP))
    return bool((_count(pairs, 2 * _STEP * starts) < 2**_PAUSED * _count(pairs, starts)).any())


def _count(distances: Floats, radius: Array | float) -> Array:
    return np.asarray(np.searchsorted(distances, radius, "right"))


def _gap(pairs: Floats, nearest: Array, farthest: Array) -> float | None:
    if len(pairs) < 2:
        return None
    radii = np.exp(np.arange(np.log(pairs[0] * _WINDOW * _STEP), np.log(pairs[-1] / _WINDOW), np.log(_STEP)))
    below, above = _count(pairs, radii / _WINDOW), _count(pairs, radii * _WINDOW).clip(max=len(pairs) - 1)
    # The window is widened to the pairs just outside it, so that the wider of two empty stretches wins.
    low, high = pairs[below - 1], pairs[above]
    growth = (above - below + 0.5) / below / np.log(high / low)
    # Where many near rows have all their neighbours within the radius, it holds clusters and not duplicates.
    few_crowded = 4 * _count(farthest, radii * _WINDOW) < _count(nearest, radii)
    paused = np.flatnonzero((growth < _PAUSED) & few_crowded & (3 * below < 2 * len(pairs)))
    runs = np.split(paused, np.flatnonzero(np.diff(paused) > 1) + 1) if len(paused) else []
    for i in sorted((run[growth[run].argmin()] for run in runs), key=lambda i: growth[i]):
        radius = float(f"{np.sqrt(low[i] * high[i]):.3g}")
        if _stand_out(pairs, int(_count(pairs, radius)), int(below[i]), int(above[i])):
            return radius
    return None


def _stand_out(pairs: Floats, near: int, below: int, above: int) -> bool:
    """Whether the first `near` pairs are more than the rest, continued downwards, account for."""
    from scipy.special import bdtrc

    first = min(_FIRST, (len(pairs) - near) // 10 + 1)
    low = pairs[near + first - 1]
    low_count = int(_count(pairs, low * _STEP))
    if low_count == len(pairs):
        return False
    high = pairs[min(max(near + 10 * first, low_count + 1), len(pairs)) - 1]
    high_count, middle = int(_count(pairs, high * _STEP)), pairs[(near - 1) // 2]

    # The shift allows for labels, whose distances come in steps and thin out more slowly than a power.
    shift = low / 4
    power = np.log((high_count - near) / (low_count - near)) / np.log((high + shift) / (low + shift))
    if _count(pairs, middle * _STEP) < _EXCESS * (low_count - near) * ((middle + shift) / (low + shift)) ** power:
        return False
    # If all pairs followed one power, those within a radius would fall within a smaller one binomially.
    power = max(np.log(high_count / low_count) / np.log(high / low), 1)
    # Whole numbers give distances in steps, and all pairs on a step count together.
    above = int(np.searchsorted(pairs, pairs[above] * (1 + TIE), "right")) - 1
    inner, outer = np.array([(near + 1) // 2, below]), np.array([[above], [max(low_count - 1, above)]])
    return bool(bdtrc(inner - 1, outer, (pairs[inner - 1] / pairs[outer]) ** power).min() < _CHANCE)
