"""What the catalog holds of an index, beside its attributes and its encoder."""

from dataclasses import dataclass

from solid_pg.engine.attributes.base import Profile
from solid_pg.engine.catalog.records import Settings


@dataclass(frozen=True, kw_only=True)
class IndexSettings(Settings):
    kind = "index"
    lack = "similarity index"
    procedure = "solid_create_index"

    profiles: list[Profile]
    stand_ins: list[float]
    """For each attribute, the sum of the compatibility factors of those that stand in for it."""
    alone: list[int]
    """The positions of the vectors that have a graph of their own."""
    shape: str
    c: float
    width: int
    candidates: list[int | None]
    """For the main graph and then each of `alone`, how many rows a search for 10 starts with; None to scan."""
    unstored: int | None
    """The same for a query that is no stored row, in the main graph."""
    reaches: list[float | None]
    """For each graph, the greatest distance of an answer when `candidates` was measured."""
    near_candidates: int | None = None
    near_reach: float | None = None
    """An unstored query first tries these fewer candidates, which suffice if its answers lie within this reach."""
    extent: float | None = None
    """A query whose sketch is longer than this lies far outside the rows that the build saw."""
    recall: float | None = None
