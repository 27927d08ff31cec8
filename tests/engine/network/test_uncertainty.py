import pytest
from psycopg import errors

from tests.engine.shop import own_database
from tests.queries import column, notices, one


@pytest.fixture(scope="module")
def db(server):
    with own_database(server, "uncertainty") as db:
        db.execute(
            """SELECT setseed(0.1);
               CREATE TABLE "People" AS
               SELECT i AS id, CASE WHEN i % 11 > 0 THEN sex END AS sex,
                      CASE WHEN i % 7 > 0 THEN 165 + 15 * (sex = 'm')::int + 10 * random() END AS height,
                      CASE WHEN sex = 'f' AND i % 5 > 0 THEN floor(4 * random())::int END AS births,
                      CASE WHEN i % 13 > 0 THEN ARRAY[random(), CASE WHEN i % 3 > 0 THEN 1 + random() END] END AS sizes,
                      CASE WHEN i % 17 > 0 THEN date '2020-01-01' + (99 * random())::int END AS seen,
                      CASE WHEN i > 3 THEN 1 END AS draw
               FROM generate_series(1, 300) i, LATERAL (SELECT (ARRAY['f', 'm'])[1 + i % 2]) s(sex);
               ALTER TABLE "People" ADD PRIMARY KEY (id);
               CALL solid_train_aann('"People"', columns => '{sex,height,births,sizes,seen}')"""
        )
        yield db


@pytest.mark.core
def test_an_estimate_is_the_fill_with_its_interval_or_probability(db):
    found = db.execute(
        """SELECT attribute, count(*), count(low), count(probability), bool_and(CASE attribute
                  WHEN 'sex' THEN value = i.sex AND probability BETWEEN 0.5 AND 1
                  WHEN 'height' THEN value::float8 = i.height AND i.height BETWEEN low AND high AND low >= 165
                  WHEN 'seen' THEN value::date = i.seen AND extract(epoch FROM i.seen) BETWEEN low AND high
                  WHEN 'sizes' THEN value::float8[] = i.sizes END)
           FROM "People" t, solid_estimate(t) e, solid_impute(t) i WHERE attribute <> 'births' GROUP BY 1 ORDER BY 1"""
    ).fetchall()
    assert found == [
        ("height", 42, 42, 0, True),
        ("seen", 17, 17, 0, True),
        ("sex", 27, 0, 27, True),
        ("sizes", 116, 0, 0, True),
    ]
    assert not column(db, """SELECT e.* FROM "People" t, solid_estimate(t) e WHERE id = 4""")


@pytest.mark.parametrize(
    ("call", "men"),
    [
        ("solid_impute(t)", 0),
        ("solid_impute(t, 'default')", 0),
        ("solid_impute(t, everywhere => false)", 0),
        ("solid_impute(t, everywhere => true)", 136),
        ("solid_impute(t, 'default', everywhere => true)", 136),
    ],
)
def test_what_does_not_apply_is_filled_only_on_request(db, call, men):
    counts = f"""SELECT count(i.births) FROM "People" t, {call} i WHERE t.sex > '' GROUP BY t.sex ORDER BY t.sex"""
    assert column(db, counts) == [137, men]


def test_an_estimate_that_does_not_apply_is_null(db):
    select = """SELECT num_nulls(value, low, high) FROM "People" t, solid_estimate(t, everywhere => %s)
                WHERE id = 1 AND attribute = 'births'"""
    assert (one(db, select, False), one(db, select, True)) == (3, 0)


def test_notices_count_the_cells_that_stay_null(db):
    heard = notices(db)
    db.execute("""CALL solid_impute_table('"People"', 'partly')""")
    left = one(db, "SELECT count(*) FROM partly WHERE births IS NULL")
    assert left == one(db, "SELECT count(*) FROM partly WHERE sex = 'm'")
    assert heard == [
        f'"People": {left} cells stay NULL (births {left}) where the attribute does not apply; '
        "everywhere => true fills them",
        '"People": 3 cells stay NULL (draw 3) in columns that are not attributes',
    ]
    db.execute("""CALL solid_impute_table('"People"', 'wholly', everywhere => true)""")
    assert one(db, "SELECT count(births) FROM wholly") == 300


