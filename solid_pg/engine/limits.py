"""The stated limits, and the checks of options against them."""

import math
from collections.abc import Sequence
from typing import Any

from solid_pg.errors import OVER_LIMIT, SolidError

ATTRIBUTES = 250
DIMENSIONS = 16_000
FIT_ROWS = 2_000
MOST_TRAINING_ROWS = 200_000
DEFAULT_TRAINING_ROWS = 20_000
NEIGHBOURS = 1_000_000
EMBEDDING_DIMS = 2_000
HIDDEN = 1_024
LABELS = 1_000
PLACEHOLDERS = 100
SEED = 2**31 - 1
WEIGHTS = (1e-9, 1e9)
PERIODS = (1e-9, 1e15)
SCALES = (1e-60, 1e60)
LARGEST_DISTANCE = 1e30


def at_most(what: str, count: int, limit: int, hint: str) -> None:
    if count > limit:
        raise SolidError(f"{what} is {count}, but the limit is {limit}", hint, OVER_LIMIT)


def whole(name: str, given: int | None, default: int, low: int, high: int) -> int:
    """An integer option, or its default."""
    if given is None:
        return default
    hint = f"Choose a value from {low} to {high}."
    if given < low:
        raise SolidError(f"{name} is {given}, but must be at least {low}", hint)
    at_most(name, given, high, hint)
    return given


def bounded(given: Any, low: float, high: float) -> float:
    """A number of an export. Raises ValueError if it is out of range."""
    if not low <= float(given) <= high:
        raise ValueError(f"{given} is out of range")
    return float(given)


def choice(name: str, given: str | None, default: str, choices: Sequence[str]) -> str:
    if given is not None and given not in choices:
        raise SolidError(f'unknown {name} "{given}"', f"Use one of: {', '.join(choices)}.")
    return given or default


WEIGHT_HINT = f"A weight is 0, or a number from {WEIGHTS[0]:g} to {WEIGHTS[1]:g}, and at least one is above 0."


def weight(name: str, given: object) -> float:
    number = float(given) if isinstance(given, int | float) and not isinstance(given, bool) else math.nan
    if number != 0 and not WEIGHTS[0] <= number <= WEIGHTS[1]:
        raise SolidError(f'invalid weight for "{name}"', WEIGHT_HINT)
    return number
