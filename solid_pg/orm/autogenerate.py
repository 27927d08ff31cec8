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
    comparators.dispatch_for("autogenerate", qualifier="postgresql", priority=DispatchPriority.FIRST)(_hide_our_tables)


def _hide_our_tables(context: Any, operations: Any) -> PriorityDispatchResult:
    """Add to this run's `include_name`: the extension's schema, and what a client has made beside the user's tables."""
    # Here, because every use of Alembic imports this module.
    from solid_pg.engine.catalog.store import GENERATED

    included = context.run_name_filters
    has_extension = context.inspector.has_table("_parts", schema="solid")
    declared = {table.name for table in context.sorted_tables}

    def run_name_filters(name: str | None, kind: str, parents: dict[str, Any]) -> bool:
        our_schema = kind == "schema" and name == "solid" and has_extension
        our_table = kind == "table" and name not in declared and re.match(GENERATED, name or "")
        return not (our_schema or our_table) and included(name, kind, parents)

    context.run_name_filters = run_name_filters
    return PriorityDispatchResult.CONTINUE
