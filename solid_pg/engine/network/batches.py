"""`solid_embed_table` and `solid_impute_table`: a whole table through a network, into a new table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.db.database import Backend, caller_path, changed, value
from solid_pg.engine.db.numerals import number_lists
from solid_pg.engine.db.quoting import body, ident, literal
from solid_pg.engine.db.relation import Relation, primary_key, unused
from solid_pg.engine.db.tables import target_name
from solid_pg.engine.network.fills import fills
from solid_pg.engine.network.loaded import Loaded, load
from solid_pg.engine.network.settings import DEFAULT_NAME
from solid_pg.errors import OVER_LIMIT, SolidError

MOST_DRAWS = 100  # the usual advice is a copy for each percent of rows that are incomplete


def embedded(loaded: Loaded, packed: Sequence[bytes]) -> list[Any]:
    """The rows' embeddings, then the share of attributes that each lacks."""
    coordinates = loaded.coordinates
    matrix = coordinates.read(packed)
    missing = np.logical_and.reduceat(np.isnan(matrix), coordinates.space.starts, axis=1).mean(axis=1)
    return [*number_lists(loaded.network.embed(matrix)), *missing.round(4).tolist()]


def imputed(loaded: Loaded, packed: Sequence[bytes], everywhere: bool, seed: Sequence[int] | None) -> list[Any]:
    """The rows' fills for one attribute after another; None where there is none."""
    cells: Any = np.full((len(loaded.part.columns), len(packed)), None)
    for position, rows, values in fills(loaded, packed, everywhere, seed):
        cells[position, rows] = np.array(values, object)
    return list(cells.ravel().tolist())


def _write(
    db: Backend,
    loaded: Loaded,
    target: str,
    kept: Sequence[str],
    results: Sequence[str],
    answers: int,
    job: tuple[str, ...],
    copies: int = 1,
) -> None:
    """Fill the new table `target` in one pass. Its row holds `kept`, expressions on the table's row `t`.

    Rows wait in a PL/pgSQL array while Python sees only their packed attributes: PL/Python would turn every value
    into text and back. In `results`, `u.k0`, `u.k1`... are a waiting row's fields and `u.f0`, `u.f1`... are Python's
    answers for it. `job` is the function to call and its further arguments, which may use `draw` and `done`.
    """
    relation, packing = loaded.relation, loaded.coordinates.packing
    size = loaded.coordinates.batch_rows
    call = ", ".join(
        [relation.regclass, *map(literal, (loaded.part.name, loaded.part.settings.layout)), "packed", *job[1:]]
    )
    fields = [f"f{i}" for i in range(answers)]
    # Each has a variable, since planning the INSERT would copy all the answers for each slice.
    variables = "".join(f"\n    {field} pg_catalog.text[];" for field in fields)
    spread = "".join(
        f"\n                {field} := answers[(n OPERATOR(pg_catalog.*) {i}) OPERATOR(pg_catalog.+) 1"
        f" : n OPERATOR(pg_catalog.*) {i + 1}];"
        for i, field in enumerate(fields)
    )
    lists = "".join(f", pg_catalog.unnest({field})" for field in fields)
    names = [f"k{i}" for i in range(len(kept))] + fields
    flush = f"""
            n := pg_catalog.cardinality(packed);
            FOR draw IN 1..{copies} LOOP
                answers := solid._checked(solid.{job[0]}({call}));{spread}
                INSERT INTO {target}
                SELECT {", ".join(results)} FROM ROWS FROM (pg_catalog.unnest(waiting){lists}) u({", ".join(names)});
            END LOOP;"""
    code = f"""#variable_conflict use_variable
DECLARE
    r record;
    waiting {target}[];
    packed pg_catalog.bytea[];
    answers pg_catalog.text[];{variables}
    n integer;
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
                RAISE NOTICE '%: completed % rows', {literal(relation.label)}, done;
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
    loaded, table = _open(db, relation, name), target_name(db, target)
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
        _write(db, loaded, table, [*kept, "NULL", "NULL"], results, len(added), ("_embed_batch",))


def impute_table(
    db: Backend,
    relation: Relation,
    target: str | None,
    name: str | None,
    draws: int | None,
    seed: int | None,
    everywhere: bool | None,
) -> None:
    copies, seed = limits.whole("draws", draws, 1, 1, MOST_DRAWS), limits.whole("seed", seed, 0, 0, limits.SEED)
    loaded, table = _open(db, relation, name), target_name(db, target)
    attributes = loaded.coordinates.packing.coded
    names = [column.name for column in relation.columns]
    kept, results = [f"t.{ident(name)}" for name in names], [f"u.k{i}" for i in range(len(names))]
    for position, attribute in attributes.items():
        place = names.index(attribute.name)
        results[place] = attribute.merged(results[place], f"u.f{position}")
    seeds = "NULL"
    if draws:
        _check_labels(loaded)
        kept.append(f"NULL::integer AS {ident(unused('draw', names))}")
        results.append("draw")
        seeds = f"ARRAY[{seed}, draw, done]"
    with caller_path(db), changed(db.rows, {"extra_float_digits": "1"}):
        db.rows(f"CREATE TABLE {table} AS SELECT {', '.join(kept)} FROM {relation.sql} t WITH NO DATA")
        kept[len(names) :] = ["NULL"] if draws else []
        job = "_impute_batch", literal(bool(everywhere)), seeds
        _write(db, loaded, table, kept, results, len(attributes), job, copies)
        _report_gaps(db, loaded, table)


def _check_labels(loaded: Loaded) -> None:
    """Draws from only some of a column's labels would misstate its distribution."""
    for position, attribute in loaded.coordinates.packing.coded.items():
        if position in loaded.part.settings.crowded and attribute.present < 1:
            known = len(loaded.part.settings.profiles[position]["labels"])
            raise SolidError(
                f'column "{attribute.name}" has more than {known} labels, which is the limit for draws',
                "Merge its rare labels, or train a network without it.",
                OVER_LIMIT,
            )


def _report_gaps(db: Backend, loaded: Loaded, table: str) -> None:
    """Count the cells that are still NULL, by cause."""
    names = [column.name for column in loaded.relation.columns]
    counts = ", ".join(f"pg_catalog.count(t.{ident(name)})" for name in names)
    rows, *present = value(db, f"SELECT ARRAY[pg_catalog.count(*), {counts}] FROM {table} t")
    causes = {
        attribute.name: "where the attribute does not apply; everywhere => true fills them"
        if loaded.can_fill(position)
        else "in attributes that the network cannot fill"
        for position, attribute in loaded.coordinates.packing.coded.items()
    }
    left: dict[str, dict[str, int]] = {}
    for name, count in zip(names, present, strict=True):
        if count < rows:
            left.setdefault(causes.get(name, "in columns that are not attributes"), {})[name] = rows - count
    for cause, columns in left.items():
        total, listed = sum(columns.values()), ", ".join(f"{name} {count}" for name, count in columns.items())
        db.notice(
            f"{loaded.relation.label}: {total} {'cell stays' if total == 1 else 'cells stay'} NULL ({listed}) {cause}"
        )
