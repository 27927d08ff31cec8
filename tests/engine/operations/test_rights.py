import io

import numpy as np
import psycopg
import pytest

from tests.engine.small import (
    DISTANCES,
    EMBEDDINGS,
    FIT,
    INDEX,
    NEIGHBOURS,
    TABLE,
    TRAIN,
    acting,
    answers,
    coded,
    create,
    refusal,
    rows,
    side_table,
)
from tests.queries import column, notices

VIEWS = ("models", "attributes", "factors", "correlations", "networks", "network_errors", "indexes", "status")
TENANCY = f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON {TABLE} USING (tenant = current_user)"
# Queries that are not stored rows need no rights on the table to be written.
BLIND_SEARCH = f"""SELECT n.id FROM solid_knn(NULL::{TABLE}, '{{"size": 3}}'::jsonb, 8) n"""
BLIND_FILL = f"SELECT solid_impute(NULL::{TABLE})"


def shown(db):
    return tuple(view for view in VIEWS if db.execute(f"SELECT FROM solid.{view}").rowcount)


@pytest.mark.core
def test_only_the_owner_changes_models(db):
    create(db, FIT, TRAIN, f'GRANT ALL ON {TABLE} TO "Reader"')
    drops = [f"CALL {name}('{TABLE}')" for name in ("solid_drop_index", "solid_drop_aann", "solid_drop")]
    with acting(db, "Reader"):
        for sql in (FIT, TRAIN, INDEX, *drops, f"SELECT solid_export('{TABLE}')", f"CALL solid_import('{TABLE}', '1')"):
            assert refusal(db, sql).startswith(f"must be owner of {TABLE}")
    db.execute(f'ALTER TABLE {TABLE} OWNER TO "Reader"')
    with acting(db, "Owner"):
        assert refusal(db, FIT).startswith("must be owner")
        assert shown(db) == ()
    with acting(db, "Reader"):
        db.execute(FIT)
        db.execute(drops[-1])
    assert shown(db) == ()


def test_grants_decide_what_a_role_learns(db):
    create(db, FIT, TRAIN, INDEX)
    side, expected = side_table(db), column(db, BLIND_SEARCH)

    def assert_closed():
        with acting(db, "Reader"):
            assert shown(db) == ()
            for sql in (
                BLIND_SEARCH,
                BLIND_FILL,
                f"SELECT solid_embed(NULL::{TABLE})",
                f"CALL solid_impute_table('{TABLE}', 'pg_temp.filled')",
                f"SELECT solid_cordis('{TABLE}')",
                f"SELECT solid_evaluate('{TABLE}')",
                f"SELECT code FROM {side}",
                f"SELECT w FROM {side.replace('_sketches', '_network')}",
                "SELECT payload FROM solid._parts",
            ):
                assert "permission denied" in refusal(db, sql)

    assert_closed()
    db.execute(f'GRANT SELECT (id, photo, size, colour) ON {TABLE} TO "Reader"')
    assert_closed()
    db.execute(f'GRANT SELECT ("Price") ON {TABLE} TO "Reader"')
    with acting(db, "Reader"):
        assert shown(db) == VIEWS
        assert column(db, BLIND_SEARCH) == expected
        assert "shade" in column(db, BLIND_FILL)[0]
        assert "permission denied" in refusal(db, BLIND_SEARCH.replace("8)", "8, filter => 'note IS NULL')"))
    db.execute('REVOKE USAGE ON SCHEMA "Shop" FROM PUBLIC')
    with acting(db, "Reader"):
        assert shown(db) == ()
    db.execute(f'GRANT USAGE ON SCHEMA "Shop" TO PUBLIC; REVOKE ALL ON {TABLE} FROM "Reader"')
    assert_closed()

    db.execute(f'GRANT INSERT ON {TABLE} TO "Reader"')
    with acting(db, "Reader"):
        db.execute(f"INSERT INTO {TABLE} {rows(61, 62)}")
    assert coded(db) == list(range(1, 63))
    assert_closed()


