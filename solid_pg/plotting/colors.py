"""Turn a column into colours, and into the key that explains them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from numpy.typing import NDArray

from solid_pg.plotting.canvas import label

Rgb = tuple[float, float, float]

_PALETTE = [to_rgb(colormaps["tab10"](index)) for index in range(10)]
_PALETTE += [to_rgb(colormaps["Dark2"](0)), to_rgb("navy")]
_NULL, _OTHER = to_rgb("black"), to_rgb("silver")


@dataclass(frozen=True)
class Coloring:
    rgb: NDArray[np.float64]  # (n, 3)
    key: list[tuple[str, Rgb]] = field(default_factory=list)
    scale: ScalarMappable | None = None


def plain(rows: int) -> Coloring:
    return Coloring(np.tile(_PALETTE[0], (rows, 1)))


def by_value(values: Sequence[str | None], numeric: bool) -> Coloring:
    """A scale for numbers with many values, else a colour for each of the commonest values. `values` are as text."""
    counts = Counter(value for value in values if value is not None)
    if numeric and len(counts) > len(_PALETTE):
        return _by_number(np.array(values, dtype=np.float64))
    commonest = [value for value, _ in counts.most_common(len(_PALETTE))]
    colors = dict(zip(sorted(commonest, key=float) if numeric else sorted(commonest), _PALETTE, strict=False))
    key = [(label(value), color) for value, color in colors.items()]
    if len(counts) > len(colors):
        key.append((f"{len(counts) - len(colors):,} other", _OTHER))
    if counts.total() < len(values):
        key.append(("NULL", _NULL))
    return Coloring(np.array([_NULL if value is None else colors.get(value, _OTHER) for value in values]), key)


def _by_number(numbers: NDArray[np.float64]) -> Coloring:
    known = np.isfinite(numbers)
    low, high = np.quantile(numbers[known], [0.01, 0.99])
    scale = ScalarMappable(Normalize(low, high), "viridis")
    rgb = np.where(known[:, None], np.asarray(scale.to_rgba(np.where(known, numbers, low)))[:, :3], _OTHER)
    return Coloring(rgb, [] if known.all() else [("NULL", _OTHER)], scale)
