"""Rows of numbers as text, which is how PL/Python hands vectors and arrays to SQL."""

from typing import Any

from numpy.typing import NDArray


def number_lists(matrix: NDArray[Any], brackets: str = "[]", digits: int = 7) -> list[str]:
    """Each row as the text of a vector or an array."""
    template = brackets[0] + ",".join([f"%.{digits}g"] * matrix.shape[1]) + brackets[1]
    return [template % tuple(row) for row in matrix.tolist()]
