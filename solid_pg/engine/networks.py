"""Training and dropping networks, and generating `solid_embed` and `solid_impute`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solid_pg.engine import catalog, limits, model
from solid_pg.engine.catalog import Part
from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.database import Backend
from solid_pg.engine.functions import Functions, drop_public
from solid_pg.engine.kinds.base import Attribute, Coded
from solid_pg.engine.packing import Packing, layout, operands
from solid_pg.engine.quoting import literal
from solid_pg.engine.relation import Relation
from solid_pg.engine.sampling import Sample, Sampler
from solid_pg.engine.selection import Selection
from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods import network, storage
from solid_pg.methods.cordis import mean_distance

PUBLIC = ("solid_embed", "solid_impute")
DEFAULT_NAME = "default"
TRAINING_ROWS = 20_000


def _selection(db: Backend, relation: Relation, columns: Sequence[str] | None) -> Selection:
    """The fitted attributes if there is a fit, without those that have no coordinates."""
    fitted = {a.name: a for part in catalog.read(db, relation.oid, "model") for a in part.attributes(relation)}
    names = list(fitted) if columns is None and fitted else columns
    if names is None:
        return Selection(db, relation, None, {}, {})
    customs = [name for name in names if name in fitted and not isinstance(fitted[name], Coded)]
    if customs:
        db.notice(f"{relation.label}: leaving out {', '.join(customs)} (a custom metric has no coordinates)")
        if len(customs) == len(names):
            raise SolidError(f"{relation.label} has no attribute with coordinates", "Name others in columns.", BAD_DATA)
    names = [name for name in names if name not in customs]
    return Selection(db, relation, names, {name: fitted[name].metric for name in names if name in fitted}, {})


def _scaled(db: Backend, sample: Sample, position: int) -> Attribute:
    db.tick(f"measuring {sample.packing.attributes[position].name}")
    values = sample.packing.values(sample.records[np.flatnonzero(sample.present(position))[:2_000]], position)
    return sample.measured(position, mean_distance(values, sample.packing.attributes[position].metric))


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
    settings: dict[str, Any] = {
        "dims": limits.whole("dims", dims, 2, 1, limits.EMBEDDING_DIMS),
        "hidden": limits.whole("hidden", hidden, 0, 1, limits.HIDDEN) or None,
        "method": limits.choice("method", method, "default", model.METHODS),
        "sample_rows": limits.whole("sample_rows", sample_rows, TRAINING_ROWS, 2, limits.TRAINING_ROWS),
        "seed": limits.whole("seed", seed, 0, 0, limits.SEED),
    }
    if name == "":
        raise SolidError("the network's name is empty", "Give a name, or leave it out.")
    catalog.lock(db, relation)
    selection = _selection(db, relation, columns)
    sampler = Sampler(db, relation, settings["seed"])
    selection.measure_widths(sampler)
    sample = sampler.training_sample(selection.attributes, settings["sample_rows"])
    kept = selection.screen(sample)
    db.notice(selection.report())
    attributes = [_scaled(db, sample, position) for position in kept]
    profiles = [sample.profile(position) for position in kept]
    coordinates = Coordinates(db, Packing(attributes), profiles)
    matrix = coordinates.matrix(coordinates.packing.taken(sample.packing, sample.records, kept))
    settings |= {"rows_used": len(matrix), "table_rows": sample.table_rows, "profiles": profiles}
    del sample
    options = {key: settings[key] for key in ("hidden", "method", "dims", "seed")}
    trained = network.train(matrix, coordinates.space, tick=db.tick, **options)
    store(db, relation, DEFAULT_NAME if name is None else name, attributes, settings, trained)


def store(
    db: Backend,
    relation: Relation,
    name: str,
    attributes: Sequence[Attribute],
    settings: dict[str, Any],
    trained: network.Network,
) -> None:
    functions = catalog.functions(db, relation)
    part = Part(
        "network",
        name,
        functions.prefix,
        [attribute.name for attribute in attributes],
        catalog.descriptions(attributes),
        settings | {"layout": layout(attributes), "shape": trained.shape, "loss": _finite(trained.loss)},
        storage.dumps(trained),
    )
    errors = {key: [_finite(error) for error in getattr(trained, key)] for key in ("errors", "mean_errors")}

    def write() -> None:
        functions.guard(part.columns)
        packed = Packing(attributes).row_sql("(t)")
        functions.sql("pack", [f"t {relation.sql}"], "bytea", packed, "STABLE PARALLEL SAFE")
        _write_merge(functions, name, attributes)
        write_overloads(db, relation)

    catalog.save(db, relation, replace(part, settings=part.settings | errors))
    db.elevated(write)
    catalog.sweep(db, part.prefix)


def _write_merge(functions: Functions, name: str, attributes: Sequence[Attribute]) -> None:
    """A function that puts back, among a row's fills, what Python could not see of its present values.

    The fills are keyed by column name. It reads those from the catalog, and so follows renames.
    """
    changes = "".join(
        f" || jsonb_strip_nulls(jsonb_build_object(u.columns[{i}], CASE WHEN $2 ? u.columns[{i}] "
        f"THEN ({attribute.merged(given.sql, f'$2 ->> u.columns[{i}]')})::text END))"
        for i, (attribute, given) in enumerate(zip(attributes, operands(attributes, "($1)"), strict=True), 1)
        if isinstance(attribute, Coded) and attribute.lossy
    )
    part = f"u.relation = {functions.relation.regclass} AND u.kind = 'network' AND u.name = {literal(name)}"
    result, labels = "fills", "STABLE"
    if changes:
        result, labels = f"(SELECT $2{changes} FROM solid._usable u WHERE {part})", "STABLE SET extra_float_digits = 1"
    functions.sql("merge", [f"t {functions.relation.sql}", "fills jsonb"], "jsonb", result, labels)


def _finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


def write_overloads(db: Backend, relation: Relation) -> None:
    """One `solid_embed` and one `solid_impute` serve all of a table's networks."""
    parts = catalog.read(db, relation.oid, "network", whole=False)
    if not parts:
        drop_public(db, relation, catalog.public_schema(db), PUBLIC)
        return
    writers = [catalog.functions(db, relation, part.prefix) for part in parts]

    def by_name(function: str, then: str | None = None) -> str:
        """Python's answer for the named network. Python also raises the error for an unknown name."""
        call = f"solid._checked(solid.{function}({relation.regclass}, name, "
        cases = ""
        for part, writer in zip(parts, writers, strict=True):
            answer = f"{call}{literal(part.settings['layout'])}, {writer.private('pack')}(t)))"
            cases += f" WHEN {literal(part.name)} THEN {f'{writer.private(then)}(t, {answer})' if then else answer}"
        return f"CASE name{cases} ELSE {call}'', NULL)) END"

    parameters = [f"t {relation.sql}", f"name text DEFAULT {literal(DEFAULT_NAME)}"]
    vector = f"{relation.vector_schema}.vector"
    embedding = f"({by_name('_embed')})::{vector}"
    writers[0].public("solid_embed", parameters, vector, embedding, "A row's place on a network's map.", "STABLE")
    filled = f"jsonb_populate_record(t, {by_name('_impute', 'merge')})"
    writers[0].public("solid_impute", parameters, relation.sql, filled, "A row with its gaps filled.", "STABLE")


def drop(db: Backend, relation: Relation, name: str | None = None) -> None:
    catalog.lock(db, relation)
    part = catalog.require(db, relation, "network", DEFAULT_NAME if name is None else name)
    catalog.remove(db, part, lambda: write_overloads(db, relation))
