"""Draw embedded rows: as dots while they can be told apart, and as a density beyond that."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from solid_pg.methods.arrays import Floats
from solid_pg.plotting.canvas import label
from solid_pg.plotting.colors import Coloring

MOST_DOTS = 20_000  # This many of the smallest dots have about the area of the axes.
MOST_GROUPS = 200  # More lines hide the dots, and cannot be followed.
_BINS = 220  # Cells of about 3 pixels, so that a lone row is still visible.


@dataclass(frozen=True)
class Map:
    title: str
    points: Floats  # (n, 1 to 3)
    missing: Floats  # (n,): the share of each row's attributes that it lacks
    coloring: Coloring
    color_column: str | None = None
    groups: NDArray[np.int64] | None = None  # (n,): 0 for no group; the rows of one are joined in the order given


def draw(figure: Figure, data: Map) -> None:
    rng = np.random.default_rng(0)
    rows, dims = data.points.shape
    points, notes = data.points, [f"{rows:,} rows"]
    if dims == 1:
        # The spare direction spreads the rows out, and shows how incomplete each is.
        points = np.column_stack([points, data.missing + rng.uniform(-0.02, 0.02, rows)])

    dense = rows > MOST_DOTS and dims < 3
    if dense and dims == 2:
        figure.set_size_inches(12, 5.2)
        axes, beside = figure.subplots(1, 2, sharex=True, sharey=True)
        _density(axes, points, data.coloring.rgb)
        _incompleteness(figure, beside, points, data.missing)
        _label_axes(beside, dims)
    elif dense:
        axes = figure.add_subplot()
        _density(axes, points, data.coloring.rgb)
    else:
        axes = figure.add_subplot(projection="3d" if dims == 3 else None)
        shown = rng.permutation(rows)[:MOST_DOTS]  # Shuffled, so that no class is painted over the rest.
        _dots(axes, points[shown], data.coloring.rgb[shown], data.missing[shown])
        if len(shown) < rows:
            notes.append(f"{len(shown):,} drawn")
        if data.missing.any():
            _incompleteness_key(figure)
    if data.groups is not None and (note := _lines(axes, points, data.groups, rng)):
        notes.append(note)
    _label_axes(axes, dims)
    axes.set_title(f"{data.title} ({', '.join(notes)})", loc="left")
    _color_key(figure, axes, data)


def _dots(axes: Any, points: Floats, rgb: Floats, missing: Floats) -> None:
    """A complete row is a solid dot, and an emptier one is more nearly a ring."""
    area = float(np.clip(30_000 / len(points), 5, 42))
    options = {"depthshade": False} if points.shape[1] == 3 else {}
    axes.scatter(
        *points.T,
        s=area,
        facecolors=_faded(rgb, missing),
        edgecolors=rgb,
        linewidths=np.sqrt(area) / 7,
        rasterized=len(points) > 5000,
        zorder=2,
        **options,
    )


def _faded(rgb: Floats, missing: Floats) -> Floats:
    """White from three quarters missing, with the first gap the most visible."""
    return np.asarray(rgb + (1 - rgb) * np.sqrt(np.minimum(missing / 0.75, 1))[:, None])


def _binned(points: Floats, values: Floats) -> tuple[Floats, Floats, tuple[float, float, float, float]]:
    """Rows per cell, the mean of each column of `values` per cell, and the extent, which leaves out far outliers."""
    low, high = np.quantile(points, [0.0005, 0.9995], axis=0)
    margin = np.where(high > low, 0.08 * (high - low), 0.5)
    (left, bottom), (right, top) = low - margin, high + margin
    counts, *sums = (
        np.histogram2d(points[:, 1], points[:, 0], _BINS, [(bottom, top), (left, right)], weights=weights)[0]
        for weights in (None, *values.T)
    )
    return counts, np.dstack(sums) / np.maximum(counts, 1)[..., None], (left, right, bottom, top)


def _density(axes: Axes, points: Floats, rgb: Floats) -> None:
    counts, colors, extent = _binned(points, rgb)
    opacity = np.where(counts > 0, 0.15 + 0.85 * np.log1p(counts) / np.log1p(counts.max()), 0)
    axes.imshow(np.dstack([colors, opacity]).clip(0, 1), extent=extent, origin="lower", aspect="auto")
    axes.autoscale(False)


def _incompleteness(figure: Figure, axes: Axes, points: Floats, missing: Floats) -> None:
    counts, means, extent = _binned(points, missing[:, None])
    shares = np.where(counts > 0, means[..., 0], np.nan)
    image = axes.imshow(shares, cmap="plasma", vmin=0, vmax=1, extent=extent, origin="lower", aspect="auto")
    axes.set_title("attributes missing, on average", loc="left")
    figure.colorbar(image, ax=axes, format=PercentFormatter(1), shrink=0.7)


def _lines(axes: Any, points: Floats, groups: NDArray[np.int64], rng: np.random.Generator) -> str:
    """Join each group's rows and box its last. Returns a note for the title."""
    names, sizes = np.unique(groups[groups > 0], return_counts=True)
    joinable = names[sizes > 1]
    for name in rng.permutation(joinable)[:MOST_GROUPS]:
        path = points[groups == name]
        style = {"marker": "s", "markevery": [-1], "markersize": 9, "markerfacecolor": "none", "markeredgewidth": 0.6}
        axes.plot(*path.T, color="0.3", linewidth=0.6, zorder=1, **style)
    if not len(joinable):
        return "no group of two or more"
    share = f"{MOST_GROUPS} of " if len(joinable) > MOST_GROUPS else ""
    return f"{share}{len(joinable):,} groups, last row boxed"


def _label_axes(axes: Any, dims: int) -> None:
    axes.set(**{f"{letter}label": f"axis {number}" for number, letter in enumerate("xyz"[:dims], 1)})
    if dims == 1:
        axes.set_ylabel("attributes missing")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if dims == 3:
        axes.set_box_aspect(None, zoom=0.88)
    else:
        axes.spines[["top", "right"]].set_visible(False)


def _marker(face: Any, edge: Any) -> Line2D:
    return Line2D([], [], linestyle="", marker="o", markerfacecolor=face, markeredgecolor=edge)


def _incompleteness_key(figure: Figure) -> None:
    shares = np.array([0, 0.25, 0.75])
    markers = [_marker(face, "0.2") for face in _faded(np.full((3, 3), 0.2), shares)]
    figure.legend(markers, ["none", "25%", "75%"], title="missing", loc="outside right lower", alignment="left")


def _color_key(figure: Figure, axes: Axes, data: Map) -> None:
    title = label(data.color_column or "")
    if data.coloring.scale is not None:
        figure.colorbar(data.coloring.scale, ax=axes, label=title, shrink=0.7)
    if data.coloring.key:
        markers = [_marker(color, color) for _, color in data.coloring.key]
        names = [name for name, _ in data.coloring.key]
        figure.legend(markers, names, title=title, loc="outside right upper", alignment="left")
