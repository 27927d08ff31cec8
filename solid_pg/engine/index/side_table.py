"""An index's side table: a sketch and a code for each row, the graphs over the codes, and the policy on them."""

import json
from functools import partial

from solid_pg.engine.attributes.coordinates import BATCH_ROWS, Coordinates
from solid_pg.engine.db.database import Backend, changed, value
from solid_pg.engine.db.functions import GUARD
from solid_pg.engine.db.numerals import number_lists
from solid_pg.engine.db.quoting import ident
from solid_pg.engine.db.tables import create_private_table
from solid_pg.engine.index.code_sql import code
from solid_pg.engine.index.design import Design, Graph
from solid_pg.engine.index.weights_table import placed_hash, slot_hashes

THIS_XACT = "pg_current_xact_id()::text::bigint"
_PARALLEL_ROWS = 5_000  # a smaller graph is built too quickly to need workers
# Above what pgvector holds for a node, beside its vector, while it builds.
_NODE_BYTES = 1_200
# A walk can stray into a tight cluster of codes. Labels make such clusters, and so do rows that have numbers but lack
# their vectors. Twice pgvector's ef_construction made straying over twice as rare on seven tables, for 40% more time.
_CLUSTERED = " WITH (ef_construction = 128)"
_NO_SHARED_MEMORY = ("53100", "53200")
# Up to this size a row is sure to fit in a page beside its key, so its vectors can be stored ready for use.
_PLAIN_BYTES = 4_000

_COLLATION = """SELECT ' COLLATE ' || NULLIF(attcollation, 0)::regcollation::text FROM pg_attribute
                WHERE attrelid = $1::oid AND attname = $2"""