def test_draws_write_copies_that_differ_only_in_their_gaps_and_follow_the_seed(db):
    for target, seed in (("a", 0), ("b", 0), ("c", 1)):
        db.execute("""CALL solid_impute_table('"People"', %s, draws => 4, seed => %s)""", [target, seed])
    assert db.execute("SELECT draw_, count(height) FROM a GROUP BY 1 ORDER BY 1").fetchall() == [
        (draw, 300) for draw in (1, 2, 3, 4)
    ]
    varied = "SELECT id FROM a GROUP BY id HAVING count(DISTINCT height) > 1 ORDER BY id"
    assert column(db, varied) == list(range(7, 301, 7))
    assert one(db, "SELECT bool_and((births IS NULL) = (sex = 'm')) FROM a")
    assert column(db, "SELECT DISTINCT births FROM a ORDER BY 1") == [0, 1, 2, 3, None]
    assert not column(db, "TABLE a EXCEPT TABLE b")
    assert column(db, "TABLE a EXCEPT TABLE c")


@pytest.mark.parametrize(("draws", "message"), [(0, "at least 1"), (101, "the limit is 100")])
def test_too_few_or_too_many_draws_are_refused(db, draws, message):
    with pytest.raises(errors.DatabaseError, match=message):
        db.execute("""CALL solid_impute_table('"People"', 'refused', draws => %s)""", [draws])


def test_a_thousand_labels_are_filled_but_more_are_not_drawn(db):
    heard = notices(db)
    db.execute(
        """CREATE TABLE codes AS SELECT CASE WHEN i % 97 > 0 THEN 'c' || i % 1010 END AS code, (i % 1010) / 2.0 AS x
           FROM generate_series(1, 3030) i;
           CALL solid_train_aann('codes', columns => '{code,x}', hidden => 0)"""
    )
    assert "codes: code is filled only with its 1000 commonest labels" in heard
    assert one(db, "SELECT count(i.code) FROM codes t, solid_impute(t) i WHERE t.code IS NULL") == 31
    with pytest.raises(errors.ProgramLimitExceeded, match='"code" has more than 1000 labels'):
        db.execute("CALL solid_impute_table('codes', 'refused', draws => 2)")


def test_a_table_without_a_network_says_so(db):
    db.execute("CREATE TABLE bare AS SELECT 1 AS x")
    for call in ("solid_estimate(t)", "solid_impute(t, everywhere => true)"):
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="bare has no network"):
            db.execute(f"SELECT {call} FROM bare t")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match='no network named "other"'):
        db.execute("""SELECT solid_estimate(t, 'other') FROM "People" t""")


def test_an_estimate_needs_the_right_to_read_the_table(db):
    with db.transaction(force_rollback=True), pytest.raises(errors.InsufficientPrivilege, match="for the network"):
        db.execute("""CREATE ROLE outsider; SET LOCAL ROLE outsider; SELECT solid_estimate(NULL::"People")""")


def test_an_empty_table_with_named_columns_gets_a_network_that_invents_nothing(db):
    db.execute(
        """CREATE TABLE fresh (id integer PRIMARY KEY, x real, kind text, photo vector(2));
           CALL solid_train_aann('fresh', columns => '{x,kind,photo}');
           INSERT INTO fresh VALUES (1, NULL, NULL, NULL), (2, 3, 'a', '[1,2]');
           CALL solid_impute_table('fresh', 'copies', draws => 2)"""
    )
    assert column(db, "SELECT solid_embed(t)::text FROM fresh t") == ["[0,0]"] * 2
    assert column(db, "SELECT value FROM fresh t, solid_estimate(t)") == [None] * 3
    assert one(db, "SELECT count(*) FROM (TABLE fresh EXCEPT SELECT id, x, kind, photo FROM copies) d") == 0
