"""An attribute, and what each kind of attribute has to say about itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from solid_pg.engine import limits
from solid_pg.engine.db.database import Database
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import literal
from solid_pg.engine.db.relation import Column
from solid_pg.errors import SolidError
from solid_pg.methods.arrays import Floats
from solid_pg.methods.space import Matrix

INTEGERS = ("int2", "int4", "int8")
NUMBERS = (*INTEGERS, "float4", "float8", "numeric")
TIMES = ("date", "timestamp", "timestamptz")
QUANTITIES = (*NUMBERS, *TIMES, "interval", "money")
TEXTS = ("text", "varchar", "bpchar", "citext")

DAY = 86_400
"""In seconds."""
INFINITY, NAN = literal(float("inf")), literal(float("nan"))
EQUALS = "OPERATOR(pg_catalog.=)"
# PostgreSQL raises an error when a product underflows, so the finest differences are lifted to this.
FLOOR = 1e-120

Cells = NDArray[Any]
"""(rows, values), as they are packed."""
Profile = dict[str, Any]
"""What the values of an attribute look like. Holds rows' values, so it stays in the private catalog."""
Encoder = Callable[[Cells, Matrix], None]
"""Writes a packed field's cells into their coordinates of the matrix."""


def op(left: str, symbol: str, right: str | float) -> str:
    """SQL for one of PostgreSQL's own operators, whatever the `search_path`."""
    return f"({left} OPERATOR(pg_catalog.{symbol}) {right if isinstance(right, str) else literal(float(right))})"


def when(condition: str | None, result: str) -> str:
    """SQL for `result`, or NULL if there is a condition and it fails."""
    return f"CASE WHEN {condition} THEN {result} END" if condition else result


@dataclass(frozen=True)
class Operand:
    """One row's value of an attribute, in SQL."""

    sql: str
    type_name: str

    @property
    def text(self) -> str:
        """A cast could run a function of the type's owner; the type's output function cannot."""
        if self.type_name in TEXTS:
            return f"{self.sql}::pg_catalog.text"
        return f"CASE WHEN pg_catalog.num_nulls({self.sql}) {EQUALS} 0 THEN pg_catalog.concat({self.sql}) END"


@dataclass(frozen=True)
class Attribute:
    """A column with a metric, and what a sample showed of it. The fields are stored in the catalog."""

    column: Column
    metric: str
    """A built-in metric, or the qualified name of the user's function."""
    width: int = 1
    scale: float = 1.0
    typical: float = 1.0
    """The mean distance without outliers, in scales."""
    mean: float = 1.0
    """The mean distance, in scales. It is below 1 if most rows are equal."""
    weight: float = 1.0
    present: float = 0.0
    centre: float = 0.0
    """A scalar's median."""
    extreme: bool = False
    """Whether single precision, which pgvector computes in, cannot tell the values apart."""
    parallel: bool = True
    quantiles: list[float] = field(default_factory=list)
    """A number's mapped values at the middles of equal shares of the sample, in scales from `centre`, rounded."""
    parameter: Any = None
    """What the user gave with the metric: a period, or a list of labels."""
    guessed: bool = False
    """Whether the fit chose the metric, so that a refit may choose another."""
    origin: float = 0.0
    """Where a logarithm is 0, or a cycle starts."""
    unit: float = 1.0
    """How far from its origin a logarithm is nearly linear."""
    levels: list[str] = field(default_factory=list)
    """An ordinal's labels, in order."""
    own_equality: bool = False
    """Whether labels are hashed as the column compares them, and not by their bytes."""
    placeholders: list[Any] = field(default_factory=list)
    """The numbers or texts that count as missing. The empty text stands for all blank ones."""
    missing: list[Any] | None = None
    """The placeholders that the user named."""

    kind: ClassVar[str]
    types: ClassVar[tuple[str, ...]] = ()
    metrics: ClassVar[tuple[str, ...]] = ()
    textual: ClassVar[bool] = False
    """Whether a sample for training needs the values as text."""
    measured_as_text: ClassVar[bool] = False
    """Whether a fit needs them too, for `distance_matrix`."""
    expects: ClassVar[str] = ""
    """A sentence on which values are not `invalid`."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def option(self) -> object:
        """Its entry in `metrics`."""
        return self.metric if self.parameter is None else {self.metric: self.parameter}

    def configured(self, db: Database) -> Self:
        """With its `parameter` checked, and with what it needs from the system catalogs."""
        if self.parameter is not None:
            raise SolidError(f'the metric of "{self.name}" takes no parameter', f'Give just "{self.metric}".')
        return self

    def inspected(self, numbers: Floats) -> Self:
        """With what its map needs to know of a quantity's values, in the column's units."""
        return self

    def invalid(self, x: Operand) -> str | None:
        """SQL that is true for a value which the metric cannot measure. It counts as missing, but is not filled."""
        return None

    def sampled_text(self, x: Operand) -> str:
        """SQL for a textual attribute's value in a sample; NULL if it is missing."""
        return x.text

    def distance_matrix(self, db: Database, texts: Sequence[str | None], most: int) -> Floats:
        """The distances between all sampled rows, if it is `measured_as_text`; NaN where there is none.

        A costly metric may measure only the first `most` values.
        """
        raise NotImplementedError

    @property
    def declared_width(self) -> int | None:
        """None if only the values can tell."""
        return 1

    def width_of(self, x: str) -> str:
        """SQL for the width of a value; -1 if it is nested."""
        return "1"

    @property
    def query_type(self) -> tuple[str, str]:
        """The SQL type and the type name that hold a jsonb query's value."""
        return self.column.sql_type, self.column.type_name

    @property
    def can_be_nan(self) -> bool:
        """Whether a distance that is not finite stands for a missing value, and not for an overflow."""
        return True

    @property
    def needs_helper(self) -> bool:
        """Whether SQL measures it with a generated function, the `helper` of the next three methods."""
        return False

    def write_helper(self, functions: Functions, helper: str) -> None:
        raise NotImplementedError

    def has(self, x: Operand, helper: str) -> str:
        """SQL that is true or false, never NULL."""
        return f"({x.sql} IS NOT NULL)"

    def distance(self, t: Operand, q: Operand, helper: str) -> str:
        """SQL for the unscaled distance: NULL, or else not finite, where the attribute is not shared."""
        raise NotImplementedError

    @property
    def largest(self) -> float:
        """Where the distance is capped."""
        return limits.LARGEST_DISTANCE * self.scale

    def measured(self, chunks: Iterable[Floats], scale: float) -> Self:
        """With what it learns from the sampled values that are present, and from their mean distance."""
        return self

    def profile(self, chunks: Iterable[Floats], texts: Iterable[str | None]) -> Profile:
        return {}


