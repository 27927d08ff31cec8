"""pgvector's operators and constants in generated SQL, qualified by its schema."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from solid_pg.engine.index.design import Design, Graph
from solid_pg.methods.index.code import LARGEST_STRETCH


@dataclass(frozen=True)
class Vectors:
    schema: str

    @property
    def type(self) -> str:
        return f"{self.schema}.vector"

    def constant(self, values: Iterable[float]) -> str:
        return f"'[{','.join(f'{value:.8g}' for value in values)}]'::{self.type}"

    def of(self, array: str) -> str:
        return f"({array})::{self.type}"

    def apply(self, operator: str, *operands: str) -> str:
        return reduce(lambda left, right: f"({left} OPERATOR({self.schema}.{operator}) {right})", operands)

    def call(self, function: str, *arguments: object) -> str:
        return f"{self.schema}.{function}({', '.join(map(str, arguments))})"

    def slice(self, vector: str, start: int, count: int) -> str:
        """`start` counts from 0."""
        return self.call("subvector", vector, start + 1, count)


def code(design: Design, graph: Graph, parts: dict[str, str], last: str) -> str:
    """A code or a probe, from SQL for each of `design.parts` and for the last coordinate, as a vector."""
    v = Vectors(design.pgvector)
    if graph.alone:
        stretched = v.apply("*", parts[graph.alone.column], v.constant([LARGEST_STRETCH] * graph.alone.width))
    else:
        joined = v.apply("||", *(parts[column] for column in design.parts))
        stretched = v.apply("*", joined, v.constant(design.coder.code.stretch))
    return f"{v.apply('||', stretched, last)}::{design.pgvector}.{graph.type}"
