"""Attributes: each kind of column, and how SQL reads, tests and compares its values."""

from dataclasses import dataclass

from solid_pg.engine import limits
from solid_pg.engine.quoting import literal
from solid_pg.engine.relation import Column

INTEGERS = ("int2", "int4", "int8")
NUMBERS = (*INTEGERS, "float4", "float8", "numeric")
TIMES = ("date", "timestamp", "timestamptz")
TEXTS = ("text", "varchar", "bpchar")
VECTORS = ("vector", "halfvec")
ARRAYS = tuple(f"_{name}" for name in NUMBERS)

INFINITY = literal(float("inf"))
# PostgreSQL raises an error when a product underflows, so the finest differences are lifted to this.
FLOOR = 1e-120

_OPERATORS = {"l2": "<->", "l1": "<+>", "cosine": "<=>"}


def metrics_for(column: Column) -> tuple[str, ...]:
    """The built-in metrics that suit a column, its default first."""
    name = column.type_name
    if name in VECTORS + ARRAYS:
        return tuple(_OPERATORS)
    if name in INTEGERS:
        return ("l2", "l1", "category")
    if name in NUMBERS + TIMES:
        return ("l2", "l1")
    return ("category",) if name in (*TEXTS, "bool", "enum", "uuid") else ()


@dataclass(frozen=True)
class Attribute:
    """A column with a metric, and what a sample showed of it."""

    column: Column
    metric: str
    """l2, l1, cosine, category, or the qualified name of the user's function."""
    width: int = 1
    scale: float = 1.0
    weight: float = 1.0
    present: float = 0.0
    centre: float = 0.0
    """A scalar's median."""
    extreme: bool = False
    """Whether single precision, which pgvector computes in, cannot tell the values apart."""
    parallel: bool = True

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kind(self) -> str:
        """scalar, category, vector, array or custom."""
        if self.metric == "category":
            return "category"
        if self.metric not in _OPERATORS:
            return "custom"
        name = self.column.type_name
        return "vector" if name in VECTORS else "array" if name in ARRAYS else "scalar"

    @property
    def can_be_nan(self) -> bool:
        """Whether a distance that is not finite stands for a missing value, and not for an overflow."""
        if self.kind == "vector":
            return self.metric == "cosine"
        return self.kind != "category" and self.column.type_name not in INTEGERS

    @property
    def largest(self) -> float:
        """Where the metric is capped."""
        return limits.LARGEST_DISTANCE * self.scale


def number(type_name: str, x: str) -> str:
    """A scalar as double precision, safe under any `search_path`."""
    if type_name == "numeric":
        below = f"WHEN pg_catalog.abs({x}) OPERATOR(pg_catalog.<)"
        return f"CASE {below} 1e-300 THEN 0 {below} 1e300 THEN {x}::double precision END"
    if type_name == "timestamptz":
        x = f"pg_catalog.timezone('UTC', {x})"
    return f"pg_catalog.date_part('epoch', {x})" if type_name in TIMES else f"{x}::double precision"


@dataclass(frozen=True)
class Operand:
    """One row's value of an attribute, in SQL."""

    sql: str
    type_name: str

    @property
    def number(self) -> str:
        return number(self.type_name, self.sql)


@dataclass(frozen=True)
class Comparison:
    """The SQL that compares two values of one attribute."""

    attribute: Attribute
    vector_schema: str
    helper: str
    """The function that measures a custom attribute, or arrays element by element."""

    @property
    def needs_helper(self) -> bool:
        return self.attribute.kind in ("array", "custom") or self.attribute.extreme

    def present(self, x: Operand) -> str:
        """True or false, never NULL."""
        attribute = self.attribute
        if attribute.kind == "scalar" and attribute.can_be_nan:
            return f"({x.sql} IS NOT NULL AND {x.number} IS NOT NULL AND abs({x.number}) < {INFINITY})"
        if attribute.kind == "array" or (attribute.metric == "cosine" and attribute.extreme):
            return f"({self.metric(x, x)} IS NOT NULL)"
        if attribute.metric == "cosine":
            return f"({x.sql} IS NOT NULL AND {self.metric(x, x)} < {INFINITY})"
        return f"({x.sql} IS NOT NULL)"

    def metric(self, t: Operand, q: Operand) -> str:
        """The unscaled distance: NULL, or else not finite, where the attribute is not shared."""
        attribute = self.attribute
        if attribute.kind == "custom":
            return f"{self.helper}({t.sql}, {q.sql})"
        if self.needs_helper:
            cast = "::real[]::double precision[]" if attribute.kind == "vector" else "::double precision[]"
            return f"{self.helper}({t.sql}{cast}, {q.sql}{cast})"
        if attribute.kind == "vector":
            return self.operator(t.sql, q.sql)
        if attribute.kind == "category":
            cast = f"::{attribute.column.sql_type}"
            return f"({t.sql}{cast} <> {q.sql}{cast})::integer::double precision"
        difference = f"abs({t.number} - {q.number})"
        fine = attribute.column.type_name in ("float8", "numeric")
        return f"({difference} + {literal(FLOOR)})" if fine else difference

    def operator(self, t: str, q: str) -> str:
        return f"({t} OPERATOR({self.vector_schema}.{_OPERATORS[self.attribute.metric]}) {q})"

    def capped(self, metric: str) -> str:
        """A result of `metric` made finite, or NULL."""
        largest = literal(self.attribute.largest)
        known = f"{metric} < {INFINITY}" if self.attribute.can_be_nan else f"{metric} IS NOT NULL"
        return f"CASE WHEN {metric} < {largest} THEN {metric} WHEN {known} THEN {largest} END"
