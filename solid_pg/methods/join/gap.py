"""The radius that parts duplicates from mere neighbours.

Among ordinary rows, the count of pairs within a radius grows at least in proportion to that radius. Duplicates add
pairs far below the ordinary ones, so the count pauses between the two.
"""

import numpy as np

from solid_pg.methods.arrays import Floats

# The count's growth is measured from a radius divided by this to the radius times this.
_WINDOW = 1.06
_STEP = 1.01
# Half of the slowest ordinary growth, which is that of rows along a line.
_PAUSED = 0.5
# Near pairs must be this many times what the ordinary ones account for, and this unlikely by chance.
_EXCESS, _CHANCE = 10, 1e-4
# The growth of the ordinary pairs is measured between their first few and ten times as many.
_FIRST = 20


def radius_in_gap(pairs: Floats, nearest: Floats, farthest: Floats) -> float | None:
    """None if there is no gap.

    `pairs` are the distances from rows to their few nearest, each pair once. `nearest` and `farthest` are each
    row's first and last of those.
    """
    pairs = np.sort(pairs[pairs > 0])
    if len(pairs) < 2:
        return None
    radii = np.exp(np.arange(np.log(pairs[0]), np.log(pairs[-1]), np.log(_STEP)))
    below, above = (np.searchsorted(pairs, radii * factor, "right") for factor in (1 / _WINDOW, _WINDOW))
    growth = (above - below) / np.maximum(below, 1) / (2 * np.log(_WINDOW))
    # Where most near rows have all their neighbours within the radius, it holds clusters and not duplicates.
    linked, crowded = (np.searchsorted(np.sort(distances), radii, "right") for distances in (nearest, farthest))
    paused = np.flatnonzero((growth < _PAUSED) & (below > 0) & (2 * crowded < linked))
    for run in reversed(np.split(paused, np.flatnonzero(np.diff(paused) > 1) + 1) if len(paused) else ()):
        emptiest = run[growth[run] == growth[run].min()]
        emptiest = emptiest[below[emptiest] == below[emptiest[-1]]]
        radius = float(f"{radii[emptiest[len(emptiest) // 2]]:.3g}")
        if _stand_out(*np.split(pairs, [np.searchsorted(pairs, radius, "right")])):
            return radius
    return None


def _stand_out(near: Floats, rest: Floats) -> bool:
    """Whether the near pairs are more than the lower tail of the rest, continued downwards, accounts for."""
    from scipy.special import pdtrc

    if len(rest) < 2:
        return False
    first = min(_FIRST, len(rest) // 10 + 1)
    low = rest[first - 1]
    low_count = np.searchsorted(rest, low * _STEP, "right")
    if low_count == len(rest):
        return False
    high = rest[min(max(10 * first, low_count + 1), len(rest)) - 1]
    high_count = np.searchsorted(rest, high * _STEP, "right")
    # A power law. The shift allows for labels, whose distances come in steps and thin out more slowly.
    shift, middle = low / 4, near[(len(near) - 1) // 2]
    exponent = np.log(high_count / low_count) / np.log((high + shift) / (low + shift))
    expected = low_count * ((middle + shift) / (low + shift)) ** exponent
    seen = np.searchsorted(near, middle * _STEP, "right")
    return bool(seen >= _EXCESS * expected and pdtrc(seen - 1, expected) < _CHANCE)
