"""Keeps Alembic's autogenerate away from the tables of solid_pg. Alembic loads this module as a plugin."""

import re
from functools import cache
from typing import Any

from alembic.autogenerate import comparators
from alembic.util import DispatchPriority, PriorityDispatchResult


def setup(plugin: object = None) -> None:
    _register()


@cache
def _register() -> None:
    """Globally, since a plugin's own comparators run only if env.py names the plugin."""
    comparators.dispatch_for("schema", qualifier="postgresql", priority=DispatchPriority.FIRST)(_skip_our_schema)
    comparators.dispatch_for("schema", qualifier="postgresql", priority=DispatchPriority.LAST)(_keep_our_tables)


def _skip_our_schema(context: Any, operations: Any, schemas: set[str | None]) -> PriorityDispatchResult:
    if "solid" in schemas and context.inspector.has_table("_parts", schema="solid"):
        schemas.discard("solid")
    return PriorityDispatchResult.CONTINUE


def _keep_our_tables(context: Any, operations: Any, schemas: set[str | None]) -> PriorityDispatchResult:
    """Those that a client has made beside the user's."""
    from solid_pg.engine.catalog.store import GENERATED

    declared = {table.name for table in context.sorted_tables}
    operations.ops[:] = [
        each
        for each in operations.ops
        if (name := getattr(each, "table_name", "")) in declared or not re.match(GENERATED, name)
    ]
    return PriorityDispatchResult.CONTINUE
