"""What a method has to generate, and the two rows that it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

from solid_pg.engine.attributes.base import Attribute, Operand


@dataclass(frozen=True)
class Pair:
    """A row and a query, in SQL."""

    attributes: Sequence[Attribute]
    helpers: Sequence[str]
    t: Sequence[Operand]
    q: Sequence[Operand]
    named: Sequence[str] = ()
    """Whether a JSON query has each attribute's key. Empty if the query is a row."""

    @property
    def metrics(self) -> list[str]:
        """Each attribute's unscaled distance: NULL, or else not finite, where it is not shared."""
        return [a.distance(self.t[i], self.q[i], self.helpers[i]) for i, a in enumerate(self.attributes)]

    def has(self, row: Sequence[Operand]) -> list[str]:
        return [a.has(row[i], self.helpers[i]) for i, a in enumerate(self.attributes)]

    def narrowed(self) -> "Pair":
        """The same pair, in which the row too lacks what the query does not name."""
        if not self.named:
            return self
        cells = zip(self.t, self.named, strict=True)
        return replace(self, t=[replace(x, sql=f"(CASE WHEN {named} THEN {x.sql} END)") for x, named in cells])


class Formula(Protocol):
    """One method's distance.

    Its combiner is a PL/pgSQL function, so that each metric is computed once however often the formula uses it. The
    combiner's first parameter is `w`: every attribute's weight, or NULL for the fitted weights.
    """

    normalised: ClassVar[bool]
    """Whether the weights add up to 1."""
    unshared: ClassVar[str]
    """What solid_explain calls an attribute that is not shared."""
    weights: list[float]
    parameters: dict[str, str]
    """The combiner's other parameters, and their types."""

    def combiner(self) -> str:
        """The combiner's body."""

    def arguments(self, pair: Pair) -> list[str]:
        """SQL for each of `parameters`."""

    def shortcut(self, pair: Pair, w: str) -> str | None:
        """SQL that gives the distance of some pairs without calling the combiner, and NULL for the others."""

    def written_out(self, pair: Pair, weights: Sequence[str]) -> str:
        """The whole formula as one expression that postgres_fdw can send to a shard, which has no combiner."""
