"""A first look at the values as they are stored, before any metric has mapped them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.engine.attributes.base import NAN, QUANTITIES, TEXTS, Attribute, Operand, sent_array
from solid_pg.engine.attributes.labels import real_label
from solid_pg.engine.attributes.numeric import as_double
from solid_pg.engine.attributes.packing import operands
from solid_pg.engine.attributes.placeholders import BLANK
from solid_pg.engine.attributes.sampling import Sampler
from solid_pg.engine.db.quoting import array
from solid_pg.methods.arrays import Floats

# Finds a placeholder or an outlier that one row in a thousand has, 99 times in 100.
_ROWS = 5_000
_ABSENT, _PLAIN, _BLANK, _INVALID = range(4)


@dataclass(frozen=True)
class Look:
    """One column in the rows looked at."""

    numbers: Floats | None
    """A quantity's finite values, sorted."""
    present: int = 0
    blank: int = 0
    invalid: int = 0


def _cell(attribute: Attribute, x: Operand) -> str:
    """A quantity as a number, and any other value as its state."""
    if x.type_name in QUANTITIES and attribute.invalid(x) is None:
        return f"COALESCE({as_double(x.sql, x.type_name)}, {NAN})"
    filled = real_label(replace(attribute, placeholders=[BLANK]), x) if x.type_name in TEXTS else "true"
    return f"""CASE WHEN {x.sql} IS NULL THEN {_ABSENT} WHEN {attribute.invalid(x) or "false"} THEN {_INVALID}
                    WHEN {filled} THEN {_PLAIN} ELSE {_BLANK} END::double precision"""


def look(sampler: Sampler, attributes: Sequence[Attribute]) -> dict[str, Look]:
    """By name. Vectors, booleans and the like hold no surprise, and are left out."""
    values = dict(zip((a.name for a in attributes), operands(attributes, "t"), strict=True))
    chosen = [a for a in attributes if a.column.type_name in QUANTITIES + TEXTS or a.invalid(values[a.name])]
    if not chosen or sampler.empty:
        return {}
    rows = sampler.draw(chosen, f"pg_catalog.array_send({array(_cell(a, values[a.name]) for a in chosen)}) AS c", _ROWS)
    cells = np.frombuffer(b"".join(row["c"] for row in rows), sent_array(">f8", len(chosen)))["cells"]["value"]
    looks = {}
    for attribute, column in zip(chosen, cells.T.astype(np.float64), strict=True):
        if attribute.column.type_name in QUANTITIES and attribute.invalid(values[attribute.name]) is None:
            looks[attribute.name] = Look(np.sort(column[np.isfinite(column)]).clip(-1e100, 1e100))
        else:
            counts = np.bincount(column.astype(int), minlength=4).tolist()
            looks[attribute.name] = Look(None, len(column) - counts[_ABSENT], counts[_BLANK], counts[_INVALID])
    return looks
