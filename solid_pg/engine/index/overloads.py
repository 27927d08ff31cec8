"""A table's `solid_knn` and `solid_range`, which only call its search function and so are inlined."""

from solid_pg.engine.db.database import value
from solid_pg.engine.db.functions import drop_public
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.index.design import Design
from solid_pg.engine.index.search_sql import OPTIONS, PUBLIC

_SAME_RESULT = """
SELECT proargnames[pronargs + 1:] = $2 AND proallargtypes[pronargs + 1:] = $3::regtype[]::oid[]
FROM pg_proc JOIN pg_class c ON proargtypes[0] = reltype
WHERE c.oid = $1::oid AND proname = 'solid_knn' AND pronamespace = $4::regnamespace
"""


def write_overloads(design: Design) -> None:
    functions, relation, result = design.functions, design.relation, design.result
    schema = functions.public_schema
    if value(functions.db, _SAME_RESULT, str(relation.oid), [*result], [*result.values()], ident(schema)) is False:
        drop_public(functions.db, relation, schema, PUBLIC)
    options = [f"{option} DEFAULT {default}" for option, default in OPTIONS.items()]
    returns = f"TABLE ({', '.join(f'{ident(name)} {sql_type}' for name, sql_type in result.items())})"
    for head, query in (([], f"{design.name('read')}($1), NULL"), (["query jsonb"], "NULL, COALESCE($2, 'null')")):
        size, *given = (f"${len(head) + i}" for i in range(2, 3 + len(OPTIONS)))
        search = f"{design.name('search')}({query}, {{}}, {', '.join(given)}, current_setting('search_path'))"
        before, _, after = search.rpartition("{}")
        for name, extent, select, comment in (
            ("solid_knn", "k integer", f"{size}, NULL{after} n", "The k nearest rows"),
            # A round on the graph also gives the first rows beyond the radius, to show that it was accepted.
            (
                "solid_range",
                "radius double precision",
                f"NULL, {size}{after} n WHERE n.distance <= {size}",
                "The rows within a distance",
            ),
        ):
            parameters = [f"q {relation.sql}", *head, extent, *options]
            body = f"SELECT n.* FROM {before}{select}"
            functions.public(name, parameters, returns, body, f"{comment}, through the index.", "STABLE ROWS 10")
