"""Draw the CorDiS correlations as a heat map."""

from collections.abc import Mapping

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from solid_pg.plotting.canvas import label

_MOST_NUMBERED = 14  # With more attributes, "-0.25" no longer fits in a cell.


def draw(figure: Figure, title: str, correlations: Mapping[tuple[str, str], float | None]) -> None:
    """One cell per pair of attributes. A pair without a correlation is grey."""
    names = list(dict.fromkeys(name for pair in correlations for name in pair))
    matrix = np.array([[correlations.get((a, b), correlations.get((b, a))) for b in names] for a in names], dtype=float)
    np.fill_diagonal(matrix, np.nan)

    side = float(np.clip(3 + 0.16 * len(names), 5.5, 24))
    figure.set_size_inches(side + 1.2, side)
    axes = figure.add_subplot()
    image = axes.imshow(matrix, cmap=colormaps["RdBu"].with_extremes(bad="0.85"), vmin=-1, vmax=1)
    labels, size = [label(name) for name in names], min(9, 50 * side / len(names))
    axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor", fontsize=size)
    axes.set_yticks(range(len(names)), labels, fontsize=size)
    axes.set_title(title, loc="left")
    figure.colorbar(image, ax=axes, label="CorDiS correlation", shrink=0.7)
    if len(names) <= _MOST_NUMBERED:
        for row, column in np.argwhere(np.isfinite(matrix)):
            value = matrix[row, column]
            color = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:z.2f}", ha="center", va="center", fontsize=7, color=color)
