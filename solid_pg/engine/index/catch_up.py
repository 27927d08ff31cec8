"""The end of an index's build: encoding what others wrote meanwhile, then locking them out for the swap."""

from solid_pg.engine.db.database import Backend, changed, value
from solid_pg.engine.db.quoting import literal
from solid_pg.engine.db.relation import Relation
from solid_pg.engine.index.side_table import SideTable
from solid_pg.errors import LOCK_NOT_AVAILABLE

_FEW_ROWS = 200  # encoded in a fraction of a second, for which writers can wait
_MOST_ROUNDS = 5  # a table that is written faster than it is encoded would never be caught up
_FIRST_WAIT_MS = 200  # short, since other writers queue behind a waiting lock
# The snapshot's own xmin would not do: it stays at this transaction, which the list of running ones leaves out.
_MARK = """
SELECT LEAST(pg_snapshot_xmax(s), (SELECT min(x) FROM pg_snapshot_xip(s) x))::xid::text AS horizon,
       ARRAY(SELECT relid::oid FROM pg_partition_tree($1::oid) UNION SELECT $1::oid)::text AS partitions
FROM pg_current_snapshot() s
"""


class CatchUp:
    """Made before the table is first read."""

    def __init__(self, db: Backend, relation: Relation, side: SideTable) -> None:
        self._db = db
        self._relation = relation
        self._side = side
        self._unseen = self._mark()

    def _mark(self) -> str:
        """A condition that holds for each row `t` that others write or attach from now on, and for few besides."""
        [mark] = self._db.rows(_MARK, str(self._relation.oid))
        return f"""(age(t.xmin) <= (SELECT age({literal(mark["horizon"])}::xid))
                    AND t.xmin <> (SELECT pg_current_xact_id()::xid))
                   OR t.tableoid <> ALL ({literal(mark["partitions"])}::oid[])"""

    def _round(self) -> int:
        unseen, self._unseen = self._unseen, self._mark()
        return self._side.fill(self._db, unseen)

    def _rounds(self) -> int:
        total = 0
        for _ in range(_MOST_ROUNDS):
            total += (rows := self._round())
            if rows < _FEW_ROWS:
                break
        return total

    def _locked(self, wait_ms: int) -> bool:
        db = self._db
        lock = f"LOCK TABLE {self._relation.sql} IN SHARE ROW EXCLUSIVE MODE"
        if value(db, "SHOW lock_timeout") != "0":
            db.rows(lock)
            return True
        with db.attempt(LOCK_NOT_AVAILABLE):
            with changed(db.rows, {"lock_timeout": str(wait_ms)}):
                db.rows(lock)
            return True
        return False

    def finish(self) -> None:
        """Make the side table match the table, and keep writers out until the transaction ends.

        New writers queue behind a lock request, so if a long transaction holds it up, the build gives up the request.
        It then retries with double the lock timeout, and so gets the lock in the end.
        """
        db, label = self._db, self._relation.label
        early, wait_ms = self._rounds(), _FIRST_WAIT_MS
        while not self._locked(wait_ms):
            db.notice(f"{label}: waiting for the transactions that are writing to it")
            db.rows(f"SELECT pg_sleep({wait_ms / 1000})")
            early += self._rounds()
            wait_ms *= 2
        late = self._round()
        self._side.prune(db)
        if early or late:
            db.notice(f"{label}: caught up with {early} rows, and with {late} while writers waited")
