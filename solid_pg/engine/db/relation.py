"""What PostgreSQL's own catalog says of a user's table."""

from collections.abc import Container
from dataclasses import dataclass

from solid_pg.engine.db.database import Database, value
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.errors import NOT_ALLOWED, UNDEFINED_COLUMN, UNDEFINED_TABLE, WRONG_TYPE, SolidError


@dataclass(frozen=True)
class Column:
    name: str
    sql_type: str
    """The type under any domains, without a modifier, qualified unless its name is a keyword."""
    type_name: str
    """The same type's bare name if it is PostgreSQL's, pgvector's or citext; "enum" or "_enum"; otherwise empty."""
    modifier: int
    role: str | None
    """Why the schema marks the column as no feature."""
    virtual: bool
    vector_schema: str
    """Where pgvector is."""
    trigram_schema: str | None = None
    """Where pg_trgm is."""
    collation: str | None = None
    """Its collation, if that takes different texts as equal."""

    @property
    def type_label(self) -> str:
        """The type as the user would write it, for messages."""
        return self.sql_type.removeprefix("pg_catalog.")


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    label: str
    """The name as the user would write it, for messages."""
    kind: str
    owned: bool
    restricted: bool
    """Whether row-level security applies to the caller."""
    sharded: bool
    pages: int
    vector_schema: str
    columns: tuple[Column, ...]

    @property
    def sql(self) -> str:
        return ident(self.schema, self.name)

    @property
    def regclass(self) -> str:
        return f"{literal(self.sql)}::pg_catalog.regclass"

    def call(self, procedure: str) -> str:
        """A statement to suggest in a hint."""
        return f"CALL {procedure}({literal(self.label)})"

    def column(self, name: str) -> Column:
        for column in self.columns:
            if column.name == name:
                return column
        raise SolidError(
            f'column "{name}" of {self.label} does not exist',
            f"Its columns are: {', '.join(column.name for column in self.columns)}.",
            UNDEFINED_COLUMN,
        )

    def require_owner(self) -> None:
        if not self.owned:
            raise SolidError(f"must be owner of {self.label}", "Run this as the role that owns it.", NOT_ALLOWED)

    def require_all_rows(self) -> None:
        """For an owner, whom row-level security restricts only if it is forced."""
        if self.restricted:
            raise SolidError(
                f"row-level security hides rows of {self.label} from its owner",
                "Give the role BYPASSRLS, or lift FORCE ROW LEVEL SECURITY for this transaction.",
                NOT_ALLOWED,
            )


_RELATION = """
WITH RECURSIVE family(oid) AS (
    SELECT $1::oid UNION SELECT inhrelid FROM pg_inherits, family WHERE inhparent = family.oid
)
SELECT n.nspname::text AS schema, c.relname::text AS name, c.relkind::text AS kind, c.relpersistence = 't' AS temporary,
       CASE WHEN n.nspname = 'public' THEN quote_ident(c.relname) ELSE c.oid::regclass::text END AS label,
       pg_has_role(c.relowner, 'USAGE') AS owned, row_security_active(c.oid) AS restricted,
       (SELECT bool_or(relkind = 'f') FROM family JOIN pg_class USING (oid)) AS sharded,
       (SELECT sum(pg_relation_size(oid))::bigint / current_setting('block_size')::int FROM family) AS pages,
       (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector') AS vector_schema
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = $1::oid
"""

