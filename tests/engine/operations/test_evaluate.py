import pytest
from psycopg import errors

from tests.engine.shop import make_items
from tests.queries import notices, one


def evaluate(db, arguments="'items'"):
    return dict(db.execute(f"SELECT * FROM solid_evaluate({arguments})").fetchall())


def test_our_methods_beat_coalesce_and_nothing_changes(db):
    make_items(db, 150, missing=0)
    db.execute("ALTER TABLE items DROP kind, DROP sold")
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY")
        found = evaluate(db)
    assert list(found) == ["solid_dist", "solid_knn", "coalesce"]
    assert 1 > found["solid_knn"] > found["solid_dist"] > found["coalesce"] + 0.05 > 0.2
    assert one(db, "SELECT count(*) FROM solid.status") == 0
    assert min(evaluate(db, "'items', hidden => 1e-9, sample_rows => 80").values()) > 0.99


def test_a_fit_is_honoured_on_an_incomplete_table(db):
    make_items(db, 120, missing=0.4)
    db.execute("CREATE FUNCTION gap(a integer, b integer) RETURNS integer IMMUTABLE RETURN a - b")
    db.execute("""CALL solid_fit('items', metrics => '{"stock": "gap"}')""")
    heard = notices(db)
    found = evaluate(db, "'items', k => 5")
    assert "items has few complete rows, so the sample's gaps take values from near rows" in heard
    assert min(found.values()) > 0.2
    assert found["solid_knn"] > found["coalesce"]
    db.execute("""CALL solid_fit('items', '{stock}', metrics => '{"stock": "gap"}')""")
    assert evaluate(db, "'items', k => 2") == {"solid_dist": 1, "coalesce": 1}


def test_gaps_in_the_table_do_not_flatter_the_methods(db):
    columns = ", ".join(f"x * {i % 3} + y + random() AS a{i}" for i in range(8))
    gapped = ", ".join(f"CASE WHEN random() > 0.25 THEN a{i} END AS a{i}" for i in range(8))
    db.execute(
        f"""SELECT setseed(0);
            CREATE TABLE whole AS SELECT {columns} FROM (SELECT random() x, random() y FROM generate_series(1, 600)) s;
            CREATE TABLE items AS SELECT {gapped} FROM whole"""
    )
    assert evaluate(db) == pytest.approx(evaluate(db, "'whole'"), abs=0.07)


def test_bad_options_are_named(db):
    make_items(db, 8)
    for options, message in {"k => 0": "k is 0", "hidden => 1": "between 0 and 1", "k => 10": "too few rows"}.items():
        with pytest.raises(errors.DataError, match=message):
            evaluate(db, f"'items', {options}")
