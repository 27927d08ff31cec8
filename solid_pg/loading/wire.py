"""Arrow arrays into PostgreSQL's binary COPY format, a column at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from solid_pg.loading.cells import raw

HEADER = b"PGCOPY\n\xff\r\n\x00" + bytes(8)
TRAILER = b"\xff\xff"
_NULL = b"\xff\xff\xff\xff"
_EPOCH_DAYS = 10_957  # PostgreSQL counts from 2000, Arrow from 1970.
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000


def encode(columns: Sequence[pa.Array]) -> memoryview:
    """The rows of these equally long arrays, without HEADER and TRAILER."""
    pieces = [piece for values in columns for piece in _pieces(values)]
    rows = pc.binary_join_element_wise(
        len(columns).to_bytes(2, "big"), *pieces, b"", null_handling="replace", null_replacement=_NULL
    )
    return raw(rows)[0].data


def _pieces(values: pa.Array) -> list[pa.Array]:
    """Binary arrays that, side by side, give each cell's length and bytes. The first is null for a NULL."""
    if pa.types.is_string(values.type) or pa.types.is_binary(values.type):
        data = values.cast(pa.binary()).fill_null(b"")
        return [_records(np.diff(raw(data)[1]).astype(">i4"), values), data]
    if pa.types.is_fixed_size_list(values.type):
        size = values.type.list_size
        vectors = np.zeros(len(values), [("length", ">i4"), ("size", ">u2"), ("unused", ">u2"), ("x", ">f4", (size,))])
        vectors["length"], vectors["size"] = vectors.itemsize - 4, size
        vectors["x"] = values.values.to_numpy().reshape(-1, size)[values.offset : values.offset + len(values)]
        return [_records(vectors, values)]
    numbers = _numbers(values)
    fields = np.empty(len(values), [("length", ">i4"), ("value", numbers.dtype.newbyteorder(">"))])
    fields["length"], fields["value"] = numbers.itemsize, numbers
    return [_records(fields, values)]


def _numbers(values: pa.Array) -> NDArray[Any]:
    if pa.types.is_boolean(values.type):
        values = values.cast(pa.uint8())
    elif pa.types.is_date(values.type):
        values = pc.subtract(values.view(pa.int32()), pa.scalar(_EPOCH_DAYS, pa.int32()))
    elif pa.types.is_timestamp(values.type):
        values = pc.subtract(values.view(pa.int64()), _EPOCH_MICROSECONDS)
    return np.asarray(values.fill_null(0))


def _records(records: NDArray[Any], values: pa.Array) -> pa.Array:
    """One binary cell per record, null where `values` is."""
    offsets = np.arange(len(records) + 1, dtype=np.int32) * np.int32(records.itemsize)
    validity = values.is_valid().buffers()[1] if values.null_count else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(records), buffers)
