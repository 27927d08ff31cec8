"""What every benchmark needs of PostgreSQL: a scratch database, tables made from arrays, and a stopwatch."""

import os
import statistics
import struct
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray
from psycopg.rows import TupleRow
from psycopg.sql import SQL, Identifier

from solid_pg.embedded import default

Connection = psycopg.Connection[TupleRow]
Columns = Mapping[str, NDArray[Any]]
"""One (rows, width) array per column. Width 1 is a real, any other a vector; a row that starts with NaN is NULL."""


@contextmanager
def connect(extension: str = "solid_pg") -> Iterator[Connection]:
    """An autocommit connection to a new database on the embedded server. The database is dropped afterwards."""
    server, name = default.server(), f"benchmark_{os.getpid()}"
    server.start()
    with server.connect() as admin:
        admin.execute(SQL("CREATE DATABASE {}").format(Identifier(name)))
        try:
            with server.connect(name) as connection:
                connection.execute(SQL("CREATE EXTENSION {} CASCADE").format(Identifier(extension)))
                yield connection
        finally:
            admin.execute(SQL("DROP DATABASE {} WITH (FORCE)").format(Identifier(name)))


def blanked(columns: Columns, missing: NDArray[np.bool_]) -> Columns:
    """`columns` with NaN where the (rows, columns) mask is true."""
    return {name: np.where(missing[:, [a]], np.nan, values) for a, (name, values) in enumerate(columns.items())}


def create(connection: Connection, table: str, columns: Columns, *, plain: bool = False) -> None:
    """Creates an empty table for `columns`, with the key `id`. `plain` keeps its vectors out of TOAST."""
    vector = SQL("{} vector({}) STORAGE PLAIN" if plain else "{} vector({})")
    definitions = [
        SQL("{} real").format(Identifier(name))
        if values.shape[1] == 1
        else vector.format(Identifier(name), values.shape[1])
        for name, values in columns.items()
    ]
    connection.execute(
        SQL("CREATE TABLE {} (id integer PRIMARY KEY, {})").format(Identifier(table), SQL(", ").join(definitions))
    )


def append(connection: Connection, table: str, columns: Columns, first_id: int = 0) -> None:
    """Adds rows by binary COPY, with ids counting from `first_id`."""
    fields = [binary_fields(values) for values in columns.values()]
    statement = SQL("COPY {} FROM STDIN (FORMAT binary)").format(Identifier(table))
    with connection.cursor().copy(statement) as copy:
        copy.set_types(["int4", *["bytea"] * len(fields)])
        for key, row in enumerate(zip(*fields, strict=True), first_id):
            copy.write_row((key, *row))


def load(connection: Connection, table: str, columns: Columns, *, plain: bool = False) -> None:
    """Creates, fills and analyses a table. Row `i` of the arrays gets id `i`."""
    create(connection, table, columns, plain=plain)
    append(connection, table, columns)
    connection.execute(SQL("VACUUM ANALYZE {}").format(Identifier(table)))


def binary_fields(values: NDArray[Any]) -> Iterator[bytes | None]:
    """Each row in the wire format of a real or a vector."""
    header = struct.pack(">hh", values.shape[1], 0) if values.shape[1] > 1 else b""
    for row, absent in zip(values, np.isnan(values[:, 0]), strict=True):
        yield None if absent else header + row.astype(">f4").tobytes()


def peak_megabytes(connection: Connection) -> float:
    """The backend's peak resident memory, without the shared buffers that it has touched."""
    lines = Path(f"/proc/{connection.info.backend_pid}/status").read_text().splitlines()
    kilobytes = {line.split(":")[0]: int(line.split()[1]) for line in lines if line.endswith("kB")}
    return (kilobytes["VmHWM"] - kilobytes["RssShmem"]) / 1024


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median wall-clock time of `work()`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
