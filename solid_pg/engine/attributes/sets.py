"""`jaccard` and `trigram`: the share of two sets' members that only one of them has.

A set's coordinates count its members' hashes in a few buckets, so their cosine only comes near the distance.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from solid_pg.engine.attributes.base import INTEGERS, TEXTS, Operand, Placement, Profile, op, when
from solid_pg.engine.attributes.labels import BYTEWISE, comparable, hashed, label, real_label
from solid_pg.engine.attributes.projected import Projected
from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import literal
from solid_pg.errors import NOT_READY, SolidError
from solid_pg.methods.arrays import Floats
from solid_pg.methods.distance.cordis import jaccard_matrix

_TRIGRAM_SCHEMA = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"
_MAY_INSTALL = """
SELECT has_database_privilege(current_database(), 'CREATE') AND NOT current_setting('transaction_read_only')::boolean
FROM pg_available_extensions WHERE name = 'pg_trgm'
"""


class Set(Projected):
    geometry = "set"
    textual = True
    measured_as_text = True
    buckets: ClassVar[int]
    """A power of 2, and several times a usual set's size, so that few members collide."""

    @property
    def declared_width(self) -> int:
        return self.buckets

    @property
    def space_metric(self) -> str:
        return "cosine"

    @property
    def fillable(self) -> bool:
        return False

    def _hashes(self, x: Operand) -> str:
        """A query for each distinct member's hash, as `solid_hash`."""
        raise NotImplementedError

    def mapped(self, x: Operand) -> str:
        buckets = f"ARRAY(SELECT {op('solid_hash', '&', str(self.width - 1))}::integer FROM ({self._hashes(x)}) m)"
        count = "pg_catalog.cardinality(pg_catalog.array_positions(solid_buckets, solid_bucket))::double precision"
        counts = f"ARRAY(SELECT {count} FROM pg_catalog.generate_series(0, {self.width - 1}) solid_bucket)"
        return when(self.has(x, ""), f"(SELECT {counts} FROM (SELECT {buckets} AS solid_buckets OFFSET 0) b)")

    def sampled_text(self, x: Operand) -> str:
        return when(self.has(x, ""), f"pg_catalog.array_to_string(ARRAY({self._hashes(x)}), ' ')")

    def distance_matrix(self, db: Database, texts: Sequence[str | None], most: int) -> Floats:
        return jaccard_matrix([np.array(text.split() if text else [], np.int64) for text in texts])

    def placement(self, profile: Profile) -> Placement:
        return Placement(np.zeros(self.width), math.sqrt(0.5 / self.scale), True)


class Tags(Set):
    kind = "tags"
    types = tuple(f"_{name}" for name in (*TEXTS, "enum", "uuid", *INTEGERS))
    metrics = ("jaccard",)
    buckets = 64
    expects = "A set is an array of one dimension."

    def _hashes(self, x: Operand) -> str:
        member = hashed(comparable(self.column, label(Operand("solid_member", x.type_name[1:]))))
        members = f"pg_catalog.unnest({x.sql}) solid_member WHERE solid_member IS NOT NULL"
        return f"SELECT DISTINCT {member} AS solid_hash FROM {members}"

    def invalid(self, x: Operand) -> str:
        return op(f"pg_catalog.array_ndims({x.sql})", ">", "1")

    def has(self, x: Operand, helper: str) -> str:
        return f"({x.sql} IS NOT NULL AND {_is_set(x.sql)})"

    @property
    def needs_helper(self) -> bool:
        return True

    def write_helper(self, functions: Functions, helper: str) -> None:
        """Functions of arrays use the elements' own equality. A loop over a few costs less than starting a query."""

        def each(x: str, then: str) -> str:
            first = op(f"pg_catalog.array_position({x}, {x}[i])", "=", "i")
            return f"""FOR i IN pg_catalog.array_lower({x}, 1) .. pg_catalog.array_upper({x}, 1) LOOP
        IF {first} AND {x}[i] IS NOT NULL THEN
            {then}
        END IF;
    END LOOP;"""

        apart, shared = (f"{name} := {op(name, '+', '1')};" for name in ("apart", "shared"))
        functions.plpgsql(
            helper,
            [f"{name} {self.column.sql_type}" for name in "ab"],
            "double precision",
            f"""DECLARE
    shared integer := 0;
    apart integer := 0;
BEGIN
    IF ({_is_set("a")} AND {_is_set("b")}) IS NOT TRUE THEN
        RETURN NULL;
    ELSIF NOT pg_catalog.arrayoverlap(a, b) THEN
        RETURN {literal(1.0)};
    END IF;
    {each("a", f"IF pg_catalog.array_position(b, a[i]) IS NULL THEN {apart} ELSE {shared} END IF;")}
    {each("b", f"IF pg_catalog.array_position(a, b[i]) IS NULL THEN {apart} END IF;")}
    RETURN {op("apart::double precision", "/", op("apart", "+", "shared"))};
END""",
            "IMMUTABLE STRICT PARALLEL SAFE",
        )

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        collated = self.column.type_name[1:] in TEXTS
        collation = f" COLLATE {self.column.collation or BYTEWISE}" if collated else ""
        return f"{helper}({t.sql}{collation}, {q.sql}{collation})"


