"""CorDiS: the correlation of distance spaces (Rodrigues, Cazzolato, Traina and Traina, Algorithm 1)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.arrays import Floats, Mask
from solid_pg.methods.axes import middle
from solid_pg.methods.outlying import FAR, usual_distance

LEAST_TYPICAL = 1e-5
"""Distances are divided by the typical one in single precision, where a smaller could overflow."""

_PAIR_CELLS = 2_000_000  # pairs * attributes: 16 MB, of which correlating holds a few copies
_MOST_PAIRS = 100_000  # bounds the time; the sample's rows limit the precision long before
_EXTRA_PAIRS = 2_000  # for a rare attribute, which random pairs would seldom share
_PARALLEL = 1e-13  # a cosine distance that rounding the elements to single precision can cause, and so no scale
_FEWEST_OBSERVATIONS = 3  # two points always correlate perfectly


def distance_matrix(values: Floats, metric: str) -> Floats:
    """All distances between the rows of `values` (rows, width): (rows, rows), NaN where nothing is shared.

    Rows with NaN elements are compared on the elements that they share, scaled up to the full width.
    """
    present = ~np.isnan(values)
    width = values.shape[1]
    if width == 1 and metric != "cosine":
        difference = np.abs(values - values.T)
        return np.asarray(np.sign(difference) if metric == "category" else difference)
    mask = present.astype(np.float64)
    shared = mask @ mask.T
    shared[shared == 0] = np.nan
    if metric == "l1":
        return np.asarray(_manhattan(values, present) * width / shared)
    if metric == "l2":
        # The Gram form cancels badly far from the origin.
        values = values - middle(values[present.any(axis=1)][:101])
    filled = np.where(present, values, 0.0)
    products = filled @ filled.T
    squares = (filled * filled) @ mask.T
    if metric == "cosine":
        norms = np.sqrt(squares)
        norms[norms == 0] = np.nan
        distances = 1 - products / norms / norms.T
        return np.asarray(np.where(distances < _PARALLEL, 0, distances.clip(max=2)))
    return np.asarray(np.sqrt(np.maximum(squares + squares.T - 2 * products, 0) * width / shared))


def _manhattan(values: Floats, present: Mask) -> Floats:
    from scipy.spatial.distance import pdist, squareform

    filled = np.where(present, values, 0.0)
    # A gap filled with 0 adds the other row's magnitude, which is taken off again.
    surplus = np.abs(filled) @ ~present.T
    return np.maximum(squareform(pdist(filled, "cityblock")) - surplus - surplus.T, 0)  # type: ignore[no-any-return]


def jaccard_matrix(sets: Sequence[NDArray[np.int64]]) -> Floats:
    """All Jaccard distances between sets of distinct numbers: (rows, rows), NaN where a set is empty."""
    from scipy.sparse import csr_array

    sizes = np.array([len(members) for members in sets])
    members, places = np.unique(np.concatenate(sets), return_inverse=True)
    incidence = csr_array((np.ones(len(places)), places, np.r_[0, sizes.cumsum()]), (len(sets), len(members)))
    shared = (incidence @ incidence.T).toarray()
    known = np.where(sizes > 0, sizes, np.nan)
    return np.asarray(1 - shared / (known[:, None] + known - shared))


def mean_distance(values: Floats, metric: str) -> float:
    """The scale alone, from a few hundred of the rows, or more of a scalar's. NaN if there are no two."""
    if len(values) < 2:
        return np.nan
    some = values[: 1_000 if values.shape[1] == 1 else 400]
    matrix = distance_matrix(some, metric)
    np.fill_diagonal(matrix, np.nan)
    mean = float(_mean(matrix))
    if mean == 0:  # Any other value is rare.
        matrix = distance_matrix(np.unique(values, axis=0)[: len(some)], metric)
    return _scale(mean, matrix)


def _scale(mean: float, matrix: Floats) -> float:
    """The mean distance, but at least half the mean of those above 0, so that a rare flag counts for 2 at most."""
    # The Gram form leaves rounding noise between equal vectors.
    differ = matrix > 1e-7 * mean
    return float(np.fmax(mean, matrix.sum(where=differ) / differ.sum() / 2)) if differ.any() else mean