def test_a_policy_added_after_the_index_holds(db):
    create(db, FIT, TRAIN, INDEX, f'GRANT SELECT ON {TABLE} TO "Reader"')
    side, own = side_table(db), list(range(2, 61, 6))
    with acting(db, "Reader"):
        assert not set(column(db, BLIND_SEARCH)) <= set(own)
        db.execute(BLIND_FILL)
    db.execute(TENANCY)
    with acting(db, "Reader"):
        for search in (BLIND_SEARCH, BLIND_SEARCH.replace("8)", "8, exact => true)")):
            assert sorted(column(db, search)) == own[:8]
        assert sorted(column(db, f"SELECT n.id FROM {TABLE} q, solid_range(q, 99) n WHERE q.id = 2")) == own
        assert column(db, f"SELECT key0 FROM {side} ORDER BY 1") == own
        assert column(db, "SELECT attname FROM pg_stats WHERE schemaname = 'solid'") == []
        assert len(column(db, DISTANCES)) == len(own)
        assert shown(db) == ()
        for sql in (BLIND_FILL, EMBEDDINGS):
            assert "on every row" in refusal(db, sql)
    db.execute(f"ALTER TABLE {TABLE} FORCE ROW LEVEL SECURITY")
    with acting(db, "Owner"):
        assert shown(db) == ()
        for sql in (INDEX, f"SELECT solid_export('{TABLE}')"):
            assert "row-level security" in refusal(db, sql)


def test_a_view_does_not_open_the_network_of_the_table_under_it(db):
    create(
        db,
        f'CREATE VIEW "Shop".v WITH (security_invoker = on) AS SELECT photo, size FROM {TABLE}',
        """CALL solid_train_aann('"Shop".v', method => 'paper'); GRANT SELECT ON "Shop".v TO "Reader" """,
    )
    fill = 'SELECT solid_impute(NULL::"Shop".v)'
    for change, is_open in (("SELECT", False), (f'GRANT SELECT ON {TABLE} TO "Reader"', True), (TENANCY, False)):
        db.execute(change)
        with acting(db, "Reader"):
            assert bool(shown(db)) == is_open
            assert column(db, fill) if is_open else refusal(db, fill)
    with acting(db, "Owner"):
        assert column(db, fill)


def test_nothing_public_holds_a_value_and_nothing_stored_is_a_pickle(db):
    create(db, FIT, TRAIN, INDEX)
    bodies = "\n".join(column(db, "SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname ^@ 'solid_'"))
    assert '"Price"' in bodies
    assert "shade" not in bodies
    assert ".123456" not in bodies
    for payload in column(db, "SELECT payload FROM solid._parts WHERE kind <> 'model'"):
        with np.load(io.BytesIO(payload), allow_pickle=False) as arrays:
            assert all(arrays[name].dtype != object for name in arrays.files)


def test_internal_functions_give_an_ordinary_role_nothing(db):
    create(db, FIT, INDEX, 'GRANT CREATE ON SCHEMA "Shop" TO "Reader"')
    [follow] = column(db, "SELECT oid::regproc::text FROM pg_proc WHERE proname ~ '^solid_.*_follow$'")
    definers = "SELECT proconfig FROM pg_proc WHERE prosecdef AND pronamespace = 'solid'::regnamespace"
    assert all("search_path=pg_catalog, pg_temp" in settings for settings in column(db, definers))
    with acting(db, "Reader"):
        for name in ("_elevated", "_elevated_read"):
            assert "internal to solid_pg" in refusal(db, f"SELECT solid.{name}()", psycopg.Error)
        refresh = f"jsonb_build_object('relation', '{TABLE}'::regclass::oid::bigint, 'prefixes', '[]'::jsonb)"
        assert "must be owner" in refusal(db, f"SELECT solid._call('refresh', {refresh})")
        db.execute(
            """CREATE TEMP TABLE requests (LIKE solid._dumped); ALTER TABLE requests ADD relation regclass;
               CREATE TRIGGER t BEFORE INSERT ON requests FOR EACH ROW EXECUTE FUNCTION solid._do_removal()"""
        )
        assert "internal to solid_pg" in refusal(db, f"INSERT INTO requests VALUES ('1', '{TABLE}')")
        assert "must be owner" in refusal(db, f"SELECT solid._remove_leftovers('{TABLE}')")
        db.execute("CREATE TEMP TABLE mine (LIKE pg_am); ALTER TABLE mine ADD id int")
        db.execute(f"CREATE TRIGGER t AFTER INSERT ON mine FOR EACH ROW EXECUTE FUNCTION {follow}()")
        assert "belongs to another table" in refusal(db, "INSERT INTO mine VALUES (1, 'a', 0, 'a', 1)")