class Member(NamedTuple):
    """An attribute's place in the matrix."""

    attribute: "Coded"
    profile: Profile
    block: slice


class Placement(NamedTuple):
    """How mapped values become coordinates: `(mapped - offset) * factor`, then over `numeric.lengths` if `unit`."""

    offset: Floats
    """(width,)"""
    factor: float
    unit: bool = False


class Coded(Attribute):
    """An attribute that is packed for numpy and has coordinates. Its SQL for that is safe under any `search_path`."""

    absent: ClassVar[float] = np.nan
    """The cell of a missing value."""

    geometry: ClassVar[Literal["number", "label", "vector", "set"]]
    """What its metric maps a value to. Coordinates give the distance exactly, except for a set, which is hashed."""

    @property
    def space_metric(self) -> str:
        """The metric of `Space` that holds for its coordinates."""
        return self.metric

    def mapped(self, x: Operand) -> str:
        """SQL for a value in its geometry, which no setting changes; NULL if it is missing.

        A number is a double precision, and a label a bigint hash. A vector or a set is a double precision[] of
        `width` elements. A number or an element that is not finite is missing too.
        """
        raise NotImplementedError

    def as_pgvector(self, x: Operand) -> str | None:
        """SQL for `mapped` as a `vector`, if the column holds it so and its placement has no offset."""
        return None

    def placement(self, profile: Profile) -> Placement:
        """For any geometry but a label's."""
        raise NotImplementedError

    def label_hashes(self, db: Database, profile: Profile) -> list[int]:
        """What `mapped` gives for each of a label's profile["labels"], whose rows profile["counts"] counts."""
        raise NotImplementedError

    def field_type(self, members: int) -> np.dtype[Any]:
        """The layout of its field: a header, then cells that each hold a value."""
        raise NotImplementedError

    def packed(self, x: Operand) -> str:
        """SQL for the bytes of its field; for a number or a label, which share fields, for its cell."""
        raise NotImplementedError

    def values(self, cells: Cells) -> Floats:
        """(rows, width), NaN where missing: what `methods.cordis` measures."""
        raise NotImplementedError

    def coordinates(self, profile: Profile | None = None) -> int:
        """How many it has; without a profile, the most that it can have."""
        return self.width

    def encoder(self, db: Database, members: Sequence[Member]) -> Encoder:
        """The encoder of its field."""
        raise NotImplementedError

    @property
    def fillable(self) -> bool:
        return True

    def fills(self, block: Matrix, cells: Cells, profile: Profile) -> list[Any]:
        """A network's outputs, for rows that hold `cells`, as numbers or text that suit the column, or None."""
        raise NotImplementedError

    @property
    def lossy(self) -> bool:
        """Whether a value can hold more than its packed form does: more digits, another length, or a larger number."""
        return self.invalid(Operand("x", self.column.type_name)) is not None

    def merged(self, given: str, fill: str) -> str:
        """SQL for the value `given`, with only its gaps taken from the text `fill`, which is NULL if it has none."""
        merged = f"COALESCE(({fill})::{self.column.sql_type}, {given})"
        invalid = self.invalid(Operand(given, self.column.type_name))
        return f"CASE WHEN {invalid} THEN {given} ELSE {merged} END" if invalid else merged


def sent_array(element: str, length: int) -> np.dtype[Any]:
    """The result of `array_send` on one dimension without NULLs."""
    return np.dtype([("header", "V20"), ("cells", [("size", "V4"), ("value", element)], (length,))])