class SideTable:
    """The user's table is only ever read with the caller's rights.

    A row's `digest` is a hash of its attributes, by which an identical row is found. `xact`, `owed` and `sign` are
    the triggers' own.
    """

    def __init__(self, design: Design) -> None:
        self._design = design
        self.name = design.side
        self._table = design.relation.sql
        self._key_list = ", ".join(design.keys)

    def joined(self, side: str, row: str) -> str:
        """The condition that a side table's row stands for a table's row."""
        return self._design.same_key(self._design.key_of(row), f"{side}.{{}}".format)

    def key_json(self, row: str | None = None) -> str:
        """The key of the table's `row`, or of side table `s`, as the members of a JSON object."""
        design = self._design
        fields = [f"{row}.{ident(c.name)}" for c in design.key.columns] if row else [f"s.{key}" for key in design.keys]
        members = (f"""'{"," if i else ""}"key{i}":', pg_catalog.to_json({field})""" for i, field in enumerate(fields))
        return f"pg_catalog.concat({', '.join(members)})"

    def create(self, db: Backend) -> None:
        design = self._design
        storage = " STORAGE PLAIN" * (design.row_bytes < _PLAIN_BYTES)
        columns = ["digest bigint"]
        for key, column in zip(design.keys, design.key.columns, strict=True):
            collation = value(db, _COLLATION, str(design.relation.oid), column.name) or ""
            columns.append(f"{key} {column.sql_type}{collation}")
        columns += [f"{name} {kind}{storage * (name != 'rare')}" for name, kind in design.sketch_columns.items()]
        columns += [f"{g.column} {design.pgvector}.{g.type}({g.width}){storage}" for g in design.graphs]
        columns += ["xact bigint", "owed bigint", "sign smallint"]
        create_private_table(db, self.name, ", ".join(columns), "The sketches of a solid_pg index.")
        db.rows(f"ALTER TABLE {self.name} REPLICA IDENTITY FULL")

    def insert(self, source: str) -> str:
        """A statement that stores the rows `s` of `source`, which have a key, a digest and a sketch."""
        design = self._design
        given = ["digest", *design.keys, *design.sketch_columns]
        codes = [code(design, graph, "s") for graph in design.graphs]
        return f"""INSERT INTO {self.name} ({", ".join(given + [graph.column for graph in design.graphs])}, xact)
            SELECT {", ".join([f"s.{column}" for column in given] + codes)}, {THIS_XACT}
            FROM {source} s"""

    def finish(self, db: Backend) -> None:
        """Index both tables, and let each role read the sketches of the rows that it can read."""
        design, relation = self._design, self._design.relation
        db.rows(f"CREATE UNIQUE INDEX ON {design.name('network')} (layer, unit)")
        db.rows(f"CREATE INDEX ON {self.name} ({self._key_list})")
        db.rows(f"CREATE INDEX ON {self.name} (digest, {self._key_list})")
        if design.labels:
            db.rows(f"CREATE INDEX ON {self.name} USING gin (rare) WITH (fastupdate = off) WHERE rare IS NOT NULL")
        for graph in design.graphs:
            self._build_graph(db, graph)
        db.rows(f"ANALYZE {self.name} (digest, {self._key_list}{', rare' * bool(design.labels)})")
        db.rows(
            f"""CREATE POLICY {ident(GUARD)} ON {self.name} FOR SELECT USING (
                    (SELECT has_table_privilege({relation.regclass}, 'SELECT')
                            AND NOT row_security_active({relation.regclass}))
                    OR (SELECT num_nulls(ROW({design.column_list("t")})) = 0
                        FROM {self._table} t WHERE {self.joined(self.name, "t")} LIMIT 1))"""
        )
        db.rows(f"GRANT SELECT ON {self.name} TO PUBLIC")

    def _build_graph(self, db: Backend, graph: Graph) -> None:
        design = self._design
        opclass = f"{design.pgvector}.{graph.type}_{graph.metric}_ops"
        clustered = design.labels or (design.numbers and design.vectors)
        options = _CLUSTERED if clustered and not graph.alone else ""
        [facts] = db.rows(
            f"""SELECT count(*) AS codes, pg_size_bytes(current_setting('maintenance_work_mem')) AS allowed,
                       current_setting('max_parallel_maintenance_workers')::integer AS workers FROM {self.name}"""
        )
        # A parallel build takes all of maintenance_work_mem at once, from shared memory.
        size = facts["codes"] * (graph.bytes + _NODE_BYTES)
        needed = 2**24 + size
        memory = min(facts["allowed"], needed)
        if memory < size / 2:
            db.notice(
                f"{self._design.relation.label}: the graph does not fit in maintenance_work_mem, so it will take many "
                f"times as long; to avoid that, cancel and run SET maintenance_work_mem = '{needed // 2**20 + 1}MB'"
            )

        def build(workers: int) -> None:
            # PostgreSQL would pick workers by the table's bytes, and codes take few for the work of their graph.
            db.rows(f"ALTER TABLE {self.name} SET (parallel_workers = {workers})")
            with changed(db.rows, {"maintenance_work_mem": f"{memory // 1024}kB"}):
                db.rows(f"CREATE INDEX ON {self.name} USING hnsw ({graph.column} {opclass}){options}")
            db.rows(f"ALTER TABLE {self.name} RESET (parallel_workers)")

        if facts["codes"] > _PARALLEL_ROWS:
            with db.attempt(*_NO_SHARED_MEMORY):
                return build(facts["workers"])
        return build(0)

    def _records(self) -> str:
        return f"json_populate_recordset(NULL::{self.name}, $1::json)"

    def _delete(self, db: Backend, keys: list[str]) -> None:
        same = self._design.same_key("s.{}".format, "gone.{}".format)
        delete = f"DELETE FROM {self.name} s USING {self._records()} gone WHERE {same}"
        db.elevated(partial(db.rows, delete, f"[{','.join(f'{{{key}}}' for key in keys)}]"))

    def fill(self, db: Backend, condition: str = "true", *, replace: bool = True) -> int:
        """Encode the table's rows `t` that meet a condition. Returns how many there were."""
        design, done = self._design, 0
        coordinates = Coordinates(db, design.packing, design.settings.profiles)
        learnt = {label for hashes in slot_hashes(db, design) for label in hashes}
        query = design.as_query("t")
        select = f"""SELECT {self.key_json("t")} AS key, {design.packing.row_sql("t")} AS packed,
                            {design.name("digest")}({query}) AS digest, c.hashes
                     FROM {self._table} t, {design.name("cells")}({query}) c WHERE {condition}"""
        insert = self.insert(self._records())
        for batch in db.batches(select, coordinates.batch_rows):
            sketches = design.coder.encoder.encode(coordinates.read([row["packed"] for row in batch]))
            arrays = (part for part in (sketches.numbers, *sketches.vectors, sketches.labels) if part.size)
            rows = []
            for row, *texts in zip(batch, *(number_lists(part, digits=9) for part in arrays), strict=True):
                members = "".join(f',"{column}":"{text}"' for column, text in zip(design.parts, texts, strict=True))
                hashes = (placed_hash(h, place) for place, h in enumerate(row["hashes"]) if h is not None)
                if rare := [h for h in hashes if h not in learnt]:
                    members += f',"rare":{json.dumps(rare)}'
                rows.append(f'{{{row["key"]},"digest":{row["digest"]}{members}}}')
            if replace:
                self._delete(db, [row["key"] for row in batch])
            db.elevated(partial(db.rows, insert, f"[{','.join(rows)}]"))
            done += len(batch)
            db.tick(f"prepared {done} rows")
        return done

    def prune(self, db: Backend) -> None:
        """Delete the sketches of rows that are gone."""
        gone = f"""SELECT {self.key_json()} AS key FROM {self.name} s
                   WHERE NOT EXISTS (SELECT FROM {self._table} t WHERE {self.joined("s", "t")})"""
        for batch in db.batches(gone, BATCH_ROWS):
            self._delete(db, [row["key"] for row in batch])
