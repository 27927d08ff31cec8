"""Building and dropping an index, and generating `solid_knn` and `solid_range`.

A build is one transaction. It encodes the table while writes go on, catches up with them, and blocks writers only
from the last catch-up until it commits.
"""

from collections.abc import Sequence
from typing import Any

from solid_pg.engine import catalog, limits
from solid_pg.engine.catalog import Part
from solid_pg.engine.catch_up import CatchUp
from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.database import Backend, value
from solid_pg.engine.functions import Functions, drop_public, metric_helper
from solid_pg.engine.kinds.base import Attribute, Coded, Operand
from solid_pg.engine.loaded import Loaded, open_part
from solid_pg.engine.networks import TRAINING_ROWS
from solid_pg.engine.packing import layout, operands
from solid_pg.engine.query_sql import JsonQuery, write_weights
from solid_pg.engine.quoting import array, ident, literal
from solid_pg.engine.relation import Key, Relation, primary_key, unused
from solid_pg.engine.sampling import Sampler
from solid_pg.engine.side_table import SideTable
from solid_pg.errors import NOT_READY, UNSUPPORTED, SolidError
from solid_pg.methods import coder, storage

PUBLIC = ("solid_knn", "solid_range")
_OPTIONS = [
    "filter text DEFAULT NULL",
    "params text[] DEFAULT NULL",
    "weights jsonb DEFAULT NULL",
    "exact boolean DEFAULT false",
    "candidates integer DEFAULT NULL",
]


def _indexable(db: Backend, relation: Relation, attributes: Sequence[Attribute]) -> Key:
    label = relation.label
    key = primary_key(db, relation)
    if not key:
        raise SolidError(f"{label} has no primary key", "Add one: an index names rows by their key.", NOT_READY)
    if not key.plain:
        raise SolidError(
            f"the key of {label} is of a composite, range or array type", "Key it by plain columns.", UNSUPPORTED
        )
    if relation.kind == "r" and value(db, "SELECT true FROM pg_inherits WHERE inhparent = $1::oid", str(relation.oid)):
        raise SolidError(f"{label} has inheritance children", "Index a plain or partitioned table.", UNSUPPORTED)
    for attribute in attributes:
        if attribute.column.virtual:
            raise SolidError(f'column "{attribute.name}" of {label} is virtual', "Make it STORED.", UNSUPPORTED)
    if not any(isinstance(attribute, Coded) for attribute in attributes):
        raise SolidError(f"every attribute of {label} has a custom metric", "Search with solid_dist.", UNSUPPORTED)
    relation.require_all_rows()
    if value(db, "SHOW transaction_isolation") not in ("read committed", "read uncommitted"):
        raise SolidError(
            "an index cannot see other writers at this isolation level", "Use READ COMMITTED.", UNSUPPORTED
        )
    return key


def create(db: Backend, relation: Relation, sample_rows: int | None = None, seed: int | None = None) -> None:
    settings: dict[str, Any] = {
        "sample_rows": limits.whole("sample_rows", sample_rows, TRAINING_ROWS, 2, limits.TRAINING_ROWS),
        "seed": limits.whole("seed", seed, 0, 0, limits.SEED),
    }
    catalog.lock(db, relation)
    fitted = catalog.require(db, relation, "model")
    if fitted.settings["method"] != "default":
        raise SolidError("an index needs the default method", f"Run {relation.call('solid_fit')} first.", NOT_READY)
    attributes = fitted.attributes(relation)
    _indexable(db, relation, attributes)
    sample = Sampler(db, relation, settings["seed"]).training_sample(attributes, settings["sample_rows"])
    profiles = [sample.profile(position) for position in range(len(attributes))]
    coordinates = Coordinates(db, sample.packing, profiles)
    matrix = coordinates.matrix(sample.records)
    settings |= {"rows_used": len(matrix), "table_rows": sample.table_rows, "profiles": profiles}
    settings |= {key: fitted.settings[key] for key in ("correlations", "threshold")}
    del sample
    tuned = coder.tune(
        matrix, coordinates.space, table_rows=settings["table_rows"], seed=settings["seed"], tick=db.tick
    )
    del matrix
    build(db, relation, attributes, settings, tuned)


def build(
    db: Backend, relation: Relation, attributes: Sequence[Attribute], settings: dict[str, Any], tuned: coder.Coder
) -> None:
    key, code = _indexable(db, relation, attributes), tuned.code
    functions = catalog.functions(db, relation)
    facts = {"shape": tuned.network.shape, "c": float(tuned.ranking.c), "width": code.width}
    facts |= {"candidates": int(code.candidates), "recall": float(code.recall), "layout": layout(attributes)}
    columns = [attribute.name for attribute in attributes] + [column.name for column in key.columns]
    part = Part(
        "index", "", functions.prefix, columns, catalog.descriptions(attributes), settings | facts, storage.dumps(tuned)
    )
    loaded = open_part(db, relation, part)
    side = SideTable(loaded)

    db.elevated(lambda: side.create(db))
    catch_up = CatchUp(db, relation, side)
    rows = side.fill(db, replace=False)
    db.notice(f"{relation.label}: building the graph over {rows} codes of {code.width} dimensions")
    db.elevated(lambda: side.finish(db))
    db.elevated(lambda: _write_functions(functions, loaded))
    catch_up.finish()
    catalog.save(db, relation, part)
    side.attach_triggers(db, functions)
    catalog.sweep(db, part.prefix)
    db.notice(
        f"{relation.label}: indexed with network {tuned.network.shape}, c = {tuned.ranking.c:.2g} and "
        f"{code.candidates} candidates; recall@10 against exact search is {code.recall:.2f} on held-out rows"
    )