_COLUMNS = """
WITH RECURSIVE typed AS (
    SELECT attnum, atttypid AS type, atttypmod AS modifier FROM pg_attribute
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attnum, typbasetype, typtypmod FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT a.attname::text AS name, modifier, a.attgenerated = 'v' AS virtual,
       (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm') AS trigram_schema,
       (SELECT oid::regcollation::text FROM pg_collation
        WHERE oid = a.attcollation AND NOT collisdeterministic) AS collation,
       CASE WHEN t.typnamespace = 'pg_catalog'::regnamespace AND t.typname !~ 'numeric$'
                 AND format_type(t.oid, -1) IN (t.typname::text, substr(t.typname, 2) || '[]')
            THEN 'pg_catalog.' ELSE '' END || format_type(t.oid, -1) AS sql_type,
       CASE WHEN t.typtype = 'e' THEN 'enum'
            WHEN (SELECT typtype = 'e' FROM pg_type WHERE oid = t.typelem AND typarray = t.oid) THEN '_enum'
            WHEN t.typnamespace = 'pg_catalog'::regnamespace OR EXISTS (
                SELECT FROM pg_depend d JOIN pg_extension e ON e.oid = d.refobjid AND extname IN ('vector', 'citext')
                WHERE d.classid = 'pg_type'::regclass AND d.objid IN (t.oid, t.typelem) AND d.deptype = 'e'
            ) THEN t.typname::text
            ELSE '' END AS type_name,
       CASE WHEN EXISTS (SELECT FROM pg_constraint
                         WHERE conrelid = a.attrelid AND contype IN ('p', 'f') AND attnum = ANY (conkey)) THEN 'key'
            WHEN a.attidentity <> '' OR pg_get_expr(d.adbin, d.adrelid) LIKE 'nextval(%' OR EXISTS (
                SELECT FROM pg_index WHERE indrelid = a.attrelid AND indisunique AND indnkeyatts = 1
                                       AND indkey[0] = attnum AND t.typname NOT IN ('vector', 'halfvec')
            ) THEN 'identifier' END AS role
FROM typed JOIN pg_type t ON t.oid = type AND t.typtype <> 'd'
JOIN pg_attribute a USING (attnum)
LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = attnum
WHERE a.attrelid = $1::oid
ORDER BY attnum
"""


def describe(db: Database, oid: int | None, *, lasting: bool = True) -> Relation:
    """A relation that only one call reads need not be `lasting`."""
    found = db.rows(_RELATION, str(oid or 0))
    if not found:
        raise SolidError("relation does not exist", "Pass the name of a table or view.", UNDEFINED_TABLE)
    [facts] = found
    if (facts.pop("temporary") and lasting) or facts["kind"] not in "rpvmf":
        raise SolidError(
            f"{facts['label']} is not a permanent table or view",
            "Use a table, a partitioned table, a view or a materialized view that is not temporary.",
            WRONG_TYPE,
        )
    columns = tuple(Column(**row, vector_schema=facts["vector_schema"]) for row in db.rows(_COLUMNS, str(oid)))
    return Relation(oid=int(oid or 0), columns=columns, **facts)


@dataclass(frozen=True)
class Key:
    """A primary key: its columns, and the equality operator of each."""

    columns: tuple[Column, ...]
    operators: tuple[str, ...]
    deferrable: bool
    plain: bool
    """False if a column is of a user's composite, range or array type, whose input can run the user's code."""


_KEY = """
SELECT a.attname::text AS name, NOT i.indimmediate AS deferrable,
       format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname) AS operator
FROM pg_index i
CROSS JOIN unnest(i.indkey::int2[], i.indclass::oid[]) WITH ORDINALITY k(attnum, class, position)
JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
JOIN pg_opclass c ON c.oid = k.class
JOIN pg_amop m ON (m.amopfamily, m.amoplefttype, m.amoprighttype) = (c.opcfamily, c.opcintype, c.opcintype)
              AND m.amopstrategy = 3
JOIN pg_operator o ON o.oid = m.amopopr
WHERE i.indrelid = $1::oid AND i.indisprimary AND NOT i.indisexclusion
ORDER BY position
"""

_PLAIN = """
SELECT typnamespace = 'pg_catalog'::regnamespace OR (typtype IN ('b', 'e') AND typelem = 0)
FROM pg_type WHERE oid = $1::regtype
"""


def primary_key(db: Database, relation: Relation) -> Key | None:
    rows = db.rows(_KEY, str(relation.oid))
    if not rows:
        return None
    return Key(
        tuple(relation.column(row["name"]) for row in rows),
        tuple(row["operator"] for row in rows),
        rows[0]["deferrable"],
        all(value(db, _PLAIN, relation.column(row["name"]).sql_type) for row in rows),
    )


def unused(name: str, taken: Container[str]) -> str:
    """A name for a column of ours beside the user's."""
    return unused(f"{name}_", taken) if name in taken else name
