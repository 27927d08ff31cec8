"""A source's rows through binary COPY, converted in one thread while another sends."""

import select
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pyarrow as pa
from pgpq import ArrowToPostgresBinaryEncoder

from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.loading.source import Plan, Source

Progress = Callable[[int], None]

# The most that psycopg hands to libpq at once.
_PIECE_BYTES = 128 << 10


def copy_rows(copy: psycopg.Copy, source: Source, plan: Plan, *, numbered: bool, progress: Progress) -> int:
    """Send every row, led by its position if `numbered`, and return how many there were."""
    chunks = _chunks(source, plan, numbered)
    count = 0
    with ThreadPoolExecutor(1) as pool:
        upcoming = pool.submit(next, chunks, None)
        while chunk := upcoming.result():
            upcoming = pool.submit(next, chunks, None)
            data, count = chunk
            _send(copy, memoryview(data))
            progress(count)
    return count


def _chunks(source: Source, plan: Plan, numbered: bool) -> Iterator[tuple[bytes, int]]:
    """Pieces of the COPY stream, each with the number of rows so far."""
    count = first = 0
    encoder = None
    for batch in source.batches():
        arrays = [pa.array(np.arange(count + 1, count + 1 + len(batch.rows)))] if numbered else []
        for column, cells in zip(plan.columns, batch.cells, strict=True):
            values = column.values(cells, batch.rows)
            if column.type:
                arrays.append(values)
        rows = pa.record_batch(arrays, names=list(map(str, range(len(arrays)))))
        if encoder is None:
            encoder, first = ArrowToPostgresBinaryEncoder(rows.schema), int(batch.rows[0])
            yield encoder.write_header(), 0
        count += len(rows)
        plan.empty_rows = int(batch.rows[-1]) - first + 1 - count
        yield encoder.write_batch(rows), count
    if encoder is None:
        raise SolidError("the file has no data rows", "Check the export, or pass --no-header.", BAD_DATA)
    yield encoder.finish(), count


def _send(copy: psycopg.Copy, data: memoryview) -> None:
    """Wait for the socket after each piece: libpq would otherwise buffer all that a slow server has yet to take."""
    pgconn = copy.connection.pgconn
    for start in range(0, len(data), _PIECE_BYTES):
        copy.write(data[start : start + _PIECE_BYTES])
        while pgconn.flush():
            readable, _, _ = select.select([pgconn.socket], [pgconn.socket], [])
            if readable:
                pgconn.consume_input()
