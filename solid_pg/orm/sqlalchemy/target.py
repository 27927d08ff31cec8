"""One view of whatever stands for a table in SQLAlchemy: a class, an aliased class, a Table or an alias."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Alias, Column, Enum, Table, TypeDecorator, inspect, literal
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import InstanceState, Mapper
from sqlalchemy.orm.util import AliasedClass

from solid_pg.client import statements
from solid_pg.errors import WRONG_TYPE, SolidError
from solid_pg.orm.sqlalchemy.elements import StoredRow

_DIALECT = postgresql.dialect()  # type: ignore[no-untyped-call]


def is_target(value: Any) -> bool:
    return isinstance(value, type | AliasedClass | Table | Alias)


@dataclass(frozen=True)
class Target:
    table: Table
    columns: Mapping[str, Column[Any]]
    """The table's columns, by the names that the application uses."""
    keys: tuple[Any, ...]
    """The primary key, as the target's own attributes or columns."""
    anchor: Any
    """One of the target's own attributes or columns, which follows it through SQLAlchemy's aliasing."""
    mapper: Mapper[Any] | None

    @staticmethod
    @lru_cache(maxsize=256)
    def of(target: Any) -> "Target":
        inspected = inspect(target, raiseerr=False)
        mapper = getattr(inspected, "mapper", None)
        table = mapper.local_table if mapper else getattr(target, "element", target)
        if not is_target(target) or not isinstance(table, Table):
            raise SolidError(
                f"{target!r} does not stand for a table",
                "Pass a mapped class, a Table or an alias of either.",
                WRONG_TYPE,
            )
        if mapper:
            columns = {
                attribute.key: each
                for attribute in mapper.column_attrs
                for each in attribute.columns
                if table.c.contains_column(each)
            }
        else:
            columns = dict(table.c.items())
        own = {each.name: getattr(target, name) if mapper else target.c[name] for name, each in columns.items()}
        keys = tuple(own[each.name] for each in table.primary_key)
        return Target(table, columns, keys, keys[0] if keys else next(iter(own.values())), mapper)

    @property
    def key_names(self) -> list[str]:
        return [each.name for each in self.table.primary_key]

    @property
    def is_subset(self) -> bool:
        """Whether the target is a subclass that shares its table with others."""
        return self.mapper is not None and self.mapper.single

    def resolve(self, query: Any) -> tuple[Any, ...] | dict[str, Any]:
        """The query as the key of a stored row, or as values by column name."""
        state = None if isinstance(query, Mapping | int | str | tuple) else inspect(query, raiseerr=False)
        if isinstance(state, InstanceState):
            if not any(mapper.local_table is self.table for mapper in state.mapper.iterate_to_root()):
                raise SolidError(f"the query is a {type(query).__name__}, not a row of {self.table.name}")
            query = state.identity or {name: state.dict[name] for name in self.columns if name in state.dict}
        if isinstance(query, Mapping):
            return self.by_column({name: self._as_stored(name, value) for name, value in query.items()})
        return statements.key_values(query, self.key_names, self.table.name)

    def by_column(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {self.columns[name].name if name in self.columns else name: value for name, value in values.items()}

    def stored(self, key: tuple[Any, ...]) -> StoredRow:
        columns = list(self.table.primary_key)
        return StoredRow(*columns, *(literal(value, each.type) for value, each in zip(key, columns, strict=True)))

    def _as_stored(self, name: str, value: Any) -> Any:
        """Apply the conversion of a column whose Python values are not the stored ones."""
        kind = self.columns[name].type if name in self.columns else None
        if isinstance(kind, Enum | TypeDecorator) and (convert := kind.bind_processor(_DIALECT)):
            return convert(value)
        return value
