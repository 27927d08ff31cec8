"""`solid_embed_table` and `solid_impute_table`: a whole table through a network, into a new table."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solid_pg.engine.db.database import Backend, caller_path, changed, value
from solid_pg.engine.db.numerals import number_lists
from solid_pg.engine.db.quoting import body, ident, literal
from solid_pg.engine.db.relation import Relation, primary_key, unused
from solid_pg.engine.network.loaded import Loaded, load
from solid_pg.engine.network.training import DEFAULT_NAME
from solid_pg.errors import SolidError


def embedded(loaded: Loaded, packed: Sequence[bytes]) -> list[str]:
    """Two JSON arrays: the rows' embeddings, and the share of attributes that each lacks."""
    coordinates = loaded.coordinates
    matrix = coordinates.read(packed)
    missing = np.logical_and.reduceat(np.isnan(matrix), coordinates.space.starts, axis=1).mean(axis=1)
    return [json.dumps(number_lists(loaded.network.embed(matrix))), json.dumps(missing.round(4).tolist())]


def imputed(loaded: Loaded, packed: Sequence[bytes]) -> list[str]:
    """A JSON array for each attribute: the rows' fills, null where none is needed."""
    columns = ["[]"] * len(loaded.part.columns)
    for position, rows, values in loaded.coordinates.fills(loaded.network, packed):
        column: Any = np.full(len(packed), None)
        column[rows] = values
        columns[position] = json.dumps(column.tolist())
    return columns


def _target(db: Backend, target: str | None) -> str:
    if target is None:
        raise SolidError("target is missing", "Name the new table to write.")
    return ident(*value(db, "SELECT parse_ident($1)", target))


def _write(
    db: Backend, loaded: Loaded, target: str, job: str, kept: Sequence[str], results: Sequence[str], answers: int
) -> None:
    """Fill the new table `target`, whose row holds `kept`, expressions on the table's row `t`.

    Rows wait in a PL/pgSQL array while Python sees only their packed attributes. In `results`, `u.k0`, `u.k1`... are
    a waiting row's fields and `u.f0`, `u.f1`... are Python's answers for it.
    """
    relation, packing = loaded.relation, loaded.coordinates.packing
    size = loaded.coordinates.batch_rows
    call = ", ".join([relation.regclass, *map(literal, (loaded.part.name, loaded.part.settings.layout, job))])
    fields = [f"f{i}" for i in range(answers)]
    # Each has a variable, since planning the INSERT would copy all the answers for each subscript.
    variables = "".join(f"\n    {field} pg_catalog.json;" for field in fields)
    spread = "".join(f"\n            {field} := answers[{i}];" for i, field in enumerate(fields, 1))
    lists = "".join(f", pg_catalog.json_array_elements_text({field})" for field in fields)
    names = [f"k{i}" for i in range(len(kept))] + fields
    flush = f"""
            answers := solid._checked(solid._batch({call}, packed));{spread}
            INSERT INTO {target}
            SELECT {", ".join(results)} FROM ROWS FROM (pg_catalog.unnest(waiting){lists}) u({", ".join(names)});"""
    code = f"""#variable_conflict use_variable
DECLARE
    r record;
    waiting {target}[];
    packed pg_catalog.bytea[];
    answers pg_catalog.text[];{variables}
    done bigint := 0;
    reported timestamp with time zone := pg_catalog.clock_timestamp();
BEGIN
    FOR r IN SELECT ROW({", ".join(kept)})::{target} AS kept, {packing.row_sql("t")} AS packed
             FROM {relation.sql} t LOOP
        waiting := pg_catalog.array_append(waiting, r.kept);
        packed := pg_catalog.array_append(packed, r.packed);
        IF pg_catalog.cardinality(packed) OPERATOR(pg_catalog.=) {size} THEN{flush}
            waiting := NULL;
            packed := NULL;
            done := done OPERATOR(pg_catalog.+) {size};
            IF pg_catalog.clock_timestamp() OPERATOR(pg_catalog.-) reported OPERATOR(pg_catalog.>) '3 s'::interval THEN
                reported := pg_catalog.clock_timestamp();
                RAISE NOTICE '% rows written', done;
            END IF;
        END IF;
    END LOOP;
    IF packed IS NOT NULL THEN{flush}
    END IF;
END"""
    db.rows(f"DO {body(code)}")


def _open(db: Backend, relation: Relation, name: str | None) -> Loaded:
    """With the table's names as they are now."""
    return replace(load(db, relation.oid, DEFAULT_NAME if name is None else name), relation=relation)


def embed_table(
    db: Backend, relation: Relation, target: str | None, name: str | None, columns: Sequence[str] | None
) -> None:
    loaded, table = _open(db, relation, name), _target(db, target)
    if columns is None:
        key = primary_key(db, relation)
        columns = [column.name for column in key.columns] if key else [column.name for column in relation.columns]
    kept = [f"t.{ident(relation.column(column).name)}" for column in columns]
    vector = f"{relation.vector_schema}.vector({loaded.part.settings.dims})"
    added = {"embedding": vector, "missing": "real"}
    named = [f"NULL::{sql_type} AS {ident(unused(label, columns))}" for label, sql_type in added.items()]
    results = [*(f"u.k{i}" for i in range(len(kept))), f"u.f0::{vector}", "u.f1::real"]
    with caller_path(db):
        db.rows(f"CREATE TABLE {table} AS SELECT {', '.join(kept + named)} FROM {relation.sql} t WITH NO DATA")
        _write(db, loaded, table, "embed", [*kept, "NULL", "NULL"], results, len(added))


def impute_table(db: Backend, relation: Relation, target: str | None, name: str | None) -> None:
    loaded, table = _open(db, relation, name), _target(db, target)
    attributes = loaded.coordinates.packing.coded
    kept = [f"t.{ident(column.name)}" for column in relation.columns]
    results = [f"u.k{i}" for i in range(len(kept))]
    names = [column.name for column in relation.columns]
    for position, attribute in attributes.items():
        place = names.index(attribute.name)
        results[place] = attribute.merged(results[place], f"u.f{position}")
    with caller_path(db), changed(db.rows, {"extra_float_digits": "1"}):
        db.rows(f"CREATE TABLE {table} AS SELECT * FROM {relation.sql} WITH NO DATA")
        _write(db, loaded, table, "impute", kept, results, len(attributes))
