"""What vectors and arrays have in common: many numbers under l2, l1 or cosine."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from solid_pg.engine.attributes.base import EQUALS, INFINITY, Cells, Encoder, Member, Operand, Placement, Profile
from solid_pg.engine.attributes.numeric import Numeric, lengths, plausible
from solid_pg.engine.db.database import SAFE_PATH, Database
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import literal
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

_OPERATORS = {"l2": "<->", "l1": "<+>", "cosine": "<=>"}
_SUMS = {
    "l2": "sqrt(sum((x - y) ^ 2) * cardinality(a) / count(*))",
    "l1": "sum(abs(x - y)) * cardinality(a) / count(*)",
    "cosine": "1 - sum(x * y) / NULLIF(sqrt(sum(x * x)) * sqrt(sum(y * y)), 0)",
}
# Single precision can square magnitudes between this and its inverse.
_LARGEST_SINGLE = 1e15
# In single precision a cosine is off by about 1e-7, which is 1% of this scale.
_FINEST_COSINE = 1e-5


class Series(Numeric):
    metrics = tuple(_OPERATORS)
    geometry = "vector"

    def _operator(self, t: str, q: str) -> str:
        return f"({t} OPERATOR({self.column.vector_schema}.{_OPERATORS[self.metric]}) {q})"

    def write_helper(self, functions: Functions, helper: str) -> None:
        """Arrays without gaps go to pgvector. Others are compared on their shared elements, scaled up to all."""
        vector = f"::{self.column.vector_schema}.vector"
        whole = "array_ndims(a) = 1 AND array_ndims(b) = 1 AND " + " AND ".join(
            f"{literal(_LARGEST_SINGLE)} > ALL ({x}) AND {literal(-_LARGEST_SINGLE)} < ALL ({x})" for x in "ab"
        )
        bounded = ", ".join(f"LEAST(GREATEST({x}, -1e100), 1e100) + 1e-80 - 1e-80 AS {x}" for x in "xy")
        functions.plpgsql(
            helper,
            ["a double precision[]", "b double precision[]"],
            "double precision",
            f"""BEGIN
    IF cardinality(a) = 0 OR cardinality(b) = 0 THEN
        RETURN NULL;
    ELSIF cardinality(a) <> cardinality(b) THEN
        RAISE data_exception USING HINT = 'Give every value the same length.',
            MESSAGE = format('different array lengths %s and %s', cardinality(a), cardinality(b));
    ELSIF {"false" if self.extreme else whole} THEN
        RETURN NULLIF({self._operator("a" + vector, "b" + vector)}, 'NaN');
    END IF;
    RETURN (SELECT CASE WHEN distance < 1e-15 * {literal(self.scale)} THEN 0 ELSE distance END
            FROM (SELECT {_SUMS[self.metric]} AS distance
                  FROM (SELECT {bounded} FROM unnest(a, b) u(x, y)
                        WHERE abs(x) < {INFINITY} AND abs(y) < {INFINITY}) shared) summed);
END""",
            f"IMMUTABLE STRICT PARALLEL SAFE SET search_path = {SAFE_PATH}",
        )

    def measured(self, chunks: Iterable[Floats], scale: float) -> Self:
        magnitude = max((np.nanmax(np.abs(values)) for values in chunks), default=1.0)
        return replace(self, extreme=bool(self._needs_doubles(magnitude, scale)))

    def _needs_doubles(self, magnitude: float, scale: float) -> bool:
        nearly_parallel = self.metric == "cosine" and 0 < scale < _FINEST_COSINE
        return nearly_parallel or not 1 / _LARGEST_SINGLE < magnitude < _LARGEST_SINGLE

    def packed(self, x: Operand) -> str:
        """A value of the wrong length is packed like a NULL, as all NaN."""
        all_nan = f"pg_catalog.decode(pg_catalog.repeat('ff', {self.field_type(1).itemsize}), 'hex')"
        return f"COALESCE({self._sent(x)}, {all_nan})"

    def _sent(self, x: Operand) -> str:
        raise NotImplementedError

    @property
    def _factor(self) -> float:
        """What multiplies a value; under cosine, its direction."""
        return math.sqrt(0.5 / self.scale) if self.metric == "cosine" else 1 / self.scale

    def _offset(self, profile: Profile) -> float:
        return float(profile.get("low", 0)) if self.extreme else 0.0

    def placement(self, profile: Profile) -> Placement:
        cosine = self.metric == "cosine"
        return Placement(np.full(self.width, 0.0 if cosine else self._offset(profile)), self._factor, cosine)

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        [(_, profile, block)] = members
        factor, offset = self._factor, self._offset(profile)

        def encode(cells: Cells, matrix: Matrix) -> None:
            values = self.values(cells)
            cosine = self.metric == "cosine"
            matrix[:, block] = values * (factor / lengths(values))[:, None] if cosine else (values - offset) * factor

        return encode

    def _filled(self, block: Matrix, given: Floats, profile: Profile) -> Floats:
        """A network's outputs in the column's units. The elements that are `given` come back as 0."""
        values, known = block.astype(np.float64), ~np.isnan(given)
        if self.metric != "cosine":
            values = values * self.scale + self._offset(profile)
        else:
            values *= profile["length"] / self._factor
            # The network saw only a direction: bring its output to the size of the elements that are there.
            size = np.sqrt(np.nansum(given**2, axis=1) / np.sum(values**2 * known, axis=1))
            values *= np.where(np.isfinite(size), size, 1)[:, None]
        values = np.where(known, 0, plausible(values, profile))
        if profile["length"] and not profile["whole"]:
            room = np.maximum(profile["length"] ** 2 - np.nansum(given**2, axis=1), 0)
            stretch = np.sqrt(room / np.sum(values**2, axis=1))
            stretched = np.isfinite(stretch) & ((profile["length"] == 1) | ~known.any(axis=1))
            values *= np.where(stretched, stretch, 1)[:, None]
        return values

    def _by_length(self, given: str, fill: str, length: str, merged: str) -> str:
        """`merged` for a value of the right length. An empty one is missing, and any other stays as it is."""
        return f"""CASE WHEN {fill} IS NULL THEN {given}
                    WHEN COALESCE({length}, 0) {EQUALS} 0 THEN ({fill})::{self.column.sql_type}
                    WHEN {length} {EQUALS} {self.width} THEN {merged}
                    ELSE {given} END"""
