"""Rows as fixed-width bytes: the fast way from SQL into numpy."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine.attributes.base import Attribute, Cells, Coded, Operand
from solid_pg.engine.attributes.category import Category
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.db.quoting import array, ident
from solid_pg.methods.arrays import Floats

Records = NDArray[np.void]
_POOLED = (Scalar.kind, Category.kind)


def operands(attributes: Iterable[Attribute], row: str) -> list[Operand]:
    """The attributes' columns in a row of the table."""
    return [Operand(f"{row}.{ident(a.name)}", a.column.type_name) for a in attributes]


class Packing:
    """The layout of one packed row: a field for all scalars, one for all categories, then one for each other attribute.

    Attributes are known by their positions. Custom ones are not packed.
    """

    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self.attributes = attributes
        self.coded = {i: a for i, a in enumerate(attributes) if isinstance(a, Coded)}
        self.customs = [i for i in range(len(attributes)) if i not in self.coded]
        pools = {kind: [i for i, a in self.coded.items() if a.kind == kind] for kind in _POOLED}
        self.fields = {name: members for name, members in pools.items() if members}
        self.fields |= {str(i): [i] for i, a in self.coded.items() if a.kind not in pools}
        self._places = {i: (name, place) for name, members in self.fields.items() for place, i in enumerate(members)}
        types = [(name, self.coded[members[0]].field_type(len(members))) for name, members in self.fields.items()]
        self.dtype = np.dtype([("mark", "V1"), *types])

    def sql(self, values: Sequence[Operand]) -> str:
        """The expression that packs one value of each attribute, safe under any `search_path`."""
        cells = {name: [self.coded[i].packed(values[i]) for i in members] for name, members in self.fields.items()}
        fields = (f"pg_catalog.array_send({array(x)})" if name in _POOLED else x[0] for name, x in cells.items())
        return _concatenate(["pg_catalog.decode('00', 'hex')", *fields])

    def row_sql(self, row: str) -> str:
        """The expression that packs a row of the table."""
        return self.sql(operands(self.attributes, row))

    def unpack(self, rows: Iterable[bytes]) -> Records:
        return np.frombuffer(b"".join(rows), self.dtype)

    def taken(self, source: "Packing", records: Records, positions: Sequence[int]) -> Records:
        """`records` of another packing in this one, whose attributes are at `positions` there."""
        if len(positions) == len(source.attributes):
            return records
        result = np.zeros(len(records), self.dtype)
        for i in self.coded:
            self.cells(result, i)[:] = source.cells(records, positions[i])
        return result

    @staticmethod
    def field(records: Records, name: str) -> Cells:
        """A view of one field's cells."""
        return records[name]["cells"]["value"]

    def cells(self, records: Records, position: int) -> Cells:
        """A view of one attribute's cells."""
        name, place = self._places[position]
        return self.field(records, name)[:, place : place + self.attributes[position].width]

    def values(self, records: Records, position: int) -> Floats:
        """One attribute as (rows, width) floats, NaN where missing."""
        return self.coded[position].values(self.cells(records, position))


def _concatenate(parts: list[str]) -> str:
    """A balanced tree, because each || copies both sides."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return f"pg_catalog.byteacat({_concatenate(parts[:half])}, {_concatenate(parts[half:])})"


def layout(attributes: Sequence[Attribute]) -> str:
    """Tells whether a generated function packs rows as a stored network expects them."""
    described = [(a.name, a.kind, a.column.type_name, a.width) for a in attributes]
    maps = [(a.option, a.origin, a.unit, a.levels, a.placeholders, a.own_equality) for a in attributes]
    return hashlib.sha256(repr((described, maps)).encode()).hexdigest()[:16]
