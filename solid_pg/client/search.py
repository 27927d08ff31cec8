"""The call of solid_knn or solid_range. Each interface binds its values in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from solid_pg.client.statements import Weights
from solid_pg.client.values import to_json
from solid_pg.engine.db.relation import unused
from solid_pg.errors import SolidError


class Argument(NamedTuple):
    name: str
    value: Any
    sql_type: str


@dataclass(frozen=True)
class Search:
    function: str
    size: Argument
    weights: Weights | None
    exact: bool
    candidates: int | None
    after: Any

    @classmethod
    def nearest(cls, k: int, *options: Any) -> "Search":
        return cls("solid_knn", Argument("k", k, "integer"), *options)

    @classmethod
    def within(cls, radius: float, *options: Any) -> "Search":
        return cls("solid_range", Argument("radius", radius, "float8"), *options)

    def arguments(self, query: Any, keys: Sequence[str]) -> list[Argument]:
        """All but the row and the filter. The query is a key or values by column, and `keys` are the key's columns."""
        optional = (
            Argument("query", to_json(query) if isinstance(query, Mapping) else None, "jsonb"),
            Argument("weights", None if self.weights is None else to_json(self.weights), "jsonb"),
            Argument("exact", True if self.exact else None, "boolean"),
            Argument("candidates", self.candidates, "integer"),
            Argument("after", None if self.after is None else to_json(last_row(self.after, keys)), "jsonb"),
        )
        return [self.size, *(argument for argument in optional if argument.value is not None)]


def select(function: str, table: str, stored: str | None, arguments: Sequence[str]) -> str:
    """A query for the keys and distances. `stored` is a `stored_row`, or None if the arguments hold the query."""
    if stored is None:
        return f"SELECT found.* FROM {function}(NULL::{table}, {', '.join(arguments)}) AS found"
    return f"SELECT found.* FROM {stored} AS asked, {function}(asked.solid_row, {', '.join(arguments)}) AS found"


def stored_row(table: str, keys: Sequence[str], values: Sequence[str]) -> str:
    """A sub-query whose one column, solid_row, is the row that has these values in its key's quoted columns."""
    key = ", ".join(f"stored.{name}" for name in keys)
    return f"(SELECT stored.*::{table} AS solid_row FROM {table} AS stored WHERE ({key}) = ({', '.join(values)}))"


def distance_name(keys: Sequence[str]) -> str:
    """The name of a result's last column."""
    return unused("distance", keys)


def last_row(after: Any, keys: Sequence[str]) -> dict[str, Any]:
    """A page's last result by column, from a pair of its key and distance, or from a mapping of them."""
    names = [*keys, distance_name(keys)]
    values: tuple[Any, ...] = ()
    if isinstance(after, Mapping):
        values = tuple(after.get(name) for name in names)
    elif isinstance(after, list | tuple) and len(after) == 2:
        # A cursor that has been through JSON has a list for a composite key.
        values = (*after[0], after[1]) if isinstance(after[0], list | tuple) else tuple(after)
    if len(values) != len(names) or any(value is None for value in values) or not _is_distance(values[-1]):
        raise SolidError(
            "after must be the last result of the page before",
            f"Pass that result, or a pair of its key ({', '.join(keys)}) and its distance.",
        )
    return dict(zip(names, (*values[:-1], float(values[-1])), strict=True))


def _is_distance(value: Any) -> bool:
    try:
        return float(value) >= 0
    except (TypeError, ValueError):
        return False
