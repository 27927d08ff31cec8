"""What scalars, vectors and arrays have in common: numbers, whose fills stay within the sampled range."""

from collections.abc import Iterable

import numpy as np

from solid_pg.engine.attributes.base import INTEGERS, NUMBERS, Cells, Coded, Profile, op, when
from solid_pg.methods.arrays import Floats

_LARGEST_BIGINT = 2**63 - 1


class Numeric(Coded):
    def values(self, cells: Cells) -> Floats:
        # In place, because one wide attribute can be the whole sample.
        values: Floats = cells.astype(np.float64)
        values[np.isinf(values)] = np.nan
        values.clip(-1e100, 1e100, out=values)
        if self.metric == "cosine":
            values[~((values > 0) | (values < 0)).any(axis=1)] = np.nan
        return values

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        low, high, whole, parts = np.inf, -np.inf, True, []
        for values in chunks:
            known = values[~np.isnan(values)]
            low, high = min(low, known.min()), max(high, known.max())
            whole = whole and bool((known == np.round(known)).all())
            parts.append(lengths(values))
        if not parts:
            return {}
        found = np.concatenate(parts)
        unit = self.width > 1 and bool(np.median(np.abs(found - 1)) < 2e-3)
        return {
            "low": float(low),
            "high": float(high),
            "whole": whole,
            "length": 1.0 if unit else float(found.mean()) if self.metric == "cosine" else 0.0,
        }


# The cast of money to a number goes by lc_monetary. This is the smallest coin under any, as a constant.
_ONE = "'1'::pg_catalog.money"
_HIGH, _LOW = (f"pg_catalog.get_byte(pg_catalog.cash_send({_ONE}), {place})" for place in (6, 7))
CENT = op(_ONE, "/", op(op(_HIGH, "*", "256"), "+", _LOW))


def as_double(x: str, type_name: str) -> str:
    """SQL for a quantity as double precision: a time in seconds, and money in hundreds of its smallest coin."""
    if type_name == "numeric":
        below = f"WHEN pg_catalog.abs({x}) OPERATOR(pg_catalog.<)"
        return f"CASE {below} 1e-300 THEN 0 {below} 1e300 THEN {x}::double precision END"
    if type_name == "money":
        return op(op(x, "/", CENT), "/", 100)
    if type_name == "timestamptz":
        x = f"pg_catalog.timezone('UTC', {x})"
    seconds = f"pg_catalog.date_part('epoch', {x})"
    if type_name == "date":  # A later date than any timestamp would raise an error.
        return when(op(x, "<", "'294000-01-01'::pg_catalog.date"), seconds)
    return f"{x}::double precision" if type_name in NUMBERS else seconds


def is_finite(x: str, type_name: str) -> str:
    """SQL that tests a number in its own type."""
    return f"{x} IS NOT NULL" if type_name in INTEGERS else f"pg_catalog.abs({x}) OPERATOR(pg_catalog.<) 'Infinity'"


def lengths(values: Floats) -> Floats:
    """Each row's l2 norm, scaled up from the elements that it has."""
    return np.asarray(np.sqrt(np.nansum(values**2, axis=1) / np.mean(~np.isnan(values), axis=1)))


def plausible(values: Floats, profile: Profile) -> Floats:
    values = np.clip(values, profile["low"], profile["high"])
    return np.round(values) + 0.0 if profile["whole"] else values


def bigints(values: Floats) -> list[int]:
    """The largest bigint rounds up as a double."""
    return [min(int(number), _LARGEST_BIGINT) for number in values.tolist()]
