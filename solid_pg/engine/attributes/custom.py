"""A column of any type, measured by a function of the user's. It has no coordinates, and travels as text."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine.attributes.base import FLOOR, Attribute, Operand
from solid_pg.engine.db.database import Database, caller_path, value
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import literal
from solid_pg.methods.arrays import Floats


class Custom(Attribute):
    kind = "custom"
    textual = True

    @property
    def needs_helper(self) -> bool:
        return True

    def write_helper(self, functions: Functions, helper: str) -> None:
        functions.sql(
            helper,
            [f"{name} {self.column.sql_type}" for name in "ab"],
            "double precision",
            f"CASE WHEN num_nulls(a, b) = 0 THEN abs({self.metric}(a, b)::double precision) + {literal(FLOOR)} END",
        )

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        return f"{helper}({t.sql}, {q.sql})"

    def distance_matrix(self, db: Database, texts: Sequence[str | None], most: int) -> Floats:
        """The distances between the first `most` values that are present; NaN for all other pairs."""
        rows = np.flatnonzero([text is not None for text in texts])[:most]
        with caller_path(db):
            distances = value(
                db,
                f"""WITH v AS MATERIALIZED (SELECT x::{self.column.sql_type} AS x, i
                                            FROM pg_catalog.unnest($1::pg_catalog.text[]) WITH ORDINALITY u(x, i))
                    SELECT ARRAY(SELECT {self.metric}(a.x, b.x)::double precision
                                 FROM v a JOIN v b ON a.i OPERATOR(pg_catalog.<) b.i ORDER BY a.i, b.i)""",
                [texts[row] for row in rows],
            )
        measured = np.abs(np.array(distances, dtype=np.float64))
        first, second = (rows[side] for side in np.triu_indices(len(rows), 1))
        matrix = np.full((len(texts), len(texts)), np.nan)
        matrix[first, second] = matrix[second, first] = np.where(np.isfinite(measured), measured, np.nan)
        return matrix
