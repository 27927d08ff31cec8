import psycopg
import pytest

from tests.engine.small import FIT, INDEX, TABLE, TRAIN, acting, coded, create, generated, rows
from tests.queries import column, notices

PREFIXES = "SELECT prefix FROM solid._usable ORDER BY relation::text, kind"
HEALTH = "SELECT health FROM solid.status ORDER BY relation::text, kind"
GROW = f"INSERT INTO {TABLE} {rows(61, 120)}"
COPY = f"CREATE TABLE copy AS SELECT photo, size FROM {TABLE}; CALL solid_fit('copy')"


@pytest.mark.core
def test_status_shows_what_is_stale_and_maintain_refreshes_only_that(db):
    weighted = FIT.replace("')", """', metrics => '{"photo": "l1"}', weights => '{"size": 3}', seed => 5)""")
    create(db, weighted, TRAIN, INDEX, f"ANALYZE {TABLE}")
    db.execute(COPY)
    status = f"""SELECT kind, name, age BETWEEN '0' AND '1 hour', rows_changed, index_bytes > 0, health
                 FROM solid.status WHERE relation = '{TABLE}'::regclass ORDER BY kind"""
    drift = f"SELECT max(drift) FROM solid.status WHERE relation = '{TABLE}'::regclass"
    options = """SELECT attribute, metric, weight, m.seed, n.method FROM solid.attributes
                 JOIN solid.models m USING (relation) JOIN solid.networks n USING (relation) ORDER BY position"""
    assert db.execute(status).fetchall() == [
        ("index", None, True, 0, True, "ok"),
        ("model", None, True, 0, None, "ok"),
        ("network", "default", True, 0, None, "ok"),
    ]
    assert column(db, drift)[0] < 0.1
    prefixes, chosen = column(db, PREFIXES), db.execute(options).fetchall()
    db.execute("CALL solid_maintain()")
    assert column(db, PREFIXES) == prefixes

    db.execute(f"{GROW}; ANALYZE {TABLE}")
    assert [(row[3], row[5]) for row in db.execute(status)] == [(60, "stale")] * 3
    assert column(db, drift)[0] == pytest.approx(0.5, abs=0.03)
    heard = notices(db)
    db.execute("CALL solid_maintain()")
    assert [old == new for old, new in zip(prefixes, column(db, PREFIXES), strict=True)] == [False, False, False, True]
    assert sum("building the graph" in message for message in heard) == 1
    assert column(db, HEALTH) == ["ok"] * 4
    assert column(db, drift)[0] < 0.1
    assert db.execute(options).fetchall() == chosen
    assert coded(db) == list(range(1, 121))
    assert not [name for name in generated(db) if "refresh" in name]


def test_an_index_that_may_have_missed_writes_is_repaired(db):
    create(db, FIT, INDEX, f"ALTER TABLE {TABLE} DISABLE TRIGGER USER", f"INSERT INTO {TABLE} {rows(61, 61)}")
    assert column(db, HEALTH) == ["may have missed writes", "ok"]
    with acting(db, "Owner"):
        db.execute(f"ALTER TABLE {TABLE} ENABLE TRIGGER USER")
        assert column(db, HEALTH) == ["may have missed writes", "ok"]
        with db.transaction():
            db.execute("CALL solid_maintain()")
        assert column(db, HEALTH) == ["ok", "ok"]
        assert coded(db) == list(range(1, 62))
        db.execute(f"DROP TRIGGER _solid_pg_write ON {TABLE}; DELETE FROM {TABLE} WHERE id = 61")
        db.execute("CALL solid_maintain()")
        db.execute(f"DELETE FROM {TABLE} WHERE id = 60")
        assert coded(db) == list(range(1, 60))
        db.execute(f'CREATE TABLE "Shop".child () INHERITS ({TABLE})')
        assert column(db, HEALTH) == ["misses inheritance children", "ok"]


def test_a_table_that_is_held_or_fails_does_not_stop_the_others(db):
    create(db, FIT)
    db.execute(COPY)
    heard = notices(db)

    def refreshed():
        before = column(db, PREFIXES)
        db.execute("CALL solid_maintain(force => true)")
        return [old != new for old, new in zip(before, column(db, PREFIXES), strict=True)]

    with psycopg.connect(db.info.dsn) as other:
        other.execute(FIT)
        db.execute("SET lock_timeout = '5s'")
        assert refreshed() == [False, True]
    assert f"{TABLE} is held by another run; skipping" in heard
    assert refreshed() == [True, True]
    assert column(db, "SELECT count(DISTINCT xmin::text) FROM solid._parts") == [2]
    with acting(db, "Owner"):
        assert refreshed() == [True, False]
    with acting(db, "Reader"):
        assert refreshed() == [False, False]
    db.execute(f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert refreshed() == [False, True]
    assert f"could not refresh {TABLE}: row-level security hides rows of {TABLE} from its owner" in heard
    db.execute(f"ALTER TABLE {TABLE} DISABLE ROW LEVEL SECURITY; TRUNCATE {TABLE}")
    assert refreshed() == [False, True]
    assert f"{TABLE}: keeping the model, because there are no rows to learn from" in heard


def test_maintain_does_nothing_on_a_standby(new_server):
    server = new_server()
    server.start()
    with server.connect() as db:
        db.execute("CREATE EXTENSION solid_pg CASCADE")
        create(db, FIT, GROW)
        before = column(db, PREFIXES)
    server.stop()
    (server.data / "standby.signal").touch()
    server.start()
    with server.connect() as db:
        heard = notices(db)
        db.execute("CALL solid_maintain(true)")
        assert heard == ["this server is a standby; nothing to maintain"]
        assert column(db, PREFIXES) == before
        assert len(column(db, HEALTH)) == 1
