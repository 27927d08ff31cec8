"""Training and storing networks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import Attribute, Coded
from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.packing import Packing, layout
from solid_pg.engine.attributes.sampling import Sampler
from solid_pg.engine.attributes.selection import Selection
from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import Part, descriptions
from solid_pg.engine.db.database import Backend
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.distance import model
from solid_pg.engine.distance.settings import ModelSettings
from solid_pg.engine.network.overloads import write_merge, write_overloads
from solid_pg.engine.network.settings import DEFAULT_NAME, NetworkSettings
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods import storage
from solid_pg.methods.network import training as network
from solid_pg.methods.network.filling import estimate


def _selection(db: Backend, relation: Relation, columns: Sequence[str] | None) -> Selection:
    """The fitted attributes if there is a fit, without those that have no coordinates."""
    fitted = {a.name: a for part in catalog.read(db, relation.oid, ModelSettings) for a in part.attributes(relation)}
    names = list(fitted) if columns is None and fitted else columns
    if names is None:
        return Selection(db, relation, None, {}, {})
    customs = [name for name in names if name in fitted and not isinstance(fitted[name], Coded)]
    if customs:
        db.notice(f"{relation.label}: leaving out {', '.join(customs)} (a custom metric has no coordinates)")
        if len(customs) == len(names):
            raise SolidError(f"{relation.label} has no attribute with coordinates", "Name others in columns.", BAD_DATA)
    names = [name for name in names if name not in customs]
    return Selection(db, relation, names, {}, {}, fitted=fitted)


def train(
    db: Backend,
    relation: Relation,
    *,
    name: str | None = None,
    dims: int | None = None,
    hidden: int | None = None,
    columns: Sequence[str] | None = None,
    method: str | None = None,
    sample_rows: int | None = None,
    seed: int | None = None,
) -> None:
    dims = limits.whole("dims", dims, 2, 1, limits.EMBEDDING_DIMS)
    hidden = None if hidden is None else limits.whole("hidden", hidden, 0, 0, limits.HIDDEN)
    method = limits.choice("method", method, "default", model.METHODS)
    sample_rows = limits.whole("sample_rows", sample_rows, limits.DEFAULT_TRAINING_ROWS, 2, limits.MOST_TRAINING_ROWS)
    seed = limits.whole("seed", seed, 0, 0, limits.SEED)
    if name == "":
        raise SolidError("the network's name is empty", "Give a name, or leave it out.")
    catalog.lock(db, relation)
    selection = _selection(db, relation, columns)
    sampler = Sampler(db, relation, seed)
    selection.measure_widths(sampler)
    sample = sampler.training_sample(selection.attributes, sample_rows)
    kept = selection.screen(sample)
    db.notice(selection.report())
    attributes = []
    for position in kept:
        db.tick(f"measuring {sample.packing.attributes[position].name}")
        attributes.append(sample.scaled(position))
    profiles = sample.profiles(kept)
    coordinates = Coordinates(db, Packing(attributes), profiles)
    matrix = coordinates.matrix(coordinates.packing.taken(sample.packing, sample.records, kept))
    table_rows = sample.table_rows
    del sample
    space = coordinates.space
    crowded = [i for i in space.labels.tolist() if (matrix[:, space.blocks[i].stop - 1] > 0).any()]
    for i in crowded:
        db.notice(
            f"{relation.label}: {attributes[i].name} is filled only with its {space.widths[i] - 1} commonest labels"
        )
    trained = network.train(matrix, space, hidden=hidden, method=method, dims=dims, seed=seed, tick=db.tick)
    settings = NetworkSettings(
        sample_rows=sample_rows,
        seed=seed,
        rows_used=len(matrix),
        table_rows=table_rows,
        method=method,
        dims=dims,
        hidden=hidden,
        profiles=profiles,
        layout=layout(attributes),
        shape=trained.shape,
        loss=_finite(trained.loss),
        errors=[_finite(error) for error in trained.errors],
        mean_errors=[_finite(error) for error in trained.mean_errors],
        crowded=crowded,
    )
    store(db, relation, DEFAULT_NAME if name is None else name, attributes, settings, trained)


def retrain(db: Backend, relation: Relation, part: Part[NetworkSettings]) -> None:
    """Train a network anew, with its former options."""
    s = part.settings
    train(
        db,
        relation,
        name=part.name,
        columns=part.columns,
        dims=s.dims,
        hidden=s.hidden,
        method=s.method,
        sample_rows=s.sample_rows,
        seed=s.seed,
    )


def restorer(
    db: Backend,
    relation: Relation,
    name: str,
    attributes: Sequence[Attribute],
    settings: NetworkSettings,
    payload: bytes,
) -> Callable[[], None]:
    """The step that stores an exported network. Raises ValueError if it is damaged."""
    limits.choice("method", settings.method, "default", model.METHODS)
    limits.bounded(settings.hidden or 0, 0, limits.HIDDEN)
    trained = storage.loads(payload, network.Network)
    width = Coordinates(db, Packing(attributes), settings.profiles).width
    empty = np.full((1, width), np.nan, np.float32)
    estimate(trained, empty)  # Fails if its parts do not fit together.
    dims = trained.embed(empty).shape[1]
    return partial(
        store, db, relation, name, attributes, replace(settings, dims=dims, layout=layout(attributes)), trained
    )


def store(
    db: Backend,
    relation: Relation,
    name: str,
    attributes: Sequence[Attribute],
    settings: NetworkSettings,
    trained: network.Network,
) -> None:
    functions = catalog.functions(db, relation)
    columns = [attribute.name for attribute in attributes]
    part = Part(name, functions.prefix, columns, descriptions(attributes), settings, storage.dumps(trained))

    def write() -> None:
        functions.guard(part.columns)
        packed = Packing(attributes).row_sql("(t)")
        functions.sql("pack", [f"t {relation.sql}"], "bytea", packed, "STABLE PARALLEL SAFE")
        write_merge(functions, name, attributes)
        write_overloads(db, relation)

    catalog.save(db, relation, part)
    db.elevated(write)
    catalog.sweep(db, part.prefix)


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None