def test_the_code_of_an_owner_runs_with_no_other_rights(db):
    """The planner evaluates the constant part of an index's expression whenever it plans a query on the table."""
    create(
        db,
        """CREATE FUNCTION "Shop".who() RETURNS int IMMUTABLE LANGUAGE plpgsql
           AS $$ BEGIN RAISE NOTICE 'run by %', current_user; RETURN 1; END $$""",
        f'CREATE INDEX ON {TABLE} ((size + "Shop".who())); GRANT INSERT ON {TABLE} TO "Reader"',
        layout=f'PARTITION BY RANGE (id); CREATE TABLE "Shop".a PARTITION OF {TABLE} FOR VALUES FROM (0) TO (100)',
    )
    heard = notices(db)
    with acting(db, "Owner"):
        for sql in (FIT, TRAIN, INDEX, NEIGHBOURS, f"INSERT INTO {TABLE} {rows(61, 61)}"):
            db.execute(sql)
        db.execute(f'CREATE TABLE "Shop".b PARTITION OF {TABLE} FOR VALUES FROM (100) TO (200)')
    with psycopg.connect(db.info.dsn, autocommit=True) as dba:
        heard_by_dba = notices(dba)
        dba.execute("CREATE TABLE other (a int); ALTER TABLE other RENAME a TO b")
        assert column(dba, "SELECT DISTINCT health FROM solid.status") == ["not checked"]
        dba.execute("CALL solid_maintain()")
        dba.execute("CALL solid_maintain(true)")
        dba.execute('DROP TABLE "Shop".b')
    for messages in (heard, heard_by_dba):
        assert {message for message in messages if message.startswith("run by")} == {"run by Owner"}


def test_an_overload_made_beforehand_does_not_stay_with_its_maker(db):
    create(db)
    db.execute('GRANT CREATE ON SCHEMA public TO "Reader"')
    with acting(db, "Reader"):
        db.execute(f"CREATE FUNCTION solid_dist(t {TABLE}, q {TABLE}) RETURNS float8 RETURN 0")
    db.execute(FIT)
    assert set(column(db, "SELECT proowner::regrole::text FROM pg_proc WHERE proname ^@ 'solid_'")) == {"postgres"}


