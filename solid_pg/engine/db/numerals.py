"""Rows of numbers as text, which is how PL/Python hands vectors and arrays to SQL."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SINGLE_DIGITS = 7
_LEAST_POWER, _MOST_POWER = -52, 33  # of a last digit, within single precision
_NUMERAL = np.dtype([("head", "S4"), ("tail", "S4"), ("power", "S4"), ("end", "S1")])


def number_lists(matrix: NDArray[Any], brackets: str = "[]", digits: int = _SINGLE_DIGITS) -> list[str]:
    """Each row as the text of a vector or an array."""
    if digits == _SINGLE_DIGITS and matrix.size > 200 and np.abs(matrix).max() < 1e38:
        return _fixed_width(matrix, brackets)
    template = brackets[0] + ",".join([f"%.{digits}g"] * matrix.shape[1]) + brackets[1]
    return [template % tuple(row) for row in matrix.tolist()]


@cache
def _pieces() -> tuple[NDArray[Any], ...]:
    powers = range(_LEAST_POWER, _MOST_POWER)
    return (
        np.array([f"{sign}{n:03}" for sign in "+-" for n in range(1_000)], "S4"),
        np.array([f"{n:04}" for n in range(10_000)], "S4"),
        np.array([f"e{power:+03}" for power in powers], "S4"),
        10.0 ** -np.array(powers),
    )


def _fixed_width(matrix: NDArray[Any], brackets: str) -> list[str]:
    """Numerals such as -1234567e-06, put together from tables: several times faster than formatting each."""
    heads, tails, exponents, factors = _pieces()
    sizes = np.abs(matrix, dtype=np.float64)
    # The margin keeps rounding from carrying into an eighth digit.
    places = (np.log10(np.maximum(sizes, 1e-45) * (1 + 1e-7)) - (_SINGLE_DIGITS - 1 + _LEAST_POWER)).astype(np.intp)
    whole = (sizes * factors.take(places) + 0.5).astype(np.int32)
    head = whole // 10_000
    numerals = np.empty(matrix.shape, _NUMERAL)
    numerals["head"], numerals["tail"] = heads.take(head + 1_000 * (matrix < 0)), tails.take(whole - 10_000 * head)
    numerals["power"], numerals["end"] = exponents.take(places), b","
    numerals["end"][:, -1] = brackets[1]
    return [brackets[0] + row.tobytes().decode() for row in numerals]