@dataclass(frozen=True)
class Survey:
    """What a sample says of each attribute. Scale and diameter are NaN where no two rows have the attribute."""

    scales: Floats
    means: Floats
    """The mean distance, as a share of the scale."""
    typical: Floats
    """The mean distance without outliers, as a share of the scale."""
    diameters: Floats
    correlations: Floats


def survey(
    matrices: Iterable[Floats],
    present: Mask,
    *,
    fair_rows: int | None = None,
    form: str = "pairs",
    correlation: str = "pearson",
    seed: int = 0,
) -> Survey:
    """Measure scales and CorDiS from one distance matrix per attribute, holding one at a time.

    `present` is (rows, attributes). Rows past `fair_rows` were drawn for having a rare attribute, so they count
    towards the scale of rare attributes only.
    """
    rows = len(present)
    fair = rows if fair_rows is None else fair_rows
    first, second = _pairs(present, np.random.default_rng(seed))
    scales, shares, typical, diameters, observations = [], [], [], [], []
    for matrix, has in zip(matrices, present.T, strict=True):
        np.fill_diagonal(matrix, 0)
        means = np.where(has, _mean(matrix, axis=1), np.nan) if form == "means" else None
        np.fill_diagonal(matrix, np.nan)
        distances = matrix[first, second]
        far = distances > FAR * usual_distance(distances, rows=2)
        usual = np.where(far, np.nan, distances)
        observations.append(usual if means is None else means)
        mean = float(_mean(matrix[:fair, :fair] if has[:fair].sum() >= has[fair:].sum() else matrix))
        scales.append(_scale(mean, matrix))
        shares.append(max(mean / scales[-1], 1 / rows) if scales[-1] > 0 else 1.0)
        typical.append(max(shares[-1] * (_mean(usual) / _mean(distances) if far.any() else 1), LEAST_TYPICAL))
        diameters.append(np.fmax.reduce(matrix, axis=None))
    correlations = correlate(np.column_stack(observations), correlation)
    return Survey(np.array(scales), np.array(shares), np.array(typical), np.array(diameters), correlations)


def _mean(matrix: Floats, axis: int | None = None) -> Floats:
    known = ~np.isnan(matrix)
    with np.errstate(invalid="ignore"):
        return np.asarray(matrix.sum(axis=axis, where=known) / known.sum(axis=axis))


def _pairs(present: Mask, rng: np.random.Generator) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every pair of a small sample; otherwise random pairs, and more for attributes that few of those share."""
    rows, attributes = present.shape
    budget = min(_MOST_PAIRS, _PAIR_CELLS // attributes)
    if rows * (rows - 1) // 2 <= budget:
        first, second = np.triu_indices(rows, 1)
        return first, second
    drawn = [rng.integers(rows, size=(2, budget))]
    rare = [has for has in present.T if has.any() and has.mean() ** 2 * budget < _EXTRA_PAIRS]
    drawn += [rng.choice(np.flatnonzero(has), size=(2, min(_EXTRA_PAIRS, budget // len(rare)))) for has in rare]
    first, second = np.concatenate(drawn, axis=1)
    return first, second


def correlate(observations: Floats, correlation: str = "pearson") -> Floats:
    """Correlations of the columns, each pair over the rows that have both; 0 where that is undefined.

    Spearman ranks each column once, over all its values.
    """
    if correlation == "spearman":
        observations = np.column_stack([_ranks(column) for column in observations.T])
    known = ~np.isnan(observations)
    mask = known.astype(np.float64)
    values = np.where(known, observations - _mean(observations, axis=0), 0.0)
    values /= np.maximum(np.abs(values).max(axis=0), 1e-300)
    counts = mask.T @ mask
    sums = values.T @ mask
    squares = (values * values).T @ mask
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = squares - sums * sums / counts
        spread[spread <= 1e-12 * squares] = np.nan
        result = (values.T @ values - sums * sums.T / counts) / np.sqrt(spread * spread.T)
    result = np.where((counts >= _FEWEST_OBSERVATIONS) & np.isfinite(result), np.clip(result, -1, 1), 0.0)
    np.fill_diagonal(result, 1.0)
    return result


def _ranks(column: Floats) -> Floats:
    """Mean ranks. Importing scipy.stats for this would take longer than the fit."""
    ordered = np.sort(column)
    ranks = (np.searchsorted(ordered, column, "left") + np.searchsorted(ordered, column, "right")) / 2
    return np.where(np.isnan(column), np.nan, ranks)
