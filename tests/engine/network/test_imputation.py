import pytest

from tests.engine.shop import ATTRIBUTES, make_items, own_database, vectors
from tests.engine.stocked import stock
from tests.queries import column, one


@pytest.fixture(scope="module")
def trained(server):
    with own_database(server, "imputation") as db:
        make_items(db)
        db.execute("UPDATE items SET sizes[2] = NULL WHERE id % 7 = 0 AND sizes IS NOT NULL")
        db.execute("CALL solid_train_aann('items')")
        db.execute("CREATE TABLE by_row AS SELECT i.* FROM items t, solid_impute(t) i")
        db.execute("CALL solid_impute_table('items', 'by_batch')")
        yield db


def both_ways(db, table):
    """The names of the table as each of the two interfaces fills it."""
    db.execute(f"CREATE TABLE by_row AS SELECT i.* FROM {table} t, solid_impute(t) i")
    db.execute(f"CALL solid_impute_table('{table}', 'by_batch')")
    return "by_row", "by_batch"


@pytest.mark.core
@pytest.mark.parametrize("filled", ["by_row", "by_batch"])
def test_gaps_are_filled_and_present_values_kept(trained, filled):
    assert one(trained, f"SELECT count(*) FROM {filled} WHERE num_nulls({ATTRIBUTES}, sizes[2]) = 0") == 300
    for cell in ("photo", "sizes[1]", "sizes[2]", "price", "stock", "kind", "sold"):
        assert one(trained, f"SELECT bool_and(t.{cell} = f.{cell}) FROM items t JOIN {filled} f USING (id)")


def test_fills_suit_their_columns(trained):
    assert column(trained, "SELECT DISTINCT kind FROM by_row ORDER BY 1") == ["bag", "hat", "shoe"]
    assert one(trained, "SELECT max(abs(vector_norm(photo) - 1)) FROM by_row") < 1e-5
    extent = "SELECT ARRAY[min(price), max(price), min(stock), max(stock)] FROM "
    assert one(trained, extent + "by_row") == one(trained, extent + "items")


@pytest.mark.parametrize("cell", ["price", "stock", "sizes[2]"])
def test_fills_are_much_nearer_the_truth_than_the_mean_is(trained, cell):
    ours, mean = trained.execute(
        f"""SELECT avg(abs(f.{cell} - w.{cell})), avg(abs((SELECT avg({cell}) FROM items) - w.{cell}))::float8
            FROM items t JOIN by_row f USING (id) JOIN whole w USING (id) WHERE t.{cell} IS NULL"""
    ).fetchone()
    assert ours < 0.25 * mean


def test_rows_and_batches_agree(trained):
    assert one(
        trained,
        """SELECT bool_and((r.sizes, r.stock, r.kind, r.sold) = (b.sizes, b.stock, b.kind, b.sold)
                           AND abs(r.price - b.price) < 0.01 AND r.photo <-> b.photo < 1e-4)
           FROM by_row r JOIN by_batch b USING (id)""",
    )


def test_single_elements_inform_the_other_fills(trained):
    price = "SELECT price FROM solid_impute(jsonb_populate_record(NULL::items, jsonb_build_object('sizes', %s::text)))"
    assert one(trained, price, "{2,NULL,NULL}") == pytest.approx(10, abs=8)
    assert one(trained, price, "{18,NULL,NULL}") == pytest.approx(90, abs=8)


@pytest.mark.parametrize("row", ["NULL::items", "jsonb_populate_record(NULL::items, '{}')"])
def test_an_empty_row_gets_the_typical_row(trained, row):
    key, price, sizes = trained.execute(f"SELECT id, price, sizes FROM solid_impute({row})").fetchone()
    assert key is None
    assert price == pytest.approx(one(trained, "SELECT avg(price) FROM whole"), abs=3)
    assert sizes == pytest.approx([10, 10, 10], abs=1)
    assert abs(vectors(trained, f"SELECT solid_embed({row})")).max() < 0.1


