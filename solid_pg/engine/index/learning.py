"""Learning an index's encoder from a sample of its table."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine.attributes.base import Attribute, Coded, Profile
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.sampling import Sample, Sampler
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.errors import WRONG_TYPE, SolidError
from solid_pg.methods.distance.factors import default_factors
from solid_pg.methods.index import training
from solid_pg.methods.space import Matrix, highest_cap

# A search shows whether a label was learnt. That must not tell a tenant of a label that only a few hidden rows have.
_FEWEST_ROWS = 10
# Of one attribute, and of all together, so that a sketch stays small. Other labels are still compared themselves.
_MOST_LABELS, _LABELS_IN_ALL = 63, 256
# For a table too small to measure on: about pgvector's default ef_search.
_UNMEASURED_CANDIDATES = 42


def vector_positions(attributes: Sequence[Attribute]) -> dict[str, int]:
    """By name, the attributes that can have a graph of their own."""
    return {a.name: i for i, a in enumerate(attributes) if isinstance(a, Coded) and a.geometry in ("vector", "set")}


def positions_alone(relation: Relation, attributes: Sequence[Attribute], names: Sequence[str] | None) -> list[int]:
    vectors = vector_positions(attributes)
    for name in names or ():
        if name not in vectors:
            raise SolidError(
                f'"{name}" in alone is not a vector attribute of {relation.label}',
                f"Its vector attributes are: {', '.join(vectors) or 'none'}.",
                WRONG_TYPE,
            )
    return sorted({vectors[name] for name in names or ()})


def profiles(sample: Sample) -> list[Profile]:
    """With only the labels that an index learns."""
    found = [sample.profile(position, _MOST_LABELS) for position in range(len(sample.packing.attributes))]
    counts = [sum(count >= _FEWEST_ROWS for count in profile.get("counts", ())) for profile in found]
    most = highest_cap(counts, _LABELS_IN_ALL, 1, _MOST_LABELS)
    return [
        profile | {key: profile[key][: min(count, most)] for key in ("labels", "counts")}
        if "labels" in profile
        else profile
        for profile, count in zip(found, counts, strict=True)
    ]


def stand_ins(correlations: list[list[float]], threshold: float) -> list[float]:
    return list(np.nansum(default_factors(np.array(correlations, float), threshold), axis=0).tolist())


def train(db: Backend, coordinates: Coordinates, matrix: Matrix, seed: int) -> tuple[training.Coder, float]:
    return training.train(
        matrix, coordinates.space, coordinates.geometries, coordinates.scales, seed=seed, tick=db.tick
    )


def learn(
    db: Backend,
    relation: Relation,
    attributes: Sequence[Attribute],
    *,
    sample_rows: int,
    seed: int,
    alone: list[int],
    factors: list[float],
) -> tuple[IndexSettings, training.Coder]:
    sample = Sampler(db, relation, seed).training_sample(attributes, sample_rows)
    learnt = profiles(sample)
    coordinates = Coordinates(db, sample.packing, learnt)
    matrix, table_rows = coordinates.matrix(sample.records), sample.table_rows
    del sample
    coder, c = train(db, coordinates, matrix, seed)
    settings = IndexSettings(
        sample_rows=sample_rows,
        seed=seed,
        rows_used=len(matrix),
        table_rows=table_rows,
        profiles=learnt,
        stand_ins=factors,
        alone=alone,
        shape=coder.encoder.shape,
        c=c,
        width=len(coder.code.stretch) + 1,
        candidates=[_UNMEASURED_CANDIDATES] * (1 + len(alone)),
        unstored=_UNMEASURED_CANDIDATES,
        reaches=[None] * (1 + len(alone)),
    )
    return settings, coder
