"""Arrays of numbers, whose elements can be missing one by one."""

from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import EQUALS, NAN, NUMBERS, Cells, Operand, Profile, sent_array
from solid_pg.engine.attributes.numeric import as_double, bigints, is_finite
from solid_pg.engine.attributes.series import Series
from solid_pg.engine.db.numerals import number_lists
from solid_pg.methods.space import Matrix

_FARTHEST_SINGLE = 100  # scales from the origin, at which single precision keeps five digits of a difference


def _nested(x: str) -> str:
    return f"pg_catalog.array_ndims({x}) OPERATOR(pg_catalog.>) 1"


class Array(Series):
    kind = "array"
    types = tuple(f"_{name}" for name in NUMBERS)

    @property
    def declared_width(self) -> int | None:
        return None

    def width_of(self, x: str) -> str:
        return f"CASE WHEN {_nested(x)} THEN -1 ELSE pg_catalog.cardinality({x}) END"

    @property
    def query_type(self) -> tuple[str, str]:
        return super().query_type if self.column.type_name == "_float4" else ("double precision[]", "_float8")

    @property
    def needs_helper(self) -> bool:
        return True

    def has(self, x: Operand, helper: str) -> str:
        return f"({self.distance(x, x, helper)} IS NOT NULL)"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        return f"{helper}({t.sql}::double precision[], {q.sql}::double precision[])"

    def _needs_doubles(self, magnitude: float, scale: float) -> bool:
        """Unlike a vector, an array can hold small differences far from the origin."""
        far = self.metric != "cosine" and magnitude > _FARTHEST_SINGLE * scale
        return far or super()._needs_doubles(magnitude, scale)

    def field_type(self, members: int) -> np.dtype[Any]:
        return sent_array(">f8", self.width)

    def mapped(self, x: Operand) -> str:
        floats = f"{x.sql}::double precision[]"
        if x.type_name == "_numeric":
            floats = f"ARRAY(SELECT {as_double('element', 'numeric')} FROM pg_catalog.unnest({x.sql}) element)"
        return f"CASE WHEN {self.width_of(x.sql)} {EQUALS} {self.width} THEN {floats} END"

    def _sent(self, x: Operand) -> str:
        return f"pg_catalog.array_send(pg_catalog.array_replace({self.mapped(x)}, NULL, {NAN}))"

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        """The present elements are 0 here, and `merged` takes them from the row itself."""
        values = self._filled(block, self.values(cells), profile)
        if self.column.type_name == "_int8":
            return [f"{{{','.join(map(str, bigints(row)))}}}" for row in values]
        return number_lists(values, "{}", 17)

    @property
    def lossy(self) -> bool:
        return True

    def merged(self, given: str, fill: str) -> str:
        sql_type = self.column.sql_type
        filled = f"({fill})::{sql_type}"
        # An array of zeros has no direction, so all of it is missing.
        zeros = f"(SELECT pg_catalog.bool_and(e.x {EQUALS} 0) FROM pg_catalog.unnest({given}) e(x))"
        elements = f"""ARRAY(SELECT CASE WHEN {is_finite("e.x", self.column.type_name[1:])} THEN e.x ELSE e.y END
                             FROM ROWS FROM (pg_catalog.unnest({given}), pg_catalog.unnest({filled})) e(x, y))"""
        merged = f"""CASE WHEN {_nested(given)} THEN {given}
                         {f"WHEN {zeros} THEN {filled}" if self.metric == "cosine" else ""}
                         WHEN pg_catalog.array_lower({given}, 1) {EQUALS} 1 THEN {elements}
                         ELSE pg_catalog.concat(pg_catalog.array_dims({given}), '=', {elements})::{sql_type} END"""
        return self._by_length(given, fill, f"pg_catalog.cardinality({given})", merged)
