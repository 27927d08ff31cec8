"""Fitting a similarity model: scales, CorDiS correlations and compatibility factors."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.sampling import Sample, Sampler
from solid_pg.engine.attributes.selection import Selection
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.errors import SolidError
from solid_pg.methods.arrays import Floats
from solid_pg.methods.distance import cordis as cordis_method
from solid_pg.methods.distance.factors import Estimator, default_factors, paper_factors

METHODS = ("default", "paper")
# Keeps a fit under 300 MB however wide the rows are.
_MOST_CELLS = 3_000_000
# A custom metric is called for each pair of this many rows: about 30,000 times.
_CUSTOM_ROWS = 250


@dataclass(frozen=True)
class Model:
    attributes: Sequence[Attribute]
    settings: ModelSettings

    @cached_property
    def correlations(self) -> Floats:
        return np.array(self.settings.correlations, float)

    @property
    def paper(self) -> bool:
        return self.settings.method == "paper"

    @cached_property
    def factors(self) -> Floats:
        return paper_factors(self.correlations, self.settings.threshold) if self.paper else self.estimator.factors

    @cached_property
    def estimator(self) -> Estimator:
        return estimator(self.attributes, self.correlations, self.settings.threshold)


def estimator(attributes: Sequence[Attribute], correlations: Floats, threshold: float) -> Estimator:
    # An attribute on which nearly all rows agree says little of the others.
    factors = default_factors(correlations, threshold) * [[attribute.mean] for attribute in attributes]
    return Estimator(factors, np.array([attribute.typical for attribute in attributes]))


def _by_column(name: str, given: object) -> Mapping[str, object]:
    if given is not None and not isinstance(given, Mapping):
        raise SolidError(f"{name} must be a JSON object", 'Key it by column name, as in {"photo": ...}.')
    return given or {}


def fit(
    db: Database,
    relation: Relation,
    *,
    columns: Sequence[str] | None = None,
    metrics: object = None,
    weights: object = None,
    method: str | None = None,
    cordis: str | None = None,
    correlation: str | None = None,
    threshold: float | str | None = None,
    sample_rows: int | None = None,
    seed: int | None = None,
    missing: object = None,
    search_path: str | None = None,
) -> Model:
    """Fit on a sample, with the caller's rights. Stores nothing. `search_path` replaces the caller's."""
    method = limits.choice("method", method, "default", METHODS)
    paper = method == "paper"
    cordis = limits.choice("cordis", cordis, "means" if paper else "pairs", ("pairs", "means"))
    correlation = limits.choice("correlation", correlation, "pearson", ("pearson", "spearman"))
    threshold = (0.5 if paper else 0.0) if threshold is None else float(threshold)
    sample_rows = limits.whole("sample_rows", sample_rows, 1_000, 2, limits.FIT_ROWS)
    seed = limits.whole("seed", seed, 0, 0, limits.SEED)
    if not 0 <= threshold <= 1:
        raise SolidError(
            f"threshold is {json.dumps(threshold)}, but must be from 0 to 1", "It is the least correlation to use."
        )
    given = _by_column("metrics", metrics), _by_column("weights", weights), _by_column("missing", missing)
    with _calling_from(db, search_path):
        selection = Selection(db, relation, columns, *given)
        sampler = Sampler(db, relation, seed)
        selection.measure_widths(sampler)
        affordable = _MOST_CELLS // sum(attribute.width for attribute in selection.attributes)
        sample = sampler.sample(selection.attributes, min(sample_rows, affordable), labels=False)
        kept = selection.screen(sample)
        attributes, correlations = _surveyed(db, sample, kept, paper, cordis, correlation, seed)
        custom = any(position in sample.packing.customs for position in kept)
        search_path = db.caller_path if custom else None
    db.notice(selection.report())
    settings = ModelSettings(
        method=method,
        cordis=cordis,
        correlation=correlation,
        threshold=threshold,
        sample_rows=sample_rows,
        seed=seed,
        rows_used=len(sample.records),
        table_rows=sample.table_rows,
        correlations=correlations.tolist(),
        factors=[],
        search_path=search_path,
    )
    return Model(attributes, settings)


@contextmanager
def _calling_from(db: Database, search_path: str | None) -> Iterator[None]:
    former = db.caller_path
    db.caller_path = former if search_path is None else search_path
    try:
        yield
    finally:
        db.caller_path = former


def _surveyed(
    db: Database, sample: Sample, kept: Sequence[int], paper: bool, cordis: str, correlation: str, seed: int
) -> tuple[list[Attribute], Floats]:
    """The attributes with their scales, and their correlations. Without rows, they are 1 and 0."""
    if not len(sample.records):
        return [sample.measured(position, 1.0) for position in kept], np.eye(len(kept))
    survey = cordis_method.survey(
        matrices(db, sample, kept),
        np.column_stack([sample.present(position) for position in kept]),
        fair_rows=sample.fair_rows,
        form=cordis,
        correlation=correlation,
        seed=seed,
    )
    if paper:
        return list(map(sample.measured, kept, survey.diameters)), survey.correlations
    return [
        replace(sample.measured(position, scale), mean=float(mean), typical=float(typical))
        for position, scale, mean, typical in zip(kept, survey.scales, survey.means, survey.typical, strict=True)
    ], survey.correlations


def matrices(
    db: Database, sample: Sample, positions: Sequence[int], custom_rows: int = _CUSTOM_ROWS
) -> Iterator[Floats]:
    """The unscaled distances between all sampled rows, one attribute at a time."""
    for position in positions:
        attribute = sample.packing.attributes[position]
        db.tick(f"measuring {attribute.name}")
        if attribute.measured_as_text:
            yield attribute.distance_matrix(db, sample.texts[position], custom_rows)
        else:
            values = sample.packing.values(sample.records, position)
            yield cordis_method.distance_matrix(values, sample.packing.coded[position].space_metric)
