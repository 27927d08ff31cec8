"""Load a file into a new table, all or nothing."""

import uuid
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import errors

from solid_pg.engine.db.quoting import ident, literal
from solid_pg.errors import NOT_READY, OVER_LIMIT, SolidError
from solid_pg.loading import names
from solid_pg.loading.copying import Progress, copy_rows
from solid_pg.loading.delimited import open_delimited
from solid_pg.loading.parquet import open_parquet
from solid_pg.loading.source import CellError, Column, Notice, Options, Plan, Source

Connection = psycopg.Connection[Any]

_KEY = "id"
_MAX_COLUMNS = 1600  # PostgreSQL's limit.


@dataclass(frozen=True)
class Loaded:
    """The outcome of a load. `columns` maps each name to its SQL type."""

    rows: int
    columns: dict[str, str]
    key: tuple[str, ...]


def load(
    conn: Connection,
    path: Path,
    table: str,
    options: Options | None = None,
    *,
    key: tuple[str, ...] = (),
    replace: bool = False,
    notice: Notice = lambda text: None,
    progress: Progress = lambda rows: None,
) -> Loaded:
    """Create `table`, a name as SQL would read it, from a CSV, TSV or Parquet file.

    The rows go to a staging table that takes the name last, in the same transaction: a failure changes nothing,
    and a table that is being replaced stays readable while the file is copied.
    """
    with _open(path, options or Options(), notice) as source, conn.transaction():
        schema, name = _target(conn, table)
        target = ident(schema, name)
        [(exists,)] = conn.execute("SELECT to_regclass(%s) IS NOT NULL", [target])
        if exists and not replace:
            raise SolidError(f"table {table} already exists", "Pass --replace to replace it, or choose another name.")
        staging = ident(schema, f"solid_load_{uuid.uuid4().hex}")
        try:
            with conn.transaction():
                plan = source.plan(whole_file=False)
                rows = _stage(conn, staging, source, plan, key, progress)
        except CellError:
            plan = source.plan(whole_file=True)
            rows = _stage(conn, staging, source, plan, key, progress)

        if exists:
            _drop(conn, target, table)
        conn.execute(f"ALTER TABLE {staging} RENAME TO {ident(name)}")
        columns = _kept(plan)
        key = _add_key(conn, target, columns, key, rows, notice)
        for column in columns:
            if column.label not in ("", column.name):
                label = literal(column.label.replace("\0", ""))
                conn.execute(f"COMMENT ON COLUMN {target}.{ident(column.name)} IS {label}")
    for note in plan.notes():
        notice(note)
    types = {column.name: str(column.type) for column in columns}
    return Loaded(rows, {name: "bigint" for name in key if name not in types} | types, key)


def _open(path: Path, options: Options, notice: Notice) -> AbstractContextManager[Source]:
    if not path.is_file():
        problem = "is not a regular file" if path.exists() else "does not exist"
        raise SolidError(f"{path} {problem}", "Give the path of a CSV, TSV or Parquet file.")
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1" and path.suffix.lower() not in (".csv", ".tsv")
    return (open_parquet if is_parquet else open_delimited)(path, options, notice)


def _target(conn: Connection, table: str) -> tuple[str, str]:
    bad_name = SolidError(f"{table!r} is not a table name", 'Write name, schema.name, or "Any Name" in double quotes.')
    try:
        [(parts, default)] = conn.execute("SELECT parse_ident(%s)::name[], current_schema()", [table])
    except errors.InvalidParameterValue as error:
        raise bad_name from error
    if len(parts) > 2:
        raise bad_name
    schema, name = [default, *parts][-2:]
    if schema is None:
        raise SolidError("no schema on the search path exists", f"Pass --table SCHEMA.{table}.")
    return schema, name


def _kept(plan: Plan) -> list[Column]:
    return [column for column in plan.columns if column.type]


def _needs_numbers(columns: list[Column], key: tuple[str, ...]) -> bool:
    return not key and all(column.name != _KEY for column in columns)


def _stage(conn: Connection, staging: str, source: Source, plan: Plan, key: tuple[str, ...], progress: Progress) -> int:
    columns = _kept(plan)
    names.resolve(key, [column.name for column in columns])
    if len(columns) >= _MAX_COLUMNS:
        message = f"the file has {len(columns)} columns, but a table holds {_MAX_COLUMNS} with its key"
        raise SolidError(message, "Gather related columns into vector cells such as [1,2,3].", OVER_LIMIT)
    numbered = _needs_numbers(columns, key)
    definitions = [f"{_KEY} bigint NOT NULL"] if numbered else []
    definitions += [f"{ident(column.name)} {_qualified(conn, str(column.type))}" for column in columns]
    conn.execute(f"CREATE TABLE {staging} ({', '.join(definitions)})")
    with conn.cursor().copy(f"COPY {staging} FROM STDIN (FORMAT binary, FREEZE)") as copy:
        return copy_rows(copy, source, plan, numbered=numbered, progress=progress)


def _qualified(conn: Connection, sql: str) -> str:
    """The type, with pgvector's schema if it is a vector. Enables pgvector if need be."""
    if not sql.startswith("vector"):
        return sql
    find = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'"
    if not conn.execute(find).rowcount:
        try:
            conn.execute("CREATE EXTENSION vector")
        except psycopg.DatabaseError as error:
            message = f"the file has vectors, but pgvector could not be enabled: {error.diag.message_primary}"
            raise SolidError(message, "Have a superuser run CREATE EXTENSION vector.", NOT_READY) from error
    [(schema,)] = conn.execute(find)
    return f"{schema}.{sql}"


def _drop(conn: Connection, target: str, table: str) -> None:
    try:
        conn.execute(f"DROP TABLE {target}")
    except errors.DependentObjectsStillExist as error:
        dependent = (error.diag.message_detail or "other objects depend on it").splitlines()[0]
        hint = f"Drop what depends on it first. For a similarity model, run CALL solid_drop({literal(table)})."
        raise SolidError(f"cannot replace {table}: {dependent}", hint, NOT_READY) from error


def _add_key(
    conn: Connection, target: str, columns: list[Column], key: tuple[str, ...], rows: int, notice: Notice
) -> tuple[str, ...]:
    """Make the primary key: the columns asked for, or else the file's own `id`, or else the rows' positions."""
    if _needs_numbers(columns, key):
        identity = f"ALTER {_KEY} ADD GENERATED BY DEFAULT AS IDENTITY (START {rows + 1})"
        conn.execute(f"ALTER TABLE {target} {identity}, ADD PRIMARY KEY ({_KEY})")
        return (_KEY,)
    taken = [column.name for column in columns]
    chosen = tuple(names.resolve(key or [_KEY], taken))
    try:
        with conn.transaction():
            conn.execute(f"ALTER TABLE {target} ADD PRIMARY KEY ({', '.join(map(ident, chosen))})")
    except (errors.UniqueViolation, errors.NotNullViolation) as error:
        problem = f"{', '.join(chosen)} cannot be the key: {error.diag.message_detail or 'a value is missing.'}"
        if key:
            raise SolidError(problem.rstrip("."), "Choose another --key, or none to have one added.") from error
        added = names.unused("row_id", taken)
        notice(f"{problem} Added {added}.")
        conn.execute(f"ALTER TABLE {target} ADD {added} bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
        return (added,)
    return chosen