def test_what_a_double_cannot_hold_is_kept_exactly(db):
    db.execute(
        """CREATE TABLE exact AS
           SELECT i AS id, ARRAY[9223372036854775807 - i * 10000000000000001, i] AS big, ARRAY[i / 7.0, i] AS fine,
                  ARRAY[i / 7.0, i]::float8[] AS doubles, ARRAY[i, -i]::vector AS unsized, i * 1.5 AS amount,
                  9223372036854775807 - i * 10000000000000001 AS huge
           FROM generate_series(0, 60) i;
           CALL solid_train_aann('exact');
           ALTER TABLE exact RENAME big TO "Big One";
           TRUNCATE exact;
           SET extra_float_digits = -5;
           INSERT INTO exact VALUES
               (1, '{9223372036854775807,NULL}', '{0.123456789012345678901234567890,NaN}',
                '[0:1]={0.12345678901234,NULL}', NULL, -500, NULL),
               (2, '{1,2,3}', '{{1},{NULL}}', '{}', '[1,2,3]', 1e400, 9223372036854775807),
               (3, NULL, NULL, NULL, NULL, -500, NULL)"""
    )
    tables = both_ways(db, "exact")
    db.execute("RESET extra_float_digits")
    for filled in tables:
        assert db.execute(
            f"""SELECT "Big One"[1], "Big One"[2] >= 0, fine[1]::text, fine[2] < 61, doubles[0], doubles[1] < 61
                FROM {filled} WHERE id = 1"""
        ).fetchone() == (2**63 - 1, True, "0.123456789012345678901234567890", True, 0.12345678901234, True)
        assert db.execute(
            f"""SELECT "Big One", fine, cardinality(doubles), unsized::text, amount = 1e400, huge
                FROM {filled} WHERE id = 2"""
        ).fetchone() == ([1, 2, 3], [[1], [None]], 2, "[1,2,3]", True, 2**63 - 1)
        assert one(db, f"""SELECT LEAST(huge, "Big One"[1]) FROM {filled} WHERE id = 3""") > 9.2e18


def test_every_type_of_column_is_filled(db):
    db.execute(
        """CREATE TYPE mood AS ENUM ('low', 'it''s "high"');
           CREATE DOMAIN percent AS numeric(4, 1) CHECK (VALUE BETWEEN 0 AND 100);
           CREATE TABLE kinds (id integer PRIMARY KEY, x real, small smallint, share percent, mood mood, code char(3),
                               grade integer, day date, local timestamp, moment timestamptz, half halfvec(2),
                               heading real[], note jsonb);
           INSERT INTO kinds
           SELECT i, i, i, i, (enum_range(NULL::mood))[1 + i / 51], CASE WHEN i > 50 THEN 'a\\' ELSE 'b' END,
                  10 * (i / 51), date '2020-01-01' + i, timestamp '2020-01-01' + i * interval '1 day',
                  timestamptz '2020-01-01Z' + i * interval '1 hour', ARRAY[i, 100 - i], ARRAY[3 * i, 300 - 3 * i], '1'
           FROM generate_series(0, 100) i;
           CALL solid_fit('kinds', metrics => '{"grade": "category", "day": "l2", "local": "l2", "moment": "l2",
                                                "heading": "cosine"}');
           CALL solid_train_aann('kinds');
           TRUNCATE kinds;
           INSERT INTO kinds (id, x, small, share)
           VALUES (1, 80, NULL, NULL), (2, 1e30, NULL, NULL), (3, 'NaN', 80, 80);
           SET TimeZone = 'Asia/Tokyo'"""
    )
    for filled in both_ways(db, "kinds"):
        assert db.execute(f"SELECT mood::text, code, grade, note FROM {filled} WHERE id = 1").fetchone() == (
            ('it\'s "high"', "a\\ ", 10, None)
        )
        eighties = one(
            db,
            f"""SELECT ARRAY[small, share, day - '2020-01-01', extract(epoch FROM local - '2020-01-01') / 86400,
                             extract(epoch FROM moment - '2020-01-01Z') / 3600, (half::real[])[1],
                             100 * heading[1] / (heading[1] + heading[2])]::float8[]
                FROM {filled} WHERE id = 1""",
        )
        assert eighties == pytest.approx([80] * 7, abs=3)
        assert db.execute(f"SELECT small, share FROM {filled} WHERE id = 2").fetchone() == (100, 100)
        assert one(db, f"SELECT x FROM {filled} WHERE id = 3") == pytest.approx(80, abs=3)


@pytest.mark.parametrize("procedure", ["solid_impute_table", "solid_embed_table"])
def test_a_temporary_table_does_not_take_the_rows(db, procedure):
    stock(db)
    db.execute(f"CALL solid_train_aann('items', hidden => 0); CALL {procedure}('items', 'pg_temp.written')")
    db.execute(f"CALL {procedure}('items', 'written')")
    assert one(db, "SELECT count(*) FROM public.written") == one(db, "SELECT count(*) FROM pg_temp.written") == 60
