"""Read what the pictures show from the database, which is left as it was."""

import sys

import numpy as np
import psycopg
from psycopg import sql
from psycopg.rows import TupleRow

from solid_pg.engine.db.relation import unused
from solid_pg.errors import SolidError
from solid_pg.plotting import colors
from solid_pg.plotting.maps import Map

Connection = psycopg.Connection[TupleRow]

_EMBEDDED = "solid_plot_rows"
_BATCH = 50_000  # Rows held as Python objects at once: about 10 MB.


def read_map(
    connection: Connection,
    table: str,
    *,
    name: str | None = None,
    dims: int | None = None,
    color: str | None = None,
    group: str | None = None,
    order: str | None = None,
) -> Map:
    """Embed every row of `table` with the network `name`, or with a temporary one if the table has none."""
    with connection.transaction(force_rollback=True):
        _use_extension(connection)
        columns = list(dict.fromkeys(column for column in (color, group, order) if column is not None))
        numeric = _numeric_columns(connection, table, columns)
        name, dims = _network(connection, table, name, dims)
        connection.execute(
            "CALL solid_embed_table(%s::regclass, %s, name => %s, columns => %s::text[])",
            [table, f"pg_temp.{_EMBEDDED}", name, columns],
        )
        batches, values = [], []
        with connection.cursor("points", binary=True) as cursor:
            cursor.execute(_points_query(dims, columns, color, group, order))
            while rows := cursor.fetchmany(_BATCH):
                values += [row[0] for row in rows]
                batches.append(np.array([row[1:] for row in rows], dtype=np.float64))
    if not batches:
        raise SolidError(f"{table} has no rows to draw")
    numbers = np.vstack(batches)
    coloring = colors.plain(len(values)) if color is None else colors.by_value(values, color in numeric)
    groups = None if group is None else numbers[:, 0].astype(np.int64)
    return Map(table, numbers[:, 2:], numbers[:, 1], coloring, color, groups)


def read_correlations(connection: Connection, table: str) -> dict[tuple[str, str], float | None]:
    """The correlations that the table's model holds or, without a model, fresh ones."""
    with connection.transaction(force_rollback=True):
        _use_extension(connection)
        if connection.execute("SELECT FROM solid.models WHERE relation = %s::regclass", [table]).rowcount:
            query = "SELECT attribute, other, correlation FROM solid.correlations WHERE relation = %s::regclass"
        else:
            query = "SELECT attribute, other, correlation FROM solid_cordis(%s::regclass)"
        rows = connection.execute(query, [table]).fetchall()
    if not rows:
        raise SolidError(f"{table} has no pair of attributes to correlate", "Fit it with two columns or more.")
    return {(attribute, other): correlation for attribute, other, correlation in rows}


def _use_extension(connection: Connection) -> None:
    """Append the extension's schema to the search path, until the transaction ends."""
    found = connection.execute(
        "SELECT set_config('search_path',"
        " concat_ws(', ', nullif(current_setting('search_path'), ''), extnamespace::regnamespace), true)"
        " FROM pg_extension WHERE extname = 'solid_pg'"
    )
    if not found.rowcount:
        raise SolidError("this database does not have the extension", "Run CREATE EXTENSION solid_pg CASCADE.")


def _numeric_columns(connection: Connection, table: str, columns: list[str]) -> set[str]:
    """Those of `columns` that hold numbers. All must exist."""
    is_numeric: dict[str, bool] = dict(
        connection.execute(
            "SELECT attname, typcategory = 'N' AND atttypid <> 'money'::regtype AND typname NOT LIKE 'reg%%'"
            " FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid"
            " WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum",
            [table],
        ).fetchall()
    )
    for column in columns:
        if column not in is_numeric:
            raise SolidError(f'{table} has no column "{column}"', f"Its columns are {', '.join(is_numeric)}.")
    return {column for column in columns if is_numeric[column]}


def _network(connection: Connection, table: str, name: str | None, dims: int | None) -> tuple[str, int]:
    """The network to use and the number of its axes to draw."""
    query = "SELECT name, dims FROM solid.networks WHERE relation = %s::regclass ORDER BY name"
    networks: dict[str, int] = dict(connection.execute(query, [table]).fetchall())
    if name is None and not networks:
        print(f"{table} has no network: training one for this picture only", file=sys.stderr)
        connection.execute("CALL solid_train_aann(%s::regclass, dims => %s::int)", [table, dims or 2])
        networks = dict(connection.execute(query, [table]).fetchall())
    if name is None:
        name = next(iter(networks)) if len(networks) == 1 else "default"
    if name not in networks:
        hint = f"Pass --name with one of: {', '.join(networks)}." if networks else "Leave out --name."
        raise SolidError(f'{table} has no network "{name}"', hint)
    width = networks[name]
    if dims is not None and dims > width:
        raise SolidError(
            f'network "{name}" has {width} dimensions, but {dims} were asked for',
            f"Train one with solid_train_aann(..., dims => {dims}).",
        )
    return name, dims or (width if width <= 3 else 2)


def _points_query(
    dims: int, columns: list[str], color: str | None, group: str | None, order: str | None
) -> sql.Composed:
    """Per row: the colour column as text, the group's number, the share missing, then the coordinates."""
    embedding, missing = (sql.Identifier(unused(name, columns)) for name in ("embedding", "missing"))
    numbered = sql.SQL("CASE WHEN {0} IS NULL THEN 0 ELSE dense_rank() OVER (ORDER BY {0}) END")
    return sql.SQL("SELECT {color}::text, {group}, {missing}, {axes} FROM {rows} AS embedded ORDER BY {order}").format(
        color=sql.NULL if color is None else sql.Identifier(color),
        group=0 if group is None else numbered.format(sql.Identifier(group)),
        missing=missing,
        axes=sql.SQL(", ").join(sql.SQL("({}::real[])[{}]").format(embedding, axis + 1) for axis in range(dims)),
        rows=sql.Identifier("pg_temp", _EMBEDDED),
        order=sql.Identifier("embedded", "ctid" if order is None else order),
    )
