"""Python values as the JSON of a query, in forms that mean the same under any settings of the connection."""

import json
import math
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from solid_pg.errors import WRONG_TYPE, SolidError

# Up to here a float holds every whole number.
_WHOLE = 2**53


def to_json(values: Mapping[str, Any]) -> str:
    """Values by column as JSON, in which None and NaN are null."""
    return json.dumps({name: _plain(name, value) for name, value in values.items()}, ensure_ascii=False)


def of_instance(values: Mapping[str, Any]) -> dict[str, Any]:
    """An unsaved instance's values. It may have fields of any type, such as a file, so those go as their text."""

    def plain_or_text(name: str, value: Any) -> Any:
        try:
            return _plain(name, value)
        except SolidError:
            return str(value)

    return {name: plain_or_text(name, value) for name, value in values.items()}


def _plain(name: str, value: Any) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, bytes | memoryview):
        return f"\\x{value.hex()}"
    if hasattr(value, "tolist"):
        # NumPy would give nanosecond times as integers.
        unit = {"M": "datetime64[us]", "m": "timedelta64[us]"}.get(getattr(getattr(value, "dtype", None), "kind", ""))
        value = (value.astype(unit) if unit else value).tolist()
    elif hasattr(value, "to_text"):
        return value.to_text()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, dict):
        return {str(key): _plain(name, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return _plain_list(name, value)
    if isinstance(value, set | frozenset) and all(isinstance(tag, str) for tag in value):
        return sorted(value)
    if isinstance(value, float | Decimal):
        return _plain_number(name, value)
    if (value == value) is not True:  # pandas' NaT and NA
        return None
    if isinstance(value, date | time | UUID):
        return str(value)
    if isinstance(value, timedelta):
        return f"P{value.days}DT{value.seconds}.{value.microseconds:06}S"
    raise SolidError(
        f'the value of "{name}" has the unsupported type {type(value).__name__}',
        "Use a number, a string, a date, a list or a NumPy array.",
        WRONG_TYPE,
    )


def _plain_number(name: str, value: float | Decimal) -> float | str | None:
    """A whole number has no decimal point, so that an integer column takes it: pandas makes floats of such columns."""
    if math.isinf(value):
        raise SolidError(f'the value of "{name}" is infinite', "Use None or NaN for a missing value.")
    if math.isnan(value):
        return None
    if math.fabs(value) <= _WHOLE and value == int(value):
        return int(value)
    return str(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) != value else float(value)


def _plain_list(name: str, values: Sequence[Any]) -> Sequence[Any] | None:
    """A list of nothing but NaN is a missing vector."""
    if set(map(type, values)) == {float} and math.isfinite(sum(values)):
        return values
    elements = [_plain(name, value) for value in values]
    return None if elements and all(element is None for element in elements) else elements