def _is_set(x: str) -> str:
    """An array without members is missing."""
    members = op(f"pg_catalog.num_nonnulls(VARIADIC {x})", ">", "0")
    return f"{members} AND {op(f'pg_catalog.array_ndims({x})', '=', '1')}"


class Trigrams(Set):
    kind = "trigrams"
    types = TEXTS
    metrics = ("trigram",)
    buckets = 128
    expects = "Trigrams need a letter or a digit, and the database's LC_CTYPE says what a letter is."

    def configured(self, db: Database) -> Self:
        """pg_trgm is trusted, so whoever may create in the database may install it."""
        if not value(db, _TRIGRAM_SCHEMA):
            if not value(db, _MAY_INSTALL):
                raise SolidError(
                    f'the metric of "{self.name}" needs the extension pg_trgm',
                    "Run CREATE EXTENSION pg_trgm.",
                    NOT_READY,
                )
            db.rows(f"CREATE EXTENSION pg_trgm SCHEMA {self.column.vector_schema}")
            db.notice("installed the extension pg_trgm")
        column = replace(self.column, trigram_schema=value(db, _TRIGRAM_SCHEMA))
        return replace(super().configured(db), column=column)

    @staticmethod
    def _text(x: Operand) -> str:
        return f"({x.text} COLLATE {BYTEWISE})"

    def _trigrams(self, x: Operand) -> str:
        return f"{self.column.trigram_schema}.show_trgm({self._text(x)})"

    def _hashes(self, x: Operand) -> str:
        member = hashed(f"solid_member COLLATE {BYTEWISE}")
        return f"SELECT {member} AS solid_hash FROM pg_catalog.unnest({self._trigrams(x)}) solid_member"

    def _has_trigrams(self, x: Operand) -> str:
        """Without any, pg_trgm finds a text unlike itself. The first test is the fast one."""
        ascii_word = op(self._text(x), "~", "'[0-9A-Za-z]'")
        return f"({ascii_word} OR {op(f'pg_catalog.cardinality({self._trigrams(x)})', '>', '0')})"

    def invalid(self, x: Operand) -> str:
        return f"({' AND '.join(filter(None, (real_label(self, x), f'NOT {self._has_trigrams(x)}')))})"

    def has(self, x: Operand, helper: str) -> str:
        real = real_label(self, x) if any(self.placeholders) else None
        return f"({' AND '.join(filter(None, (f'{x.sql} IS NOT NULL', real, self._has_trigrams(x))))})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        similarity = f"{self.column.trigram_schema}.similarity({self._text(t)}, {self._text(q)})::double precision"
        return when(f"{self.has(t, helper)} AND {self.has(q, helper)}", op("1", "-", similarity))
