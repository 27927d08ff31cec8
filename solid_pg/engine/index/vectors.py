"""pgvector's operators and constants in generated SQL, qualified by its schema."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce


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
