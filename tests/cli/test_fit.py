import psycopg
import pytest

from solid_pg.cli import main
from solid_pg.client import Table
from solid_pg.errors import SolidError

OPTIONS = ["--columns", "photo,price,Net %,items,kind", "--metric", "photo=l1", "--weight", "price=2", "--seed", "1"]
DISTANCES = """
SELECT solid_dist(t, q), solid_dist(t, q, '{"photo": 3}'), solid_dist(t, '{"price": 21, "kind": "hat"}'::jsonb)
FROM items t, items q WHERE q.id <= 12 ORDER BY t.id, q.id
"""


def test_same_distances_without_the_extension(shop, dsn, managed, capsys):
    assert main(["fit", "items", "--dsn", dsn, *OPTIONS]) == 0
    assert main(["fit", "items", "--dsn", managed, *OPTIONS]) == 0
    assert "without the extension" in capsys.readouterr().out
    with psycopg.connect(managed) as connection:
        assert connection.execute("SHOW is_superuser").fetchone() == ("off",)
        assert {name for (name,) in connection.execute("SELECT extname FROM pg_extension")} == {"plpgsql", "vector"}
        expected = shop.connection.execute(DISTANCES).fetchall()
        assert connection.execute(DISTANCES).fetchall() == [pytest.approx(row, abs=1e-9) for row in expected]


def test_refit_and_drop_without_the_extension(managed):
    with psycopg.connect(managed, autocommit=True) as connection:
        items = Table(connection, "items")
        items.fit(columns=["photo", "price"])
        items.fit(columns=["price"])
        assert items.scan({"price": 21}, 1)[0].distance < 0.05
        assert [term.attribute for term in items.explain(1, 2)] == ["price"]
        with pytest.raises(SolidError, match="items has no similarity index"):
            items.nearest(7)
        with pytest.raises(SolidError, match="needs the solid_pg extension"):
            items.train()
        assert main(["fit", "items", "--drop", "--dsn", managed]) == 0
        assert connection.execute("SELECT count(*) FROM pg_proc WHERE proname LIKE 'solid%'").fetchone() == (0,)


WRITES = """
INSERT INTO items SELECT id + 200, photo, price + 1, NULL, items, kind FROM items WHERE id < 20;
UPDATE items SET price = price + 2, photo = NULL WHERE id % 10 = 0;
DELETE FROM reviews; DELETE FROM items WHERE id % 10 = 1
"""
OURS = """SELECT (SELECT count(*) FROM pg_class WHERE relname ~ '^solid_' AND relkind = 'r'),
                 (SELECT count(*) FROM pg_proc WHERE proname ~ '^solid_'),
                 (SELECT count(*) FROM pg_trigger WHERE NOT tgisinternal)"""


def answers(items):
    found = [items.nearest(key) for key in (7, 10, 205)]
    found.append(items.nearest({"photo": [1, 0, 1]}, where="kind = %s", params=["hat"]))
    found.append(items.within({"price": 21, "photo": None}, 0.7, weights={"price": 3}))
    assert all(found)
    return [(key, pytest.approx(distance, abs=1e-4)) for page in found for key, distance in page]


def test_index_without_the_extension_follows_writes_refreshes_and_drops(shop, dsn, managed, capsys):
    def fit(target, *more):
        """How many builds the command made."""
        assert main(["fit", "items", "--index", "--alone", "photo", "--dsn", target, *OPTIONS, *more]) == 0
        return capsys.readouterr().err.count("items: indexed")

    with psycopg.connect(managed, autocommit=True) as connection:
        here, there = Table(connection, "items"), Table(shop.connection, "items")
        assert fit(dsn) == fit(managed) == 1
        tables = connection.execute(OURS).fetchone()[0]
        for each in (connection, shop.connection):
            each.execute(WRITES)
        assert answers(here) == answers(there)
        assert len(here.nearest(7, 200)) == connection.execute("SELECT count(*) FROM items").fetchone()[0]

        assert fit(dsn) == fit(managed) == 1
        assert answers(here) == answers(there)
        assert fit(managed) == 1
        assert connection.execute(OURS).fetchone()[0] == tables

        before = here.scan(7)
        assert main(["fit", "items", "--index", "--alone", "price", "--columns", "price", "--dsn", managed]) == 1
        assert here.scan(7) == before

        here.drop_index()
        assert here.scan(7) == before
        for target in (dsn, managed):
            assert main(["fit", "items", "--drop", "--dsn", target]) == 0
        assert connection.execute(OURS).fetchone() == (0, 0, 0)
        assert shop.count("models") == shop.count("indexes") == 0


def test_metrics_with_parameters_and_missing_values(shop, dsn, managed):
    options = ["--columns", "price,kind", "--metric", "price=cyclic:10", "--metric", "kind=hat,sock,shoe"]
    for target in (dsn, managed):
        with psycopg.connect(target, autocommit=True) as connection:
            connection.execute("UPDATE items SET price = CASE id WHEN 1 THEN 0 WHEN 2 THEN 12 ELSE 22 END WHERE id < 4")
            assert main(["fit", "items", "--dsn", target, *options, "--missing", "price=0,1"]) == 0
            items = Table(connection, "items")
            assert items.explain(2, 3)[0].distance == pytest.approx(0, abs=1e-6)
            assert items.explain(1, 3)[0].source != "measured"
            [one_step], [two_steps] = (items.explain(2, {"kind": kind}) for kind in ("sock", "shoe"))
            assert two_steps.distance == pytest.approx(2 * one_step.distance)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], '"nothing" does not exist'),
        (["items", "--columns", "prize"], "prize"),
        (["items", "--alone", "photo"], "--index"),
    ],
)
def test_errors_are_one_line(managed, capsys, arguments, cause):
    assert main(["fit", *arguments, "--dsn", managed]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_bad_weight_is_bad_usage(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fit", "items", "--weight", "price=high"])
    assert "must be a number" in capsys.readouterr().err
