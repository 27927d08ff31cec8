"""Parquet files, whose columns keep the types that they declare."""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
from psycopg.adapt import PyFormat

from solid_pg.errors import BAD_DATA, WRONG_TYPE, SolidError
from solid_pg.loading import cells, names
from solid_pg.loading.source import Batch, Column, Notice, Options, Plan, Reader

_BATCH_VALUES = 1 << 19  # 4 MB of 8-byte values: about what a block of a text file holds, and as little memory.
_BUFFER_BYTES = 1 << 20  # A usual page. With no buffer, Arrow reads a whole row group at once.


@contextlib.contextmanager
def open_parquet(path: Path, options: Options, notice: Notice) -> Iterator["Parquet"]:
    if options != Options(nulls=options.nulls, text=options.text):
        raise SolidError(f"{path} is a Parquet file", "Of the options for reading, only --null and --text apply to it.")
    try:
        with pq.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
            yield Parquet(file, options, notice)
    except pa.ArrowException as error:
        raise SolidError(f"cannot read {path} as Parquet: {error}", "Export it again.", BAD_DATA) from error


class Parquet:
    """A Parquet file as a Source."""

    def __init__(self, file: pq.ParquetFile, options: Options, notice: Notice) -> None:
        self._file = file
        self._nulls = options.nulls
        self._names = names.column_names(file.schema_arrow.names, notice)
        self._text = names.resolve(options.text, self._names)

    def plan(self, *, whole_file: bool) -> Plan:
        fields = zip(self._names, self._file.schema_arrow, strict=True)
        return Plan([Column(name, field.name, *self._choose(name, field)) for name, field in fields])

    def batches(self) -> Iterator[Batch]:
        count = 0
        for block in self._file.iter_batches(self._batch_rows(), use_threads=False):
            if block.num_rows:
                yield Batch(block.columns, np.arange(count + 1, count + 1 + block.num_rows))
            count += block.num_rows

    def _batch_rows(self) -> int:
        """Fewer rows when they are wide, so that a batch takes about the same memory."""
        metadata = self._file.metadata
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        values = sum(group.column(at).num_values for group in groups for at in range(group.num_columns))
        words = sum(group.total_byte_size for group in groups) // 8
        return max(1, int(_BATCH_VALUES * metadata.num_rows // max(values, words, 1)))

    def _choose(self, name: str, field: pa.Field) -> tuple[str, Reader]:
        types = pa.types
        kind = field.type.value_type if types.is_dictionary(field.type) else field.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            first = self._first(field, self._read_text)
            if name in self._text or not cells.matches(first, cells.VECTOR).true_count:
                return "text", self._read_text
            size = len(cells.split_vectors(first)[0])
            return f"vector({size})", lambda text: cells.read_vectors(cells.split_vectors(self._read_text(text)), size)
        if name in self._text and not types.is_nested(kind):
            return "text", self._read_text
        if types.is_decimal(kind) or kind == pa.uint64():
            return "numeric", self._read_numerics
        if types.is_time(kind):
            return "time", lambda values: values.cast(pa.time64("us"), safe=False)
        if types.is_integer(kind):
            return "bigint", lambda values: cells.mask_numbers(values.cast(pa.int64()), self._nulls)
        if kind in (pa.float16(), pa.float32()):
            return "real", lambda values: cells.mask_numbers(values.cast(pa.float32()), self._nulls)
        if kind in (pa.float64(), pa.null()):
            return "double precision", lambda values: cells.mask_numbers(values.cast(pa.float64()), self._nulls)
        if types.is_timestamp(kind):
            sql = "timestamptz" if kind.tz else "timestamp"
            return sql, lambda values: values.cast(pa.timestamp("us", kind.tz), safe=False)
        if types.is_date(kind):
            return "date", lambda values: values.cast(pa.date32())
        if types.is_boolean(kind):
            return "boolean", lambda values: values
        if kind == pa.uuid():
            return "uuid", lambda values: values.storage.cast(pa.binary())
        if kind in (pa.binary(), pa.large_binary()) or types.is_fixed_size_binary(kind):
            return "bytea", lambda values: values.cast(pa.binary())
        if _is_numeric_list(kind):
            first = self._first(field, lambda lists: lists)
            size = max(1, len(first[0]) if len(first) else getattr(kind, "list_size", 1))
            return f"vector({size})", lambda lists: cells.read_vectors(lists, size)
        raise SolidError(
            f'column "{name}" has the type {kind}, which cannot be loaded',
            "Write the file without it, or with it as text, numbers or lists of numbers.",
            WRONG_TYPE,
        )

    def _read_text(self, values: pa.Array) -> pa.Array:
        return cells.check_text(cells.without(values.cast(pa.string()), self._nulls))

    def _read_numerics(self, values: pa.Array) -> pa.Array:
        values = cells.mask_numbers(values, self._nulls)
        if not pa.types.is_decimal256(values.type):
            return values
        # pgpq stops at 38 digits, so psycopg encodes the wider decimals, one at a time.
        dumper = psycopg.adapters.get_dumper(Decimal, PyFormat.BINARY)(Decimal)
        return pa.array([None if value is None else dumper.dump(value) for value in values.to_pylist()], pa.binary())

    def _first(self, field: pa.Field, read: Reader) -> pa.Array:
        """The column's first value that is present, in an array of length 1, or 0 if there is none."""
        for block in self._file.iter_batches(self._batch_rows(), columns=[field.name], use_threads=False):
            # A cell that does not fit is reported, with its row, when the file is copied.
            with contextlib.suppress(ValueError):
                if len(present := read(block.column(0)).drop_null()):
                    return present[:1]
        return pa.array([], pa.string())


def _is_numeric_list(kind: pa.DataType) -> bool:
    types = pa.types
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    return bool(is_list and (types.is_floating(kind.value_type) or types.is_integer(kind.value_type)))
