"""Fitting a similarity model: scales, CorDiS correlations and compatibility factors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.attributes.custom import Custom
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
        factors = default_factors(self.correlations, self.settings.threshold)
        return Estimator(factors, np.array([attribute.typical for attribute in self.attributes]))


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
) -> Model:
    """Fit on a sample, with the caller's rights. Stores nothing."""
    method = limits.choice("method", method, "default", METHODS)
    paper = method == "paper"
    cordis = limits.choice("cordis", cordis, "means" if paper else "pairs", ("pairs", "means"))
    correlation = limits.choice("correlation", correlation, "pearson", ("pearson", "spearman"))
    threshold = (0.5 if paper else 0.0) if threshold is None else float(threshold)
    sample_rows = limits.whole("sample_rows", sample_rows, 1_000, 2, limits.FIT_ROWS)
    seed = limits.whole("seed", seed, 0, 0, limits.SEED)
    if not 0 <= threshold <= 1:
        raise SolidError(f"threshold is {threshold}, but must be from 0 to 1", "It is the least correlation to use.")
    selection = Selection(db, relation, columns, _by_column("metrics", metrics), _by_column("weights", weights))
    sampler = Sampler(db, relation, seed)
    selection.measure_widths(sampler)
    affordable = _MOST_CELLS // sum(attribute.width for attribute in selection.attributes)
    sample = sampler.sample(selection.attributes, min(sample_rows, affordable), labels=False)
    kept = selection.screen(sample)
    present = np.column_stack([sample.present(position) for position in kept])
    survey = cordis_method.survey(
        matrices(db, sample, kept),
        present,
        fair_rows=sample.fair_rows,
        form=cordis,
        correlation=correlation,
        seed=seed,
    )
    scales = survey.diameters if paper else survey.scales
    attributes = [sample.measured(position, scale) for position, scale in zip(kept, scales, strict=True)]
    if not paper:
        attributes = [replace(a, typical=float(share)) for a, share in zip(attributes, survey.typical, strict=True)]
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
        correlations=survey.correlations.tolist(),
        factors=[],
    )
    return Model(attributes, settings)


def matrices(db: Database, sample: Sample, positions: Sequence[int], custom_rows: int = 250) -> Iterator[Floats]:
    """The unscaled distances between all sampled rows, one attribute at a time."""
    for position in positions:
        attribute = sample.packing.attributes[position]
        db.tick(f"measuring {attribute.name}")
        if isinstance(attribute, Custom):
            yield attribute.distance_matrix(db, sample.texts[position], custom_rows)
        else:
            yield cordis_method.distance_matrix(sample.packing.values(sample.records, position), attribute.metric)
