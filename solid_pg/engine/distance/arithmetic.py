"""Arithmetic in SQL that means the same under any `search_path`.

PL/pgSQL resolves operators in its caller's path, and setting the path for a call would cost more than the formula.
"""

from collections.abc import Iterable

from solid_pg.engine.attributes.base import Attribute
from solid_pg.engine.db.quoting import literal

FLOAT = "double precision"
PLUS, MINUS, TIMES, OVER, BELOW, ABOVE = (f" OPERATOR(pg_catalog.{symbol}) " for symbol in "+-*/<>")
ZERO, ONE = literal(0.0), literal(1.0)


def number(x: float) -> str:
    """A constant that takes its type from the double precision operand beside it."""
    return repr(float(x))


def total(terms: Iterable[str], indent: str = "") -> str:
    """The sum; with `indent`, one term to a line. Qualified operators have no precedence, hence the brackets."""
    separator = f"\n{indent}{PLUS.lstrip()}" if indent else PLUS
    return f"({separator.join(f'({term})' for term in terms) or ZERO})"


def times(term: str, factor: float) -> str:
    return term if factor == 1 else f"{term}{TIMES}{number(factor)}"


def flushed(distance: str) -> str:
    """Rounds off what FLOOR added to each difference, so that equal rows are at exactly 0."""
    return f"({distance}{PLUS}1e-30{MINUS}1e-30)"


def below(x: str, limit: float) -> str:
    """`x`, or NULL if it is NaN or not below the limit. It is evaluated once."""
    return f"NULLIF(LEAST({x}, {number(limit)}), {number(limit)})"


def capped(attribute: Attribute, metric: str) -> str:
    """An attribute's unscaled distance made finite, or NULL."""
    largest = number(attribute.largest)
    known = f"{metric}{BELOW}'Infinity'" if attribute.can_be_nan else f"{metric} IS NOT NULL"
    return f"CASE WHEN {metric}{BELOW}{largest} THEN {metric} WHEN {known} THEN {largest} END"


def unless_zero(weight: str, term: str) -> str:
    """The term, which is not evaluated if its weight is 0. The planner drops it then, if the weight is a constant."""
    return f"CASE WHEN {weight}{ABOVE}0 THEN {term} ELSE {ZERO} END"
