"""A source's rows through COPY, converted in one thread while another sends."""

import select
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pyarrow as pa

from solid_pg.loading import wire
from solid_pg.loading.source import Plan, Source

Progress = Callable[[int], None]

_PIECE_BYTES = 1 << 17


def copy_rows(copy: psycopg.Copy, source: Source, plan: Plan, *, numbered: bool, progress: Progress) -> int:
    """Send every row, led by its position if `numbered`, and return how many there were."""
    chunks = _chunks(source, plan, numbered)
    count = 0
    copy.write(wire.HEADER)
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, chunks, None)
        while chunk := upcoming.result():
            upcoming = pool.submit(next, chunks, None)
            data, count = chunk
            _send(copy, data)
            progress(count)
    copy.write(wire.TRAILER)
    return count


def _chunks(source: Source, plan: Plan, numbered: bool) -> Iterator[tuple[memoryview, int]]:
    count = first = 0
    for batch in source.batches():
        arrays = [pa.array(np.arange(count + 1, count + 1 + len(batch.rows)))] if numbered else []
        for column, cells in zip(plan.columns, batch.cells, strict=True):
            values = column.values(cells, batch.rows)
            if column.type:
                arrays.append(values)
        count += len(batch.rows)
        first = first or int(batch.rows[0])
        plan.empty_rows = int(batch.rows[-1]) - first + 1 - count
        yield wire.encode(arrays), count


def _send(copy: psycopg.Copy, data: memoryview) -> None:
    """Wait for the socket after each piece: libpq would otherwise buffer all that a slow server has yet to take."""
    pgconn = copy.connection.pgconn
    for start in range(0, len(data), _PIECE_BYTES):
        copy.write(data[start : start + _PIECE_BYTES])
        while pgconn.flush():
            readable, _, _ = select.select([pgconn.socket], [pgconn.socket], [])
            if readable:
                pgconn.consume_input()
