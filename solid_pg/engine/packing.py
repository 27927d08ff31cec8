"""Rows as fixed-width bytes: the fast way from SQL into numpy."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine.attributes import TEXTS, Attribute, Operand, number
from solid_pg.engine.quoting import array, ident

_NAN = "'NaN'::double precision"
_EQUALS = "OPERATOR(pg_catalog.=)"
_ARRAY_HEADER = 20
_VECTOR_HEADER = 4
# Packed in place of a category's hash where the category is NULL.
NO_CATEGORY = 0

Records = NDArray[np.void]


def operands(attributes: Iterable[Attribute], row: str) -> list[Operand]:
    """The attributes' columns in a row of the table."""
    return [Operand(f"{row}.{ident(a.name)}", a.column.type_name) for a in attributes]


def as_text(x: Operand) -> str:
    """A value's text. A cast could run a function of the type's owner; the type's output function cannot."""
    if x.type_name in TEXTS:
        return f"{x.sql}::pg_catalog.text"
    return f"CASE WHEN pg_catalog.num_nulls({x.sql}) {_EQUALS} 0 THEN pg_catalog.concat({x.sql}) END"


def category_hash(text: str) -> str:
    return f'pg_catalog.hashtextextended(({text}) COLLATE pg_catalog."C", 0)'


def _sent_array(kind: str, length: int) -> np.dtype[Any]:
    return np.dtype([("header", f"V{_ARRAY_HEADER}"), ("cells", [("size", "V4"), ("value", kind)], (length,))])


class Packing:
    """The layout of one packed row: all scalars, all categories, then each vector or array.

    Missing numbers are NaN, and so is every element of a vector or array of the wrong length.
    """

    def __init__(self, attributes: Sequence[Attribute], vector_schema: str) -> None:
        self.attributes = attributes
        self._vector_schema = vector_schema
        self.scalars = [i for i, a in enumerate(attributes) if a.kind == "scalar"]
        self.categories = [i for i, a in enumerate(attributes) if a.kind == "category"]
        self.blocks = [i for i, a in enumerate(attributes) if a.kind in ("vector", "array")]
        self.customs = [i for i, a in enumerate(attributes) if a.kind == "custom"]
        fields = [("mark", np.dtype("V1"))]
        if self.scalars:
            fields.append(("scalars", _sent_array(">f8", len(self.scalars))))
        if self.categories:
            fields.append(("categories", _sent_array(">i8", len(self.categories))))
        fields += [(str(i), self._block_type(attributes[i])) for i in self.blocks]
        self.dtype = np.dtype(fields)

    @staticmethod
    def _block_type(attribute: Attribute) -> np.dtype[Any]:
        if attribute.kind == "array":
            return _sent_array(">f8", attribute.width)
        element = ">f2" if attribute.column.type_name == "halfvec" else ">f4"
        return np.dtype([("header", f"V{_VECTOR_HEADER}"), ("cells", [("value", element)], (attribute.width,))])

    def sql(self, values: Sequence[Operand]) -> str:
        """The expression that packs a row, safe under any `search_path`."""
        parts = ["pg_catalog.decode('00', 'hex')"]
        if self.scalars:
            cells = (f"COALESCE({values[i].number}, {_NAN})" for i in self.scalars)
            parts.append(f"pg_catalog.array_send({array(cells)})")
        if self.categories:
            cells = (f"COALESCE({category_hash(as_text(values[i]))}, {NO_CATEGORY})" for i in self.categories)
            parts.append(f"pg_catalog.array_send({array(cells)})")
        for i in self.blocks:
            all_nan = f"pg_catalog.decode(pg_catalog.repeat('ff', {self.dtype[str(i)].itemsize}), 'hex')"
            parts.append(f"COALESCE({self._send(self.attributes[i], values[i])}, {all_nan})")
        return _concatenate(parts)

    def _send(self, attribute: Attribute, operand: Operand) -> str:
        x, type_name = operand.sql, operand.type_name
        if attribute.kind == "vector":
            sent = f"{self._vector_schema}.{type_name}_send({x})"
            if attribute.column.modifier == attribute.width:
                return sent
            return f"CASE WHEN {self._vector_schema}.vector_dims({x}) {_EQUALS} {attribute.width} THEN {sent} END"
        floats = f"{x}::double precision[]"
        if type_name == "_numeric":
            floats = f"ARRAY(SELECT {number('numeric', 'element')} FROM pg_catalog.unnest({x}) element)"
        return (
            f"CASE WHEN pg_catalog.array_ndims({x}) {_EQUALS} 1 AND pg_catalog.cardinality({x}) {_EQUALS} "
            f"{attribute.width} THEN pg_catalog.array_send(pg_catalog.array_replace({floats}, NULL, {_NAN})) END"
        )

    def unpack(self, rows: Iterable[bytes]) -> Records:
        return np.frombuffer(b"".join(rows), self.dtype)

    def taken(self, source: "Packing", records: Records, positions: Sequence[int]) -> Records:
        """`records` of another packing in this one, whose attributes are at `positions` there."""
        if len(positions) == len(source.attributes):
            return records
        result = np.zeros(len(records), self.dtype)
        for group in ("scalars", "categories"):
            if places := [getattr(source, group).index(positions[i]) for i in getattr(self, group)]:
                self.cells(result, group)[:] = self.cells(records, group)[:, places]
        for i in self.blocks:
            self.cells(result, i)[:] = self.cells(records, positions[i])
        return result

    @staticmethod
    def cells(records: Records, field: str | int) -> NDArray[Any]:
        """(rows, width) view of "scalars", "categories", or the vector or array at a position."""
        return records[str(field)]["cells"]["value"]

    def values(self, records: Records, position: int) -> NDArray[np.float64]:
        """One attribute as (rows, width) floats, NaN where missing. Categories are numbered."""
        attribute = self.attributes[position]
        if attribute.kind == "category":
            hashes = self.cells(records, "categories")[:, self.categories.index(position)]
            return np.where(hashes == NO_CATEGORY, np.nan, np.unique(hashes, return_inverse=True)[1])[:, None]
        if attribute.kind == "scalar":
            cells = self.cells(records, "scalars")[:, [self.scalars.index(position)]]
        else:
            cells = self.cells(records, position)
        # In place, because one wide attribute can be the whole sample.
        values: NDArray[np.float64] = cells.astype(np.float64)
        values[np.isinf(values)] = np.nan
        values.clip(-1e100, 1e100, out=values)
        if attribute.metric == "cosine":
            values[~((values > 0) | (values < 0)).any(axis=1)] = np.nan
        return values


def _concatenate(parts: list[str]) -> str:
    """A balanced tree, because each || copies both sides."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return f"pg_catalog.byteacat({_concatenate(parts[:half])}, {_concatenate(parts[half:])})"
