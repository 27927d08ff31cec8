"""A column of any type, measured by a function of the user's. It has no coordinates, and travels as text."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from solid_pg.engine.attributes.base import FLOOR, TEXTS, Attribute, Operand, when
from solid_pg.engine.attributes.labels import real_label
from solid_pg.engine.attributes.numeric import as_double
from solid_pg.engine.attributes.placeholders import real_number
from solid_pg.engine.db.database import EXACT_TEXT, Database, changed, value
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import literal
from solid_pg.errors import WRONG_TYPE, SolidError
from solid_pg.methods.arrays import Floats

# The pairs of this many values are measured in both orders.
_BOTH_WAYS = 30
# Rounding stays below this share of the mean distance, even through an arccosine in single precision.
_TOLERANCE = 0.01
# A function may fail on a few odd values, such as an empty text.
_ODD = 0.1


def as_caller(db: Database) -> AbstractContextManager[None]:
    """As `caller_path`, with settings under which a value's text gives the value back.

    The order of day and month stays the caller's, in which their filter may write a date.
    """
    return changed(db.rows, EXACT_TEXT | {"DateStyle": "ISO", "bytea_output": "hex", "search_path": db.caller_path})


class Custom(Attribute):
    kind = "custom"
    textual = True
    measured_as_text = True

    @property
    def needs_helper(self) -> bool:
        return True

    def _real(self, x: Operand) -> str | None:
        if not self.placeholders:
            return None
        if x.type_name in (*TEXTS, "enum", "uuid"):
            return real_label(self, x)
        return real_number(as_double(x.sql, x.type_name), self.placeholders)

    def write_helper(self, functions: Functions, helper: str) -> None:
        real = (self._real(Operand(name, self.column.type_name)) for name in "ab")
        functions.sql(
            helper,
            [f"{name} {self.column.sql_type}" for name in "ab"],
            "double precision",
            when(
                " AND ".join(filter(None, ("num_nulls(a, b) = 0", *real))),
                f"abs({self.metric}(a, b)::double precision) + {literal(FLOOR)}",
            ),
        )

    def has(self, x: Operand, helper: str) -> str:
        return f"({' AND '.join(filter(None, (super().has(x, helper), self._real(x))))})"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        return f"{helper}({t.sql}, {q.sql})"

    def sampled_text(self, x: Operand) -> str:
        return when(self._real(x), x.text)

    def distance_matrix(self, db: Database, texts: Sequence[str | None], most: int) -> Floats:
        rows = np.flatnonzero([text is not None for text in texts])[:most]
        with as_caller(db):
            distances = value(
                db,
                f"""WITH v AS MATERIALIZED (SELECT x::{self.column.sql_type} AS x, i
                                            FROM pg_catalog.unnest($1::pg_catalog.text[]) WITH ORDINALITY u(x, i))
                    SELECT ARRAY(SELECT {self.metric}(a.x, b.x)::double precision
                                 FROM v a JOIN v b ON a.i OPERATOR(pg_catalog.<=) GREATEST(b.i, {_BOTH_WAYS})
                                 ORDER BY a.i, b.i)""",
                [texts[row] for row in rows],
            )
        places = np.arange(1, len(rows) + 1)
        measured = np.full((len(rows), len(rows)), np.nan)
        measured[places[:, None] <= np.maximum(places, _BOTH_WAYS)] = np.abs(np.array(distances, dtype=np.float64))
        measured[np.isinf(measured)] = np.nan
        self._check(measured)
        matrix = np.full((len(texts), len(texts)), np.nan)
        matrix[np.ix_(rows, rows)] = np.triu(measured) + np.triu(measured, 1).T
        return matrix

    def _check(self, measured: Floats) -> None:
        if np.isnan(measured).all():
            return
        tolerance, itself = _TOLERANCE * np.nanmean(measured), measured.diagonal()
        few = measured[:_BOTH_WAYS, :_BOTH_WAYS]
        if np.mean(itself > tolerance) > _ODD:
            reason = f"it puts a value at {np.nanmax(itself):.3g} from itself"
            hint = "For a similarity s from 0 to 1, give a function that returns 1 - s."
        elif np.mean(np.abs(few - few.T) > tolerance) > _ODD:
            reason, hint = "it changes when its arguments are swapped", "Give the mean of both orders."
        else:
            return
        raise SolidError(f'function {self.metric} is not a distance for "{self.name}": {reason}', hint, WRONG_TYPE)
