"""`solid_evaluate`: hide values that are there, and see how many true neighbours each method still finds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine import limits
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.sampling import Sample, Sampler
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import model
from solid_pg.engine.distance.priors import priors
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.index import learning
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods import recall
from solid_pg.methods.arrays import Floats, Mask
from solid_pg.methods.distance import cordis
from solid_pg.methods.index import sketch

_QUERIES = 150  # 1,500 neighbours, so a recall errs by about 0.02
_QUERY_CELLS = 6_000_000  # 48 MB of distances, of which each method holds a copy
# A gap takes its value from one of this many nearest rows. One alone makes twins, which are easy to find, and many
# weaken the correlations.
_DONORS = 2


def _fullest(sample: Sample, count: int) -> Sample:
    gaps = sum(~sample.present(position) for position in range(len(sample.packing.attributes)))
    rows = np.argsort(gaps, kind="stable")[:count]
    texts = {position: [column[row] for row in rows] for position, column in sample.texts.items()}
    return replace(sample, records=sample.records[rows], texts=texts, fair_rows=len(rows))


def _completed(db: Backend, sample: Sample, present: Mask, rng: np.random.Generator) -> Sample:
    """With each gap filled from a near row (hot-deck imputation), so that every row has true neighbours.

    Judging only the values that are present would leave little to hide, and make every method look better.
    """
    packing, rows = sample.packing, len(present)
    apart = np.zeros((rows, rows))
    for attribute, matrix in zip(
        packing.attributes, model.matrices(db, sample, range(present.shape[1]), rows), strict=True
    ):
        apart += np.nan_to_num(matrix / attribute.scale, nan=attribute.typical)
    records, texts = sample.records.copy(), dict(sample.texts)
    for position, has in enumerate(present.T):
        donors, gaps, givers = np.arange(rows), np.flatnonzero(~has), np.flatnonzero(has)
        if len(givers):
            nearest = np.argsort(apart[np.ix_(gaps, givers)], axis=1)[:, :_DONORS]
            donors[gaps] = givers[nearest[np.arange(len(gaps)), rng.integers(nearest.shape[1], size=len(gaps))]]
        if position in packing.coded:
            packing.cells(records, position)[:] = packing.cells(sample.records, position)[donors]
        if position in texts:
            texts[position] = [texts[position][donor] for donor in donors]
    return replace(sample, records=records, texts=texts)


def _priors(sample: Sample, kept: Mask, queries: NDArray[np.intp]) -> Floats:
    """(queries, rows, attributes), from the numbers that are kept."""
    values = np.full(kept.shape, np.nan)
    for position, attribute in sample.packing.coded.items():
        if attribute.geometry == "number":
            values[:, position] = sample.packing.values(sample.records, position)[:, 0]
    each = priors(sample.packing.attributes, np.where(kept, values, np.nan))
    return np.fmin(each[queries, None], each)


def evaluate(
    db: Backend, relation: Relation, k: int | None, hidden: float | None, sample_rows: int | None, seed: int | None
) -> list[dict[str, Any]]:
    """Each method learns from the blanked rows alone. The attributes and weights are the fitted ones, if any."""
    k = limits.whole("k", k, 10, 1, 100)
    count = limits.whole("sample_rows", sample_rows, 1_000, 2, limits.FIT_ROWS)
    seed = limits.whole("seed", seed, 0, 0, limits.SEED)
    share = 0.3 if hidden is None else float(hidden)
    if not 0 < share < 1:
        raise SolidError(f"hidden is {hidden}, but must be between 0 and 1", "It is the share of values to hide.")
    readable = db.rows("SELECT 1 FROM solid.models WHERE relation = $1::oid AND method = 'default'", str(relation.oid))
    attributes = (
        catalog.require(db, relation, ModelSettings).attributes(relation)
        if readable
        else model.fit(db, relation).attributes
    )
    sample = _fullest(Sampler(db, relation, seed).sample(attributes, 4 * count), count)
    rows, everything = len(sample.records), range(len(attributes))
    if rows < k + 2:
        raise SolidError(f"{relation.label} has too few rows to find {k} neighbours", "Lower k.", BAD_DATA)

    rng = np.random.default_rng(seed)
    present = np.column_stack([sample.present(position) for position in everything])
    if not present.all():
        db.notice(f"{relation.label} has few complete rows, so the sample's gaps take values from near rows")
        sample = _completed(db, sample, present, rng)
    kept = present.any(axis=0) & ~recall.blank(rows, len(attributes), share, rng)
    queries = rng.permutation(rows)[: min(_QUERIES, _QUERY_CELLS // (rows * len(attributes)))]
    metrics = np.empty((len(queries), rows, len(attributes)))

    def blanked() -> Iterator[Floats]:
        for position, matrix in enumerate(model.matrices(db, sample, everything, rows)):
            metrics[:, :, position] = matrix[queries]
            yield np.where(np.outer(kept[:, position], kept[:, position]), matrix, np.nan)

    survey = cordis.survey(blanked(), kept, seed=seed)
    # This sample may lack the outliers that the fitted scales include.
    typical = np.minimum(survey.typical, [attribute.typical for attribute in attributes])
    estimator = model.estimator(attributes, survey.correlations, 0)._replace(typical=typical)
    weights = np.array([attribute.weight for attribute in attributes])
    complete = metrics / [attribute.scale for attribute in attributes]
    shared = np.where(kept[queries, None] & kept, complete, np.nan)
    found = {"solid_dist": estimator.fill(shared, _priors(sample, kept, queries))}
    if sample.packing.coded:
        found["solid_knn"] = estimator.fill(
            np.where(np.isnan(shared), _sketched(db, sample, kept, queries, seed), shared)
        )
    found["coalesce"] = np.nan_to_num(shared, nan=1)

    def total(distances: Floats) -> Floats:
        # What no sampled row has counts alike in every method.
        result: Floats = np.where(np.isnan(complete), 1, distances) @ weights
        result[np.arange(len(queries)), queries] = np.inf
        return result

    truth = total(complete)
    return [{"method": method, "recall": recall.recall(truth, total(d), k)} for method, d in found.items()]


def _sketched(db: Backend, sample: Sample, kept: Mask, queries: NDArray[np.intp], seed: int) -> Floats:
    """(queries, rows, attributes): the distances of an index that learns from the kept values; NaN if custom."""
    packing, records = sample.packing, sample.records.copy()
    coordinates = Coordinates(db, packing, learning.profiles(sample))
    for position, attribute in packing.coded.items():
        packing.cells(records, position)[~kept[:, position]] = attribute.absent
    matrix = coordinates.matrix(records)
    encoder = learning.train(db, coordinates, matrix, seed)[0].encoder
    sketches, positions = encoder.encode(matrix), list(packing.coded)
    result = np.full((len(queries), *kept.shape), np.nan)
    for place, distances in sketch.distances(encoder.basis, sketches.take(queries), sketches):
        result[:, :, positions[place]] = distances
    return result
