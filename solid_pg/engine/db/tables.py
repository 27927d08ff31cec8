"""Creating the tables that hold what was learnt from a user's rows."""

from solid_pg.engine.db.database import Database
from solid_pg.engine.db.quoting import literal

_GRANTEES = """SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
               FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner"""


def create_private_table(db: Database, name: str, columns: str, comment: str) -> None:
    """A table that only its owner can read, until it is given a policy. A row stays whole if it fits in a page."""
    db.rows(f"CREATE TABLE {name} ({columns}) WITH (toast_tuple_target = 8160)")
    db.rows(f"COMMENT ON TABLE {name} IS {literal(comment)}")
    db.rows(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
    # Default privileges may have opened it to others.
    for grant in db.rows(_GRANTEES, name):
        db.rows(f"REVOKE ALL ON {name} FROM {grant['role']}")
