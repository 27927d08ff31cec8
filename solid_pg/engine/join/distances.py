"""Which distance a job uses, and the loaded rows in the form that it needs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solid_pg.engine.attributes.base import Attribute, Profile
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.packing import Packing, Records
from solid_pg.engine.attributes.sampling import Sampler
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.db.database import Backend, value
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance.model import Model
from solid_pg.engine.distance.priors import priors
from solid_pg.engine.index import learning
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.engine.join import measures
from solid_pg.engine.join.reading import Loaded
from solid_pg.methods import storage
from solid_pg.methods.arrays import Array, Floats
from solid_pg.methods.index.encoder import Encoder
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.index.training import Coder
from solid_pg.methods.join.distances import MeasuredDistance, SketchedDistance
from solid_pg.methods.join.encoder import DirectEncoder
from solid_pg.methods.join.measures import Measure, Numbers, Sets

# On the letter and synthetic tables, this many rows found as many true neighbours as an index's 20,000.
_SAMPLE_ROWS = 5_000


class Sketcher(NamedTuple):
    """What a join needs of an index."""

    attributes: Sequence[Attribute]
    profiles: list[Profile]
    stand_ins: list[float]
    encoder: Encoder | DirectEncoder


def stored(db: Backend, relation: Relation) -> Sketcher | None:
    for part in catalog.read(db, relation.oid, IndexSettings):
        encoder = storage.loads(part.payload, Coder).encoder
        return Sketcher(part.attributes(relation), part.settings.profiles, part.settings.stand_ins, encoder)
    return None


def learnt(db: Backend, relation: Relation, model: Model) -> Sketcher:
    """From a sample of the rows that the caller can see."""
    if not value(db, "SELECT has_table_privilege($1::oid, 'SELECT')", str(relation.oid)):
        # Rights on columns do not cover the ctid that a table is sampled by. A view is sampled without it.
        relation = replace(relation, kind="v")
    sample = Sampler(db, relation, model.settings.seed).training_sample(model.attributes, _SAMPLE_ROWS)
    profiles = learning.profiles(sample)
    coordinates = Coordinates(db, sample.packing, profiles)
    matrix = coordinates.matrix(sample.records)
    encoder = DirectEncoder(matrix, coordinates.space, coordinates.geometries, coordinates.scales, db.tick)
    stand_ins = learning.stand_ins(model.settings.correlations, model.settings.threshold)
    return Sketcher(model.attributes, profiles, stand_ins, encoder)


def has_gaps(loaded: Loaded, weights: Floats) -> bool:
    """Whether a row lacks a number, a label or a vector that counts. Sets and custom metrics cannot be filled."""
    return not measures.has_values(loaded, whole=True)[:, weights[loaded.packed] > 0].all()


def measured(db: Backend, loaded: Loaded, model: Model, weights: Floats) -> MeasuredDistance:
    """The distance of `solid_dist`. Empties `loaded.records`."""
    attributes = model.attributes
    found, identities = measures.textual(db, loaded, attributes)
    found |= measures.packed(db, loaded, loaded.packed)
    loaded.records.clear()
    lone = None
    numbers = {i: m for i, m in found.items() if isinstance(m, Numbers) and not m.present.all()}
    if numbers:
        values = np.full((len(identities), len(attributes)), np.nan)
        for i, measure in numbers.items():
            values[:, i] = measure.values * attributes[i].scale + attributes[i].centre
        lone = priors(attributes, values)
    return MeasuredDistance(
        weights=weights,
        identities=identities,
        measures=[found[i] for i in range(len(attributes))],
        estimator=model.estimator,
        priors=lone,
    )


def sketched(db: Backend, loaded: Loaded, sketcher: Sketcher, weights: Floats) -> SketchedDistance:
    """The distance of `solid_knn`. Empties `loaded.records`."""
    basis, packing = sketcher.encoder.basis, Packing(sketcher.attributes)
    positions = list(packing.coded)
    found, identities = measures.textual(db, loaded, sketcher.attributes)
    vectors = {positions[place]: projection for place, projection in zip(basis.vectors, basis.projections, strict=True)}
    inexact = [
        position
        for position, projection in vectors.items()
        if position not in found and (projection.axes is not None or packing.coded[position].space_metric == "l1")
    ]
    found |= measures.packed(db, loaded, [position for position in inexact if weights[position]])
    hashes = [measures.cells(loaded, positions[place], np.int64) for place in basis.labels]
    sketches = _sketches(db, loaded, sketcher, found)
    others = basis.slot_starts + basis.slots - 1
    rare = (np.where(sketches.labels[:, slot] == 1, h, 0) for slot, h in zip(others, hashes, strict=True))
    return SketchedDistance(
        weights=weights,
        identities=identities,
        basis=basis,
        sketches=sketches,
        positions=positions,
        rare={place: labels for place, labels in zip(basis.labels, rare, strict=True) if labels.any()},
        measured=found,
        stand_ins=sketcher.stand_ins,
    )


def _sketches(db: Backend, loaded: Loaded, sketcher: Sketcher, found: dict[int, Measure]) -> Sketches:
    coordinates = Coordinates(db, Packing(sketcher.attributes), sketcher.profiles)
    count, done = len(loaded.digests), 0
    arrays: list[Array] = []
    while loaded.records:
        records = loaded.records.pop(0)
        rows = np.arange(done, done + len(records))
        batch = sketcher.encoder.encode(
            coordinates.matrix(_with_sets(coordinates.packing, loaded, records, rows, found))
        )
        parts = [batch.numbers, *batch.vectors, batch.labels]
        arrays = arrays or [np.empty((count, part.shape[1]), np.float32) for part in parts]
        for array, part in zip(arrays, parts, strict=True):
            array[rows] = part
        done += len(records)
        db.tick(f"prepared {done} rows")
    return Sketches(arrays[0], tuple(arrays[1:-1]), arrays[-1])


def _with_sets(packing: Packing, loaded: Loaded, records: Records, rows: Array, found: dict[int, Measure]) -> Records:
    """The records with each set's buckets, which SQL takes many times as long to count."""
    result = np.zeros(len(records), packing.dtype)
    for position, attribute in packing.coded.items():
        if isinstance(sets := found.get(position), Sets):
            counts = sets.counts(rows, sets.hashes % attribute.width, attribute.width)
            packing.cells(result, position)[:] = np.where(counts.any(axis=1, keepdims=True), counts, np.nan)
        else:
            packing.cells(result, position)[:] = loaded.packing.cells(records, loaded.packed.index(position))
    return result
