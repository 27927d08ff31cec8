"""One view of whatever stands for a table in SQLAlchemy: a class, an aliased class, a Table or an alias."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sqlalchemy import Alias, ClauseElement, Column, Enum, Row, Table, TypeDecorator, inspect, literal
from sqlalchemy.dialects import postgresql
from sqlalchemy.orm import InstanceState, Mapper
from sqlalchemy.orm.util import AliasedClass

from solid_pg.client import statements, values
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
        if state := _state(query):
            if not any(mapper.local_table is self.table for mapper in state.mapper.iterate_to_root()):
                raise SolidError(f"the query is a {type(query).__name__}, not a row of {self.table.name}")
            if not state.identity:
                # An attribute that is unset, or set to SQL, is unknown.
                known = {name: value for name, value in state.dict.items() if not isinstance(value, ClauseElement)}
                return values.of_instance(self._stored_values({name: known.get(name) for name in self.columns}))
            query = state.identity
        if isinstance(query, Mapping):
            return self._stored_values(query)
        return statements.key_values(query, self.key_names, self.table.name)

    def last(self, after: Any) -> Any:
        """A search's `after`, with the stored key in place of an instance or of a whole row."""
        if isinstance(after, Row) and len(after) > 1 and not _state(after[0]):
            named = {each.name: after._mapping.get(each.key) for each in self.table.primary_key}
            # The distance follows the table's columns, and any that the application added follow it.
            after = tuple(named.values()), after[min(len(self.table.c), len(after) - 1)]
        if isinstance(after, Mapping):
            return self._stored_values(after)
        if not isinstance(after, Row | list | tuple) or len(after) < 2:
            return after
        key = state.identity if (state := _state(after[0])) else after[0]
        parts = key if isinstance(key, list | tuple) else [key]
        converted = (_as_stored(each.type, part) for each, part in zip(self.table.primary_key, parts, strict=False))
        return (tuple(converted) if len(parts) == len(self.keys) else key), after[1]

    def by_column(self, named: Mapping[str, Any]) -> dict[str, Any]:
        return {self.columns[name].name if name in self.columns else name: value for name, value in named.items()}

    def stored(self, key: tuple[Any, ...]) -> StoredRow:
        columns = list(self.table.primary_key)
        return StoredRow(*columns, *(literal(value, each.type) for value, each in zip(key, columns, strict=True)))

    def _stored_values(self, named: Mapping[str, Any]) -> dict[str, Any]:
        kinds = {name: self.columns[name].type for name in named if name in self.columns}
        return self.by_column({name: _as_stored(kinds.get(name), value) for name, value in named.items()})


def _state(value: Any) -> InstanceState[Any] | None:
    """The state of a mapped instance, and None for anything else."""
    state = None if isinstance(value, Mapping | int | str | tuple) else inspect(value, raiseerr=False)
    return state if isinstance(state, InstanceState) else None


def _as_stored(kind: Any, value: Any) -> Any:
    """Apply the conversion of a column whose Python values are not the stored ones."""
    converts = isinstance(getattr(kind, "item_type", kind), Enum | TypeDecorator)
    return convert(value) if converts and (convert := kind.bind_processor(_DIALECT)) else value
