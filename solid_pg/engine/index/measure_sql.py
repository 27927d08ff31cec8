"""The generated function that measures attributes on the rows themselves."""

from solid_pg.engine.attributes.base import FLOOR, Operand
from solid_pg.engine.db.functions import metric_helper
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.engine.distance.query_sql import JsonQuery
from solid_pg.engine.index.design import Design


def write_measure(design: Design, query: JsonQuery) -> None:
    """A bound function from a key to its row's scaled distances in `design.measured`, each NULL if not shared."""
    functions, values = design.functions, query.operands("($1)")
    results = {"stored": ("boolean", "true")}
    for position in design.measured:
        attribute, helper = design.attributes[position], functions.private(metric_helper(position))
        if attribute.needs_helper:
            attribute.write_helper(functions, metric_helper(position))
        row = Operand(f"t.{ident(attribute.name)}", attribute.column.type_name)
        cap = literal(attribute.largest)
        # LEAST turns NULL and NaN into the cap, so the metric is called only once.
        distance = f"NULLIF(LEAST({attribute.distance(row, values[position], helper)}, {cap}), {cap})"
        results[f"measured{position}"] = "double precision", f"{distance} / {literal(attribute.scale)}"
        if position in design.opaque:
            neither = f"NOT ({attribute.has(row, helper)} OR {attribute.has(values[position], helper)})"
            results[f"same{position}"] = "boolean", f"COALESCE({distance} <= {literal(2 * FLOOR)}, {neither})"
    keys = [f"{key} {column.sql_type}" for key, column in zip(design.keys, design.key.columns, strict=True)]
    found = design.same_key(design.key_of("t"), lambda key: f"${design.keys.index(key) + 2}")
    design.functions.query(
        "measure",
        [f"q {query.type}", *keys],
        ", ".join(f"{name} {sql_type}" for name, (sql_type, _) in results.items()),
        f"SELECT {', '.join(sql for _, sql in results.values())} FROM {design.relation.sql} t WHERE {found}",
        "STABLE PARALLEL " + ("SAFE" if all(attribute.parallel for attribute in design.attributes) else "UNSAFE"),
    )
