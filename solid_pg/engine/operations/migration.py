"""Converting a table's parts from an older format, once: after an update of the extension, or after a restore."""

from solid_pg.engine.catalog import store as catalog
from solid_pg.engine.catalog.records import FORMAT, attributes_of
from solid_pg.engine.db.database import Backend, Row
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.index.search_sql import SET_ASIDE
from solid_pg.engine.operations import restoring
from solid_pg.errors import DEPENDENTS_EXIST

_FORMER_SEARCHES = """
SELECT p.oid::regprocedure::text AS signature, proname::text AS name, pronargs AS count,
       pg_get_function_arguments(p.oid) AS parameters, pg_get_function_identity_arguments(p.oid) AS types,
       pg_get_function_result(p.oid) AS result
FROM pg_proc p JOIN pg_class c ON proargtypes[0] = reltype
WHERE c.oid = $1::oid AND pronamespace = $2::regnamespace AND proname IN ('solid_knn', 'solid_range')
  AND 'after' <> ALL (proargnames) AND pg_get_userbyid(proowner) = current_user
"""


def due(db: Backend, relation: Relation) -> bool:
    return any(part.format < FORMAT for part in catalog.entries(db, relation.oid))


def convert(db: Backend, relation: Relation) -> None:
    """Store each part again, with the rights of the table's owner."""
    parts = [
        restoring.Stored(
            row["format"],
            row["kind"],
            row["name"],
            attributes_of(relation, row["columns"], row["attributes"]),
            row["settings"],
            row["payload"],
        )
        for row in catalog.stored(db, relation.oid, None)
    ]
    steps = restoring.steps(db, relation, parts)
    db.elevated(lambda: db.rows("DELETE FROM solid._parts WHERE relation = $1::oid", str(relation.oid)))
    searches = db.elevated(lambda: _set_aside(db, relation))
    for step in steps:
        step()
    db.elevated(lambda: _forward(db, searches))
    catalog.sweep(db, catalog.entries(db, relation.oid)[0].prefix, wait=True)
    db.notice(f"{relation.label}: converted to format {FORMAT}")


def _set_aside(db: Backend, relation: Relation) -> list[Row]:
    """The searches have gained a parameter, and PostgreSQL cannot replace a function with one that has more."""
    searches = db.rows(_FORMER_SEARCHES, str(relation.oid), ident(catalog.public_schema(db)))
    for search in searches:
        db.rows(f"ALTER FUNCTION {search['signature']} RENAME TO {search['name']}{SET_ASIDE}")
    return searches


def _forward(db: Backend, searches: list[Row]) -> None:
    """Drop the former searches. One that a user's view or function is bound to stays, and calls its successor."""
    schema = catalog.public_schema(db)
    for search in searches:
        name, arguments = ident(schema, search["name"] + SET_ASIDE), (f"${i + 1}" for i in range(search["count"]))
        db.rows(
            f"""CREATE OR REPLACE FUNCTION {name}({search["parameters"]}) RETURNS {search["result"]}
                LANGUAGE sql STABLE ROWS 10
                BEGIN ATOMIC SELECT * FROM {ident(schema, search["name"])}({", ".join(arguments)}); END"""
        )
        with db.attempt(DEPENDENTS_EXIST):
            db.rows(f"DROP FUNCTION {name}({search['types']})")
