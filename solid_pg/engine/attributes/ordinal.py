"""`ordinal`: labels in an order, measured by the steps between them."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import INTEGERS, TEXTS, Cells, Coded, Operand, Profile, when
from solid_pg.engine.attributes.labels import comparable, comparables, label, real_label
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.quoting import array, literal
from solid_pg.errors import SolidError
from solid_pg.methods.space import Matrix

_ENUM = "SELECT ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = $1::regtype ORDER BY enumsortorder)"


class Ordinal(Scalar):
    types = (*TEXTS, *INTEGERS, "enum")
    metrics = ("ordinal",)
    expects = "An ordinal's labels are those of its list, or those that its enum had at the fit."

    def configured(self, db: Database) -> Self:
        enum = value(db, _ENUM, self.column.sql_type) if self.column.type_name == "enum" else None
        given = enum if self.parameter is None else self.parameter
        hint = f'List each label once, in order, as in {{"{self.name}": ["low", "mid", "top"]}}.'
        if not isinstance(given, list) or not given or not all(type(x) in (str, int) for x in given):
            raise SolidError(f'the ordinal "{self.name}" needs a list of labels', hint)
        limits.at_most(f'the number of labels of "{self.name}"', len(given), limits.LABELS, "Store a number instead.")
        levels = [str(x) for x in given]
        for stray in (x for x in levels if enum is not None and x not in enum):
            raise SolidError(f'"{stray}" is not a label of {self.column.type_label}', hint)
        distinct = f"SELECT count(DISTINCT {comparable(self.column, 'l')}) FROM unnest($1::text[]) l"
        if value(db, distinct, list(levels)) < len(levels):
            raise SolidError(f'the list of "{self.name}" repeats a label', hint)
        return replace(self, levels=levels)

    @property
    def query_type(self) -> tuple[str, str]:
        return self.column.sql_type, self.column.type_name

    @property
    def can_be_nan(self) -> bool:
        return False

    def _position(self, x: Operand, levels: str, key: str) -> str:
        """Blank text is in no list, so it needs no test."""
        real = real_label(self, x) if set(self.placeholders) & set(self.levels) else None
        return when(real, f"pg_catalog.array_position({levels}, {key})::double precision")

    def mapped(self, x: Operand) -> str:
        return self._position(x, comparables(self.column, self.levels), comparable(self.column, label(x)))

    def measurable(self, x: Operand) -> str:
        """An enum's text is not immutable, but its values are."""
        if x.type_name != "enum":
            return self.mapped(x)
        cast = f"::{self.column.sql_type}"
        return self._position(x, array(literal(level) + cast for level in self.levels), x.sql + cast)

    def invalid(self, x: Operand) -> str:
        tests = (f"{x.sql} IS NOT NULL", real_label(self, x), f"{self.mapped(x)} IS NULL")
        return f"({' AND '.join(filter(None, tests))})"

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        return [self.levels[place - 1] for place in np.round(self.numbers(block, profile)).astype(int)]

    @property
    def lossy(self) -> bool:
        return True

    def merged(self, given: str, fill: str) -> str:
        return Coded.merged(self, given, fill)
