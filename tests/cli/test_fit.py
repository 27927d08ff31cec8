import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from solid_pg.cli import main
from solid_pg.client import Table
from solid_pg.errors import SolidError

OPTIONS = ["--columns", "photo,price,Net %,items,kind", "--metric", "photo=l1", "--weight", "price=2", "--seed", "1"]
DISTANCES = """
SELECT solid_dist(t, q), solid_dist(t, q, '{"photo": 3}'), solid_dist(t, '{"price": 21, "kind": "hat"}'::jsonb)
FROM items t, items q WHERE q.id <= 12 ORDER BY t.id, q.id
"""


@pytest.fixture
def managed(bare_shop, parameters):
    """The connection string of an ordinary role that owns the table, in a database with pgvector alone."""
    admin = bare_shop.connection
    admin.execute("CREATE ROLE tenant; ALTER TABLE items OWNER TO tenant; GRANT CREATE ON SCHEMA public TO tenant")
    yield make_conninfo(**parameters(admin), options="-c role=tenant")
    admin.execute("DROP OWNED BY tenant CASCADE; DROP ROLE tenant")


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
        with pytest.raises(SolidError, match="solid_knn needs the solid_pg extension"):
            items.nearest(7)
        assert main(["fit", "items", "--drop", "--dsn", managed]) == 0
        assert connection.execute("SELECT count(*) FROM pg_proc WHERE proname LIKE 'solid%'").fetchone() == (0,)


def test_index_and_drop(shop, dsn):
    assert main(["fit", "items", "--index", "--dsn", dsn, *OPTIONS]) == 0
    assert shop.count("indexes") == 1
    assert main(["fit", "items", "--drop", "--dsn", dsn]) == 0
    assert shop.count("models") == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nothing"], '"nothing" does not exist'),
        (["items", "--columns", "prize"], "prize"),
        (["items", "--index"], "extension"),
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
