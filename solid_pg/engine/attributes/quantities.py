"""Between a column of numbers, times or money and double precision, in both directions."""

from typing import Any

import numpy as np

from solid_pg.engine.attributes.base import DAY, INTEGERS, TIMES, Attribute, Coded, Operand, Profile, op, when
from solid_pg.engine.attributes.numeric import CENT, as_double, bigints, is_finite, plausible
from solid_pg.engine.attributes.placeholders import real_number
from solid_pg.methods.arrays import Floats

# With at most this many values, each seen twice on average, a column is a list of choices: stars, sizes or doses.
_FEW = 32
# One value in this share of the rows, such as an amount of 0, is a case of its own.
_SPIKE = 0.1


def number(attribute: Attribute, x: Operand) -> str:
    """SQL for a value as double precision; NULL for a placeholder."""
    double = as_double(x.sql, x.type_name)
    return when(real_number(double, attribute.placeholders), double)


def profile_of(numbers: Floats) -> Profile:
    """What `realistic` needs to know of a column's values."""
    if not len(numbers):
        return {}
    values, counts = np.unique(numbers, return_counts=True)
    profile: Profile = {"low": values[0].item(), "high": values[-1].item(), "whole": bool((values % 1 == 0).all())}
    top = int(counts.argmax())
    if len(values) <= min(_FEW, len(numbers) / 2):
        profile["values"] = values.tolist()
    elif counts[top] >= max(3, _SPIKE * len(numbers)):
        below, spike, above = values[np.clip([top - 1, top, top + 1], 0, len(values) - 1)].tolist()
        profile["spike"] = {"value": spike, "below": below, "above": above, "most": 2 * int(counts[top]) > len(numbers)}
    return profile


def realistic(numbers: Floats, profile: Profile) -> Floats:
    """Estimates moved to values that the column could hold."""
    if "values" in profile:
        values = np.array(profile["values"], float)
        return values[np.searchsorted(values[1:] / 2 + values[:-1] / 2, numbers)]
    if spike := profile.get("spike"):
        below, value, above = spike["below"], spike["value"], spike["above"]
        # An estimate between the value of most rows and the next is that value, diluted by the others.
        reach = 0.9 if spike["most"] else 0.5
        near = (value + reach * (below - value) <= numbers) & (numbers <= value + reach * (above - value))
        beyond = np.where(numbers < value, np.minimum(numbers, below), np.maximum(numbers, above))
        numbers = np.where(near, value, beyond)
    return plausible(numbers, profile)


def written(numbers: Floats, type_name: str, whole: bool) -> list[Any]:
    """Numbers as the input of a column's type; money in its smallest coin, which `merged` converts."""
    if type_name == "date":
        return list(np.datetime_as_string(np.round(numbers / DAY).astype("datetime64[D]")))
    if type_name in TIMES:
        return list(np.datetime_as_string(np.round(numbers * 1e6).astype("datetime64[us]"), timezone="UTC"))
    if type_name == "time":
        return [text[11:] for text in np.datetime_as_string(np.round(numbers * 1e6).astype("datetime64[us]"))]
    if type_name == "interval":
        days = np.trunc(numbers / DAY)
        return [f"P{day:.0f}DT{rest:.6f}S" for day, rest in zip(days, numbers - days * DAY, strict=True)]
    if type_name == "money":
        return bigints(np.round(numbers * 100))
    if type_name == "int8":
        return bigints(np.round(numbers))
    return [round(x) for x in numbers.tolist()] if whole or type_name in INTEGERS else list(numbers.tolist())


class Quantity(Coded):
    """An attribute whose column holds one number, time or amount of money."""

    @property
    def query_type(self) -> tuple[str, str]:
        """A query for 2.5 suits an integer column too."""
        return ("double precision", "float8") if self.column.type_name in INTEGERS else super().query_type

    @property
    def lossy(self) -> bool:
        return self.column.type_name in ("numeric", "money")

    def merged(self, given: str, fill: str) -> str:
        if self.column.type_name == "money":
            return f"COALESCE({op(CENT, '*', f'({fill})::bigint')}, {given})"
        merged = super().merged(given, fill)
        if not self.lossy:
            return merged
        real = real_number(as_double(given, "numeric"), self.placeholders)
        kept = is_finite(given, "numeric") + (f" AND {real} IS NOT FALSE" if real else "")
        return f"CASE WHEN {kept} THEN {given} ELSE {merged} END"