DECOYS = """
CREATE SCHEMA decoy;
GRANT USAGE ON SCHEMA decoy TO PUBLIC;
DO $do$
DECLARE
    o record;
    trap text := $$LANGUAGE plpgsql AS 'BEGIN RAISE ''a decoy was called''; END'$$;
BEGIN
    FOR o IN SELECT oid, oprname, oprleft::regtype a, oprright::regtype b, oprresult::regtype result FROM pg_operator
             WHERE oprleft = oprright AND oprleft::regtype::text = ANY (
                 '{integer,bigint,double precision,text,oid,name,boolean,bytea,jsonb,vector,halfvec}') LOOP
        EXECUTE format('CREATE FUNCTION decoy.f%s(%s, %s) RETURNS %s %s', o.oid, o.a, o.b, o.result, trap);
        EXECUTE format('CREATE OPERATOR decoy.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = decoy.f%s)',
                       o.oprname, o.a, o.b, o.oid);
    END LOOP;
    FOR o IN SELECT proname, oidvectortypes(proargtypes) types, prorettype::regtype result FROM pg_proc
             WHERE proname ~ '^(abs|sqrt|array_send|decode|repeat|to_json|current_setting|set_config|cardinality)$'
                OR proname ~ '^(hash(textextended|tid|int8extended)|vector_(send|dims)|inner_product|l2_distance)$' LOOP
        EXECUTE format('CREATE FUNCTION decoy.%s(%s) RETURNS %s %s', o.proname, o.types, o.result, trap);
    END LOOP;
    FOR o IN SELECT unnest('{text,oid,jsonb,float8,vector,halfvec,regclass,pg_class,pg_attribute,Items}'::text[]) n LOOP
        EXECUTE format('CREATE TABLE decoy.%I (); CREATE TEMP TABLE %1$I ()', o.n);
    END LOOP;
END $do$
"""


@pytest.mark.parametrize("path", ["''", "decoy, pg_catalog"])
def test_the_search_path_changes_nothing(db, path):
    create(db)
    query = f"(SELECT t FROM {TABLE} t ORDER BY id LIMIT 1)"
    probes = [
        f"SELECT public.solid_dist(t, {query}), public.solid_dist(t, {query}, '{{\"size\": 2}}'),"
        f" public.solid_dist(t, '{{\"size\": 2}}'), public.solid_embed(t), public.solid_impute(t) FROM {TABLE} t",
        f"SELECT e.* FROM {TABLE} t, public.solid_explain(t, {query}) e",
        f"SELECT * FROM public.solid_knn({query}, 5, weights => '{{\"size\": 2}}')",
        f"SELECT * FROM public.solid_knn({query}, 5, exact => true)",
        f"SELECT * FROM public.solid_range({query}, 0.4)",
        f"SELECT * FROM public.solid_cordis('{TABLE}')",
        "SELECT kind, health FROM solid.status ORDER BY kind",
        "SELECT * FROM public.solid_doctor()",
    ]
    db.execute(DECOYS)
    db.execute(f"SET search_path = {path}")
    with acting(db, "Owner"):
        for sql in (
            FIT,
            TRAIN,
            INDEX,
            f"INSERT INTO {TABLE} (id, size) VALUES (61, 1)",
            f"CALL public.solid_embed_table('{TABLE}', '\"Shop\".map')",
            f"CALL public.solid_impute_table('{TABLE}', '\"Shop\".filled')",
            f"SELECT public.solid_evaluate('{TABLE}', 3)",
            f"ALTER TABLE {TABLE} RENAME colour TO hue",
            "CALL public.solid_maintain()",
        ):
            db.execute(sql)
        found = answers(db, probes)
    with psycopg.connect(db.info.dsn, autocommit=True) as plain:
        assert found == answers(plain, probes)
    db.execute(f"CALL public.solid_drop('{TABLE}')")


def test_installing_ignores_default_privileges_and_look_alikes(bare_db):
    create(bare_db)
    bare_db.execute(
        """ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO "Reader";
           ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO "Reader";
           CREATE FUNCTION public.jsonb_build_object(text, bigint) RETURNS jsonb RETURN NULL::jsonb;
           CREATE EXTENSION solid_pg CASCADE"""
    )
    for sql in (FIT, INDEX):
        bare_db.execute(sql)
    writable = """SELECT relname FROM pg_class WHERE relnamespace = 'solid'::regnamespace AND relkind IN ('r', 'v')
                  AND has_table_privilege('Reader', oid, 'INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')"""
    assert column(bare_db, writable) == ["_removals"]
    assert column(bare_db, writable.replace("INSERT, ", "")) == []
    assert column(bare_db, "SELECT has_schema_privilege('Reader', 'solid', 'CREATE')") == [False]
    bare_db.execute(f"CALL solid_drop('{TABLE}')")
    assert shown(bare_db) == ()
