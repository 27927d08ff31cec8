"""The paper's choice of extractors: of a few random combinations, the one whose attributes correlate most."""

from collections.abc import Mapping, Sequence

import numpy as np

from solid_pg.errors import SolidError
from solid_pg.features.extractors import EXTRACTORS, Vector
from solid_pg.methods.distance.cordis import distance_matrix, survey

SAMPLE_ROWS = 100  # A correlation from n rows has a standard error near 1/sqrt(n), here 0.1.

Combination = dict[str, str]
"""An extractor for each attribute."""

Sample = Sequence[Mapping[tuple[str, str], Vector]]
"""For each row, the vectors that it has, by attribute and extractor."""


def draw(fixed: Mapping[str, str | None], count: int, rng: np.random.Generator) -> list[Combination]:
    """Random combinations. An attribute that is not None in `fixed` keeps that extractor."""
    names = list(EXTRACTORS)
    return [{a: name or names[rng.integers(len(names))] for a, name in fixed.items()} for _ in range(count)]


def best(combinations: Sequence[Combination], sample: Sample) -> Combination:
    """The combination with the highest sum of CorDiS correlations between its attributes."""
    sums = [_correlation_sum(combination, sample) for combination in combinations]
    if not any(sums):
        raise SolidError(
            "choosing extractors needs two attributes that vary in at least three rows that have both",
            "Name an extractor, as in --features lbp.",
        )
    return combinations[int(np.argmax(sums))]


def _correlation_sum(combination: Combination, sample: Sample) -> float:
    columns = []
    for attribute, name in combination.items():
        gap = np.full(EXTRACTORS[name].width, np.nan)
        columns.append(np.array([row.get((attribute, name), gap) for row in sample], dtype=np.float64))
    present = np.column_stack([~np.isnan(values[:, 0]) for values in columns])
    correlations = survey((distance_matrix(values, "l2") for values in columns), present, form="means").correlations
    return float(np.triu(correlations, 1).sum())
