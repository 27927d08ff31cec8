"""Creating tables: those that hold what was learnt from a user's rows, and those that a job writes for the user."""

from solid_pg.engine.db.database import Database, caller_path, value
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.errors import NOT_READY, SolidError

_GRANTEES = """SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
               FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner"""
_PUBLICATION = """
SELECT pubname::text FROM pg_class c, pg_publication p
WHERE c.oid = $1::regclass
  AND (puballtables OR (p.oid, relnamespace) IN (SELECT pnpubid, pnnspid FROM pg_publication_namespace))
"""
# A client's catalog is checked when it gets a part. After an earlier index, as from 0.1.0, nothing new is at stake.
_FIRST_INDEX = """
SELECT relname !~ '_parts$' AND NOT EXISTS (
    SELECT FROM pg_class WHERE relnamespace = c.relnamespace AND relkind = 'r' AND oid <> c.oid
                           AND relname ^@ left(c.relname, 14) AND relname !~ '_parts$')
FROM pg_class c WHERE oid = $1::regclass
"""


def require_unpublished(db: Database, name: str) -> None:
    """A subscriber stops at the first change to a table that it lacks."""
    if publication := value(db, _PUBLICATION, name):
        raise SolidError(
            f'publication "{publication}" would include the tables of solid_pg, which stops a subscription',
            "Publish your own tables: by name, or with the extension FOR TABLES IN SCHEMA public.",
            NOT_READY,
        )


def create_private_table(db: Database, name: str, columns: str, comment: str) -> None:
    """A table that only its owner can read, until it is given a policy. A row stays whole if it fits in a page."""
    db.rows(f"CREATE TABLE {name} ({columns}) WITH (toast_tuple_target = 8160)")
    if value(db, _FIRST_INDEX, name):
        require_unpublished(db, name)
    db.rows(f"COMMENT ON TABLE {name} IS {literal(comment)}")
    db.rows(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
    # Default privileges may have opened it to others.
    for grant in db.rows(_GRANTEES, name):
        db.rows(f"REVOKE ALL ON {name} FROM {grant['role']}")


def target_name(db: Database, given: str | None) -> str:
    """SQL for the table that a job creates. Unless qualified, a temporary table of that name would get the rows."""
    if given is None:
        raise SolidError("target is missing", "Name the new table to write.")
    parts = value(db, "SELECT parse_ident($1)", given)
    with caller_path(db):
        schema = value(db, "SELECT pg_catalog.current_schema()::pg_catalog.text")
    return ident(schema, *parts) if schema and len(parts) == 1 else ident(*parts)
