"""Values that stand for "unknown": blank text, and numbers such as -999."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.attributes.base import DAY, INTEGERS, QUANTITIES, TEXTS, TIMES, Attribute, op
from solid_pg.engine.attributes.numeric import as_double
from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.quoting import array, literal
from solid_pg.engine.db.relation import Column
from solid_pg.errors import WRONG_TYPE, SolidError
from solid_pg.methods.arrays import Floats

BLANK = ""

# The codes of surveys and instruments, and the ends of the integer types.
_CODE = re.compile(r"-[1789]|-?(9+[6789]|77+|88+)(\.9+)?|-?(3276[78]|214748364[78])|65535")
_DATES = np.array(["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01", "9999-01-01", "9999-12-31"])
# A placeholder is this many ranges from the other values. A few values, such as three prices, can be far apart anyway.
_FAR, _FAR_FROM_FEW, _FEW = 2, 8, 10


def found(numbers: Floats, type_name: str) -> list[float]:
    """The placeholders among a quantity's finite values."""
    values, counts = np.unique(numbers, return_counts=True)
    if type_name in TIMES:
        coded = np.isin(values // DAY, _DATES.astype("datetime64[D]").astype(np.int64))
    else:
        digits = 6 if type_name == "float4" else 15
        coded = np.zeros(len(values), bool)
        for i in {*range(len(values))[:_FEW], *range(len(values))[-_FEW:]}:
            coded[i] = type_name != "interval" and bool(_CODE.fullmatch(f"{values[i]:.{digits}g}"))
    others = values[~coded]
    if not len(others):
        return []
    low, high = others[0], others[-1]
    gaps = np.maximum(low - values, values - high)
    far = (len(others) > 1) & (gaps > (_FAR if len(others) >= _FEW else _FAR_FROM_FEW) * (high - low))
    # However wide the range of amounts, -99 is not one of them.
    negative = (type_name not in TIMES) & (low >= 0) & (values <= -77) & (counts > 1)
    return list(values[coded & (far | negative)].tolist())


def _is_text(attribute: Attribute) -> bool:
    return attribute.column.type_name in (*TEXTS, "enum", "uuid") or attribute.metric in ("category", "ordinal")


def parsed(db: Database, attribute: Attribute, given: object) -> list[Any]:
    """An entry of `missing`, as the texts or numbers that the attribute's SQL compares with."""
    column = attribute.column
    if not isinstance(given, list) or not all(isinstance(x, str | int | float) for x in given):
        raise SolidError(f'missing for "{column.name}" must be a list of values', 'Write it as in {"age": [-999]}.')
    limits.at_most(f'the number of missing values of "{column.name}"', len(given), limits.PLACEHOLDERS, "Name fewer.")
    if given and column.type_name not in (*QUANTITIES, *TEXTS, "time", "enum", "uuid"):
        raise SolidError(
            f'column "{column.name}", of type {column.type_label}, cannot have placeholders',
            "Store NULL for what is missing.",
            WRONG_TYPE,
        )
    if _is_text(attribute):
        return [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in given]
    numbers = [_number(db, column, x) for x in given]
    return [number for number in numbers if number is not None and math.isfinite(number)]


def _number(db: Database, column: Column, given: str | float) -> float | None:
    """A time is given as text, or in seconds."""
    if isinstance(given, str):
        sql_type = "numeric" if column.type_name in INTEGERS else column.sql_type
        number = value(db, f"SELECT float8send({as_double(f'$1::{sql_type}', column.type_name)})", given)
        return None if number is None else float(np.frombuffer(number, ">f8")[0])
    if abs(given) > 1e300:
        return None
    return float(np.float32(given) if column.type_name == "float4" else given)


def default(attribute: Attribute) -> list[Any]:
    return [BLANK] if attribute.column.type_name in TEXTS else []


def real_number(number: str, placeholders: Sequence[float]) -> str | None:
    """SQL that is true unless a double precision is a placeholder. None if there is nothing to test."""
    if len(placeholders) > 1:
        return op(number, "<>", f"ALL ({array(literal(float(x)) for x in placeholders)})")
    return op(number, "<>", placeholders[0]) if placeholders else None


def not_blank(text: str) -> str:
    """Most texts start above the space, and pass without being trimmed."""
    trimmed = f"pg_catalog.octet_length(pg_catalog.btrim({text}, E' \\t\\n\\r'))"
    return f"({op(f'pg_catalog.ascii({text})', '>', '32')} OR {op(trimmed, '>', '0')})"


def shown(attribute: Attribute, placeholder: str | float) -> str:
    """For a notice."""
    if isinstance(placeholder, str):
        return f'"{placeholder}"' if placeholder else "blank text"
    if attribute.column.type_name in TIMES and abs(placeholder) < 1e12:
        return str(np.datetime64(int(placeholder // DAY), "D"))
    return f"{placeholder:.{6 if attribute.column.type_name == 'float4' else 15}g}"
