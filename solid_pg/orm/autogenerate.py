"""Keeps Alembic's autogenerate away from the tables of solid_pg.

Alembic loads this plugin while it is itself half imported, so nothing of Alembic is imported at the top. It runs by
default because the name of its entry point starts with `alembic.autogenerate.`.
"""

import re
from typing import Any


def setup(plugin: Any) -> None:
    from alembic.util import DispatchPriority

    plugin.add_autogenerate_comparator(
        _hide_our_tables, "autogenerate", qualifier="postgresql", priority=DispatchPriority.FIRST
    )


def _hide_our_tables(context: Any, operations: Any) -> Any:
    """Add to this run's `include_name`: the extension's schema, and what a client has made beside the user's tables."""
    from alembic.util import PriorityDispatchResult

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
