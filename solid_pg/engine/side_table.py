"""An index's side table: one code per row, its policy, and the triggers that keep it current."""

from collections.abc import Sequence
from functools import partial

from solid_pg.engine.catalog import SCHEMA
from solid_pg.engine.coordinates import BATCH_ROWS
from solid_pg.engine.database import SAFE_PATH, Backend, changed
from solid_pg.engine.functions import GUARD, Functions
from solid_pg.engine.loaded import Loaded, load
from solid_pg.engine.numerals import number_lists
from solid_pg.engine.quoting import ident, literal

_PARALLEL_ROWS = 5_000
# Above what pgvector holds for a node, beside its vector, while it builds.
_NODE_BYTES = 1_200
_NO_SHARED_MEMORY = ("53100", "53200")


def codes(loaded: Loaded, packed: Sequence[bytes]) -> list[str]:
    return number_lists(loaded.model.encode(loaded.coordinates.read(packed)), digits=5)


def code_for_trigger(db: Backend, oid: int, prefix: str, packed: bytes) -> str:
    """Triggers are always the newest, but a REPEATABLE READ transaction may not see their index."""
    loaded = load(db, oid, "index", prefix=prefix)
    return codes(loaded, [packed])[0]


class SideTable:
    """The extension's owner owns and writes it. The user's table is only ever read with the caller's rights."""

    def __init__(self, loaded: Loaded) -> None:
        assert loaded.key
        self._loaded = loaded
        self._key = loaded.key
        self._table = loaded.relation.sql
        self.name = ident(SCHEMA, f"{loaded.part.prefix}_codes")
        self.keys = [f"key{i}" for i in range(len(loaded.key.columns))]
        self._key_list = ", ".join(self.keys)

    def joined(self, side: str, row: str) -> str:
        """The condition that a side table's row stands for a table's row."""
        return " AND ".join(
            f"{row}.{ident(column.name)}::{column.sql_type} {operator} {side}.{key}"
            for key, column, operator in zip(self.keys, self._key.columns, self._key.operators, strict=True)
        )

    def key_json(self, row: str | None = None) -> str:
        """The key of the table's `row`, or of side table `s`, as the members of a JSON object."""
        fields = [f"{row}.{ident(c.name)}" for c in self._key.columns] if row else [f"s.{key}" for key in self.keys]
        members = (f"""'{"," if i else ""}"key{i}":', pg_catalog.to_json({field})""" for i, field in enumerate(fields))
        return f"pg_catalog.concat({', '.join(members)})"

    def create(self, db: Backend) -> None:
        relation = self._loaded.relation
        keys = "".join(f"{key} {c.sql_type} NOT NULL, " for key, c in zip(self.keys, self._key.columns, strict=True))
        code = f"{relation.vector_schema}.halfvec({self._loaded.model.code.width})"
        others = f", others {code}[]" if self._key.deferrable else ""
        db.rows(f"CREATE TABLE {self.name} ({keys}code {code} STORAGE PLAIN NOT NULL{others})")
        db.rows(f"COMMENT ON TABLE {self.name} IS 'Codes of a solid_pg index: see solid.indexes.'")
        # Default privileges may have opened the new table to others.
        for grant in db.rows(
            """SELECT DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role
               FROM pg_class, aclexplode(relacl) WHERE oid = $1::regclass AND grantee <> relowner""",
            self.name,
        ):
            db.rows(f"REVOKE ALL ON {self.name} FROM {grant['role']}")

    def finish(self, db: Backend) -> None:
        """Index the codes, and let each role read those of the rows that it can read."""
        relation = self._loaded.relation
        db.rows(f"ALTER TABLE {self.name} ADD PRIMARY KEY ({self._key_list}), ENABLE ROW LEVEL SECURITY")
        self._build_graph(db)
        db.rows(f"ANALYZE {self.name} ({self._key_list})")
        columns = ", ".join(f"t.{ident(column)}" for column in self._loaded.part.columns)
        db.rows(
            f"""CREATE POLICY {ident(GUARD)} ON {self.name} FOR SELECT USING (
                    (SELECT has_table_privilege({relation.regclass}, 'SELECT')
                            AND NOT row_security_active({relation.regclass}))
                    OR (SELECT num_nulls(ROW({columns})) = 0
                        FROM {self._table} t WHERE {self.joined(self.name, "t")}))"""
        )
        db.rows(f"GRANT SELECT ON {self.name} TO PUBLIC")

    def _build_graph(self, db: Backend) -> None:
        opclass = f"{self._loaded.relation.vector_schema}.halfvec_l2_ops"
        [facts] = db.rows(
            f"""SELECT count(*) AS codes, pg_size_bytes(current_setting('maintenance_work_mem')) AS allowed,
                       current_setting('max_parallel_maintenance_workers')::integer AS workers FROM {self.name}"""
        )
        # A parallel build takes all of maintenance_work_mem at once, from shared memory.
        graph = facts["codes"] * (2 * self._loaded.model.code.width + _NODE_BYTES)
        needed = 2**24 + graph
        memory = min(facts["allowed"], needed)
        if memory < graph / 2:
            db.notice(
                f"{self._loaded.relation.label}: the graph does not fit in maintenance_work_mem, so it will take many "
                f"times as long; to avoid that, cancel and run SET maintenance_work_mem = '{needed // 2**20 + 1}MB'"
            )

        def build(workers: int) -> None:
            # PostgreSQL would pick workers by the table's bytes, and codes take few for the work of their graph.
            db.rows(f"ALTER TABLE {self.name} SET (parallel_workers = {workers})")
            with changed(db.rows, {"maintenance_work_mem": f"{memory // 1024}kB"}):
                db.rows(f"CREATE INDEX ON {self.name} USING hnsw (code {opclass})")
            db.rows(f"ALTER TABLE {self.name} RESET (parallel_workers)")

        if facts["codes"] > _PARALLEL_ROWS:
            with db.attempt(*_NO_SHARED_MEMORY):
                return build(facts["workers"])
        return build(0)

    def _records(self) -> str:
        return f"json_populate_recordset(NULL::{self.name}, $1::json)"

    def fill(self, db: Backend, condition: str = "true", *, replace: bool = True) -> int:
        """Encode the table's rows `t` that meet a condition. Returns how many there were."""
        loaded, done = self._loaded, 0
        packing = loaded.coordinates.packing
        insert = f"INSERT INTO {self.name} AS s SELECT * FROM {self._records()}"
        if replace:
            insert += f" ON CONFLICT ({self._key_list}) DO UPDATE SET code = excluded.code"
            insert += " WHERE s.code::text <> excluded.code::text"
        select = f"SELECT {self.key_json('t')} AS key, {packing.row_sql('t')} AS packed"
        for batch in db.batches(f"{select} FROM {self._table} t WHERE {condition}", loaded.coordinates.batch_rows):
            encoded = zip(batch, codes(loaded, [row["packed"] for row in batch]), strict=True)
            rows = ",".join(f'{{{row["key"]},"code":"{code}"}}' for row, code in encoded)
            db.elevated(partial(db.rows, insert, f"[{rows}]"))
            done += len(batch)
            db.tick(f"encoded {done} rows")
        return done

    def prune(self, db: Backend) -> None:
        """Delete the codes of rows that are gone."""
        gone = f"""SELECT {self.key_json()} AS key FROM {self.name} s
                   WHERE NOT EXISTS (SELECT FROM {self._table} t WHERE {self.joined("s", "t")})"""
        delete = f"DELETE FROM {self.name} s USING {self._records()} gone WHERE {self._same_key('gone')}"
        for batch in db.batches(gone, BATCH_ROWS):
            keys = ",".join(f"{{{row['key']}}}" for row in batch)
            db.elevated(partial(db.rows, delete, f"[{keys}]"))

    def _same_key(self, other: str) -> str:
        return " AND ".join(
            f"s.{key} {op} {other}.{key}" for key, op in zip(self.keys, self._key.operators, strict=True)
        )

    def write_trigger_function(self, functions: Functions) -> None:
        """Holds the columns' names, so it is written again after a rename.

        It runs with the rights of the extension's owner, so it reads only OLD and NEW, and uses no cast that a user
        could define. Under a deferrable key rows can share a key for a while; `others` keeps their other codes.
        """
        loaded = self._loaded
        packing = loaded.coordinates.packing
        table = functions.sql("table", [], "regclass", loaded.relation.regclass) + "()"

        def assign(variable: str, row: str) -> str:
            pairs = zip(self.keys, self._key.columns, strict=True)
            return " ".join(f"{variable}.{key} := {row}.{ident(column.name)};" for key, column in pairs)

        def encoded(row: str) -> str:
            return f"solid._checked(solid._encode({table}, {literal(loaded.part.prefix)}, {packing.row_sql(row)}))"

        former, present = (", ".join(f"{variable}.{key}" for key in self.keys) for variable in ("former", "present"))
        delete = f"DELETE FROM {self.name} s WHERE {self._same_key('former')}"
        leaves, keep = f"record_image_ne(ROW({former}), ROW({present}))", ""
        if self._key.deferrable:
            leaves, keep = "true", ", others = s.others || s.code"
            gap = f"c OPERATOR({loaded.relation.vector_schema}.<->) former.code"
            delete += f""" AND COALESCE(cardinality(others), 0) = 0;
        IF NOT FOUND THEN
            former.code := {encoded("OLD")};
            UPDATE {self.name} s SET (code, others) = (
                SELECT kept[1], kept[2:]
                FROM (SELECT ARRAY(SELECT c FROM unnest(s.others || s.code) c ORDER BY {gap} OFFSET 1)) k(kept)
            ) WHERE {self._same_key("former")};
        END IF"""
        functions.plpgsql(
            "follow",
            [],
            "trigger",
            f"""DECLARE
    former {self.name};
    present {self.name};
BEGIN
    IF TG_RELID <> {table} THEN
        IF NOT EXISTS (SELECT FROM pg_partition_ancestors(TG_RELID) WHERE relid = {table}) THEN
            RAISE insufficient_privilege USING MESSAGE = 'this trigger function belongs to another table';
        END IF;
    END IF;
    IF TG_OP = 'TRUNCATE' THEN
        TRUNCATE {self.name};
        RETURN NULL;
    END IF;
    IF NOT EXISTS (SELECT FROM solid._parts WHERE prefix = {literal(loaded.part.prefix)}) THEN
        -- A schema-only dump brings the triggers and the side table, but no index to keep current.
        IF EXISTS (SELECT FROM pg_class WHERE oid = {literal(self.name)}::regclass) THEN
            RETURN NULL;
        END IF;
        RAISE serialization_failure USING MESSAGE = 'the index was replaced during this transaction',
            HINT = 'Retry the transaction.';
    END IF;
    {assign("former", "OLD")}
    {assign("present", "NEW")}
    IF TG_OP <> 'INSERT' AND {leaves} THEN
        {delete};
    END IF;
    IF TG_OP <> 'DELETE' THEN
        present.code := {encoded("NEW")};
        INSERT INTO {self.name} AS s VALUES ({present}, present.code)
        ON CONFLICT ({self._key_list}) DO UPDATE SET code = excluded.code{keep};
    END IF;
    RETURN NULL;
END""",
            f"SECURITY DEFINER SET search_path = {SAFE_PATH}",
        )

    def attach_triggers(self, db: Backend, functions: Functions) -> None:
        """Row triggers, which partitions inherit. They fire under any `session_replication_role`."""
        old, new = (", ".join(f"{row}.{ident(c)}" for c in self._loaded.part.columns) for row in ("OLD", "NEW"))
        events = {
            "_solid_pg_write": f"INSERT OR DELETE ON {self._table} FOR EACH ROW",
            "_solid_pg_update": f"UPDATE ON {self._table} FOR EACH ROW WHEN (record_image_ne(ROW({old}), ROW({new})))",
            "_solid_pg_truncate": f"TRUNCATE ON {self._table}",
        }
        for name, event in events.items():
            db.rows(f"CREATE OR REPLACE TRIGGER {name} AFTER {event} EXECUTE FUNCTION {functions.private('follow')}()")
        db.rows(f"ALTER TABLE {self._table} {', '.join(f'ENABLE ALWAYS TRIGGER {name}' for name in events)}")