def _write_functions(functions: Functions, loaded: Loaded) -> None:
    attributes = loaded.coordinates.packing.attributes
    functions.guard(loaded.part.columns)
    for position in loaded.coordinates.packing.customs:
        attributes[position].write_helper(functions, metric_helper(position))
    query = JsonQuery(functions, attributes)
    write_weights(functions, attributes, query.names, normalise=True)
    packing = loaded.coordinates.packing

    def write_readers(q_type: str, values: Sequence[Operand]) -> None:
        texts = f"{array(values[position].text for position in packing.customs)}::text[]"
        functions.sql("pack", [f"q {q_type}"], "bytea", packing.sql(values), "STABLE")
        functions.sql("texts", [f"q {q_type}"], "text[]", texts, "STABLE")

    write_readers(loaded.relation.sql, operands(attributes, "(q)"))
    write_readers(query.type, query.operands("(q)"))
    functions.sql("parse", ["query jsonb"], query.type, query.parsed("query"), "STABLE")
    write_named(functions, loaded)


def write_named(functions: Functions, loaded: Loaded) -> None:
    """The functions that hold the names of columns: the trigger's, and the overloads, which return the key."""
    assert loaded.key
    relation, side = loaded.relation, SideTable(loaded)
    side.write_trigger_function(functions)
    names = [column.name for column in loaded.key.columns]
    names.append(unused("distance", names))
    types = [*(column.sql_type for column in loaded.key.columns), "double precision"]
    returns = f"TABLE ({', '.join(f'{ident(name)} {sql_type}' for name, sql_type in zip(names, types, strict=True))})"
    fields = ", ".join(f"{name} {sql_type}" for name, sql_type in zip([*side.keys, "distance"], types, strict=True))
    former = value(
        functions.db,
        """SELECT proargnames[pronargs + 1:] = $2 AND proallargtypes[pronargs + 1:] = $3::regtype[]::oid[]
           FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
           WHERE c.oid = $1::oid AND proname = 'solid_knn' AND pronamespace = $4::regnamespace""",
        str(relation.oid),
        list(names),
        list(types),
        ident(functions.public_schema),
    )
    if former is False:
        drop_public(functions.db, relation, functions.public_schema, PUBLIC)
    searches = (
        ("solid_knn", "k integer", "{}, NULL", "The k nearest rows, through the index."),
        ("solid_range", "radius double precision", "NULL, {}", "The rows within a distance, through the index."),
    )
    for name, extent, bounds, comment in searches:
        for head, query in (([], "$1"), (["query jsonb"], f"{functions.private('parse')}($2)")):
            limit, condition, params, weights, exact, candidates = (f"${len(head) + i}" for i in range(2, 8))
            found = f"""solid._search({relation.regclass}, {literal(loaded.part.settings["layout"])},
                {functions.private("pack")}(given.q), {functions.private("texts")}(given.q),
                {bounds.format(limit)}, {condition}, {params},
                CASE WHEN {weights} IS NOT NULL THEN {functions.private("weights")}({weights}) END,
                {exact}, {candidates})"""
            functions.public(
                name,
                [f"q {relation.sql}", *head, extent, *_OPTIONS],
                returns,
                f"""SELECT n.* FROM (SELECT {query} AS q OFFSET 0) given,
                                    json_to_recordset(solid._checked({found})) AS n({fields})""",
                comment,
                "STABLE ROWS 10",
            )


def reconcile(db: Backend, relation: Relation, part: Part) -> None:
    """Bring the codes in line after partitions were attached, detached or truncated, which fires no row trigger."""
    relation.require_all_rows()
    side = SideTable(open_part(db, relation, part))
    added = f"""t.tableoid = ANY (ARRAY(SELECT unnest(solid._partitions(relation))::oid FROM solid._usable
                                        WHERE prefix = {literal(part.prefix)}
                                        EXCEPT SELECT unnest(partitions)::oid FROM solid._usable
                                        WHERE prefix = {literal(part.prefix)}))"""
    side.fill(db, added)
    side.prune(db)
    catalog.note_partitions(db, part.prefix)


def drop(db: Backend, relation: Relation) -> None:
    catalog.lock(db, relation)
    part = catalog.require(db, relation, "index")
    # Dropping the triggers takes this lock. Taking it first keeps to the order in which searches lock.
    db.rows(f"LOCK TABLE {relation.sql}")
    catalog.remove(db, part, lambda: drop_public(db, relation, catalog.public_schema(db), PUBLIC))
