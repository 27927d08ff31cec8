"""The triggers that keep a side table current, within each statement.

AFTER triggers fire out of order when writes are nested: the trigger of an inner UPDATE can run before that of the
INSERT which made its row. So they keep a ledger, whose result does not depend on the order. Each row version is +1
when it comes and -1 when it goes, and two such entries for the same key and digest cancel. An entry that waits for
its opposite has `owed` and `sign` in place of a digest and a sketch, and counts only in its own transaction.
"""

from solid_pg.engine.db.database import SAFE_PATH, Backend
from solid_pg.engine.db.quoting import ident, literal
from solid_pg.engine.index.design import Design
from solid_pg.engine.index.side_table import THIS_XACT, SideTable


def write_function(design: Design) -> None:
    """In the extension it runs with the rights of a superuser, so it reads only OLD and NEW, and casts no row.

    It then holds the columns' names, and is written again after a rename. Elsewhere it belongs to the table's owner,
    and nothing would write it again, so it leaves the names to bound functions.
    """
    functions, side, table = design.functions, design.side, design.table
    keyed = design.same_key("s.{}".format, "entry.{}".format)

    def read(row: str) -> str:
        if not functions.in_extension:
            key = f"SELECT * INTO {design.key_list('entry')} FROM {design.name('key')}({row});"
            return f"q := {design.name('read')}({row}); {key}"
        pairs = zip(design.keys, design.key.columns, strict=True)
        return f"q := {design.as_query(row)};" + "".join(f" entry.{key} := {row}.{ident(c.name)};" for key, c in pairs)

    if not functions.in_extension:
        fields = ", ".join(f"{key} {c.sql_type}" for key, c in zip(design.keys, design.key.columns, strict=True))
        select = f"SELECT {', '.join(map(design.key_of('(t)'), design.keys))}"
        design.functions.query("key", [f"t {design.relation.sql}"], fields, select, "STABLE")
    sketch = ["digest", *design.sketch_columns, *(graph.column for graph in design.graphs)]
    # A key that is not deferrable has one row, so what an earlier transaction stored under it is out of date.
    set_aside = f"""
        UPDATE {side} s SET owed = s.digest, sign = 1, xact = this_xact, {", ".join(f"{c} = NULL" for c in sketch)}
        WHERE {keyed} AND s.digest IS NOT NULL AND s.xact <> this_xact;""" * (not design.key.deferrable)
    # Only a superuser can put a trigger in the extension's schema, where a repair feeds rows through a view.
    repairing = " AND TG_TABLE_SCHEMA <> 'solid'" * functions.in_extension
    source = f"(SELECT entry.digest, {design.key_list('entry')}, e.* FROM {design.name('encode')}(q) e)"
    functions.plpgsql(
        "follow",
        [],
        "trigger",
        f"""DECLARE
    this_xact bigint := {THIS_XACT};
    entry {side};
    q {design.name("query")};
    change integer;
BEGIN
    IF TG_RELID <> {table}{repairing} THEN
        IF NOT EXISTS (SELECT FROM pg_partition_ancestors(TG_RELID) WHERE relid = {table}) THEN
            RAISE insufficient_privilege USING MESSAGE = 'this trigger function belongs to another table';
        END IF;
    END IF;
    IF TG_OP = 'TRUNCATE' THEN
        TRUNCATE {side};
        RETURN NULL;
    END IF;
    FOREACH change IN ARRAY CASE TG_OP WHEN 'INSERT' THEN ARRAY[1] WHEN 'DELETE' THEN ARRAY[-1] ELSE ARRAY[-1, 1] END
    LOOP
        IF change < 0 THEN
            {read("OLD")}
        ELSE
            {read("NEW")}
        END IF;
        entry.digest := {design.name("digest")}(q);
        DELETE FROM {side} d WHERE d.ctid = (
            SELECT s.ctid FROM {side} s
            WHERE {keyed} AND CASE WHEN s.digest IS NULL
                                   THEN s.owed = entry.digest AND s.sign = -change AND s.xact = this_xact
                                   ELSE s.digest = entry.digest AND change < 0 END
            ORDER BY s.digest NULLS FIRST LIMIT 1);
        CONTINUE WHEN FOUND;
        IF NOT EXISTS (SELECT FROM {design.name("network")} WHERE layer = 0) THEN
            -- A dump of the schema alone brings the triggers and the tables, but no index to keep current.
            IF EXISTS (SELECT FROM pg_class WHERE oid = {literal(side)}::regclass) THEN
                RETURN NULL;
            END IF;
            RAISE serialization_failure USING MESSAGE = 'the index was replaced during this transaction',
                HINT = 'Retry the transaction.';
        END IF;{set_aside}
        IF change < 0 THEN
            INSERT INTO {side} ({", ".join(design.keys)}, owed, sign, xact)
            VALUES ({design.key_list("entry")}, entry.digest, -1, this_xact);
        ELSE
            {SideTable(design).insert(source)};
        END IF;
    END LOOP;
    RETURN NULL;
END""",
        # A plan that was made while the side table was small must still use its indexes.
        f"SECURITY DEFINER SET search_path = {SAFE_PATH} SET enable_seqscan = off SET jit = off",
    )


def attach(db: Backend, design: Design) -> None:
    """Row triggers, which partitions inherit. They fire under any `session_replication_role`."""
    table = design.relation.sql
    old, new = (design.column_list(row) for row in ("OLD", "NEW"))
    events = {
        "_solid_pg_write": f"INSERT OR DELETE ON {table} FOR EACH ROW",
        "_solid_pg_update": f"UPDATE ON {table} FOR EACH ROW WHEN (record_image_ne(ROW({old}), ROW({new})))",
        "_solid_pg_truncate": f"TRUNCATE ON {table}",
    }
    for name, event in events.items():
        db.rows(f"CREATE OR REPLACE TRIGGER {name} AFTER {event} EXECUTE FUNCTION {design.name('follow')}()")
    db.rows(f"ALTER TABLE {table} {', '.join(f'ENABLE ALWAYS TRIGGER {name}' for name in events)}")
