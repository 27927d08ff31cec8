"""One generation of an index: its attributes, their places in a sketch, and the names of its objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from solid_pg.engine.attributes.base import Attribute, Coded, Operand
from solid_pg.engine.attributes.packing import Packing, operands
from solid_pg.engine.db.functions import Functions
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Key, Relation, unused
from solid_pg.engine.index.settings import IndexSettings
from solid_pg.methods.index.basis import Projection
from solid_pg.methods.index.training import Coder

# A wider code is stored in half precision.
_WIDEST_SINGLE = 64


class VectorPart(NamedTuple):
    """A vector or a set in the sketch."""

    position: int
    attribute: Coded
    column: str
    projection: Projection
    measured: bool
    """Whether its sketch only estimates the distance of two present values, which is then measured on the rows."""
    bounded: bool
    """Whether its sketch gives a lower bound of that distance."""

    @property
    def width(self) -> int:
        return self.projection.size + 4

    def as_pgvector(self, x: Operand) -> str | None:
        """SQL for a wide vector, if pgvector can project it as it is stored."""
        return None if self.projection.axes is None else self.attribute.as_pgvector(x)


class Graph(NamedTuple):
    column: str
    type: str
    width: int
    metric: str
    alone: VectorPart | None

    @property
    def bytes(self) -> int:
        return self.width * (4 if self.type == "vector" else 2)


@dataclass(frozen=True)
class Design:
    """Attributes are known by their positions in `attributes`."""

    functions: Functions
    key: Key
    attributes: Sequence[Attribute]
    settings: IndexSettings
    coder: Coder

    @property
    def relation(self) -> Relation:
        return self.functions.relation

    def name(self, suffix: str) -> str:
        """Of one of its functions or tables."""
        return self.functions.private(suffix)

    @property
    def side(self) -> str:
        return self.name("sketches")

    @property
    def table(self) -> str:
        """SQL for the user's table as a regclass, which follows a rename."""
        return f"{self.name('table')}()"

    @cached_property
    def result(self) -> dict[str, str]:
        """The columns that a search returns, and their types."""
        key = {column.name: column.sql_type for column in self.key.columns}
        return key | {unused("distance", key): "double precision"}

    @property
    def pgvector(self) -> str:
        return self.relation.vector_schema

    @property
    def columns(self) -> list[str]:
        """The attributes' columns, then the key's."""
        return [attribute.name for attribute in self.attributes] + [column.name for column in self.key.columns]

    def column_list(self, row: str) -> str:
        return ", ".join(f"{row}.{ident(column)}" for column in self.columns)

    def as_query(self, row: str) -> str:
        """A row of the table as the query type."""
        return f"ROW({', '.join(x.sql for x in operands(self.attributes, row))})::{self.name('query')}"

    @cached_property
    def keys(self) -> list[str]:
        """The key's columns in the side table."""
        return [f"key{i}" for i in range(len(self.key.columns))]

    def key_list(self, row: str) -> str:
        return ", ".join(f"{row}.{key}" for key in self.keys)

    def same_key(self, left: Callable[[str], str], right: Callable[[str], str]) -> str:
        """Each argument turns a name in `keys` into SQL."""
        pairs = zip(self.keys, self.key.operators, strict=True)
        return " AND ".join(f"{left(key)} {operator} {right(key)}" for key, operator in pairs)

    def key_of(self, row: str) -> Callable[[str], str]:
        """For `same_key`: the key of a row of the user's table."""
        columns = dict(zip(self.keys, self.key.columns, strict=True))
        return lambda key: f"{row}.{ident(columns[key].name)}::{columns[key].sql_type}"

    @cached_property
    def packing(self) -> Packing:
        return Packing(self.attributes)

    def _positions(self, places: Sequence[int]) -> list[int]:
        coded = list(self.packing.coded)
        return [coded[place] for place in places]

    @cached_property
    def numbers(self) -> list[int]:
        return self._positions(self.coder.encoder.basis.numbers)

    @cached_property
    def labels(self) -> list[int]:
        return self._positions(self.coder.encoder.basis.labels)

    @cached_property
    def vectors(self) -> list[VectorPart]:
        basis, parts = self.coder.encoder.basis, []
        for i, (position, projection) in enumerate(zip(self._positions(basis.vectors), basis.projections, strict=True)):
            attribute = self.packing.coded[position]
            euclidean = attribute.geometry == "vector" and attribute.space_metric != "l1"
            whole = projection.axes is None
            # An array can lack elements, and is then projected only roughly.
            bounded = euclidean and (whole or attribute.column.type_name in ("vector", "halfvec"))
            parts.append(VectorPart(position, attribute, f"vector{i}", projection, not (euclidean and whole), bounded))
        return parts

    @cached_property
    def measured(self) -> list[int]:
        """The attributes that a search measures on the rows themselves."""
        return [vector.position for vector in self.vectors if vector.measured] + self.packing.customs

    @cached_property
    def opaque(self) -> list[int]:
        """The attributes whose values neither a sketch nor a digest tells apart for certain."""
        return [v.position for v in self.vectors if v.attribute.geometry == "set"] + self.packing.customs

    @cached_property
    def parts(self) -> dict[str, int]:
        """The side table's columns that make up a sketch, and their widths."""
        widths = {"numbers": 2 * len(self.numbers), **{vector.column: vector.width for vector in self.vectors}}
        widths["labels"] = int(self.coder.encoder.basis.slots.sum())
        return {column: width for column, width in widths.items() if width}

    @cached_property
    def sketch_columns(self) -> dict[str, str]:
        """All that the encoder makes of a row, and the SQL types."""
        rare = {"rare": "bigint[]"} if self.labels else {}
        return dict.fromkeys(self.parts, f"{self.pgvector}.vector") | rare

    def length(self, sketch: str) -> str:
        """SQL for how far from the table's centre a sketch lies. Its columns or variables start with `sketch`."""
        norms = [f"{self.pgvector}.vector_norm({sketch}{column})" for column in self.parts if column != "labels"]
        return " + ".join(norms) or "0"

    @cached_property
    def graphs(self) -> list[Graph]:
        """A code has one coordinate more than its sketch, which keeps equal rows apart."""

        def graph(column: str, width: int, metric: str, alone: VectorPart | None = None) -> Graph:
            return Graph(column, "vector" if width < _WIDEST_SINGLE else "halfvec", width + 1, metric, alone)

        vectors = {vector.position: vector for vector in self.vectors}
        return [
            graph("code", len(self.coder.code.stretch), self.coder.code.metric),
            *(graph(f"code{i}", vectors[p].width, "l2", vectors[p]) for i, p in enumerate(self.settings.alone, 1)),
        ]

    @property
    def row_bytes(self) -> int:
        """About what a row takes in the side table."""
        return 60 + sum(8 + 4 * width for width in self.parts.values()) + sum(8 + graph.bytes for graph in self.graphs)

    @cached_property
    def weights(self) -> list[float]:
        """The fitted ones, which sum to 1."""
        total = sum(attribute.weight for attribute in self.attributes)
        return [attribute.weight / total for attribute in self.attributes]
