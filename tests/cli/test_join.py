import psycopg
import pytest

from solid_pg.cli import main
from solid_pg.client import Table

COLUMNS = ["photo", "price", "Net %", "items"]


@pytest.fixture(params=["with the extension", "without"])
def target(request):
    """A connection string to indexed items, of which 201 and 202 are copies of 1 and 2."""
    if request.param == "without":
        found = request.getfixturevalue("managed")
    else:
        request.getfixturevalue("shop")
        found = request.getfixturevalue("dsn")
    with psycopg.connect(found) as connection:
        connection.execute(
            'INSERT INTO items SELECT id + 200, photo, price, "Net %", items, kind FROM items WHERE id < 3'
        )
        Table(connection, "items").fit_and_index(columns=COLUMNS)
    return found


def test_join_and_duplicates(target, capsys):
    def run(*arguments):
        return main([*arguments, "--dsn", target])

    with psycopg.connect(target, autocommit=True) as connection:
        items = Table(connection, "items")
        options = ["-k", "3", "--same", "kind", "--weight", "price=2", "--query-filter", "id = 7", "--exact"]
        assert run("join", "items", "pairs", *options) == 0
        nearest = items.nearest(7, 3, where="kind = 'shoe' AND id <> 7", weights={"price": 2})
        assert connection.execute("SELECT id FROM pairs ORDER BY rank").fetchall() == [(key,) for key, _ in nearest]

        connection.execute("CREATE VIEW wishes AS SELECT id, price FROM items WHERE price > 0 ORDER BY id LIMIT 9")
        items.join("matched", queries="wishes", one_to_one=True, where="kind = %s AND id > -%s", params=["hat", -50])
        keys = [key for (key,) in connection.execute("SELECT id FROM matched")]
        assert len(set(keys)) == 9
        assert all(key > 50 and key % 2 == 0 for key in keys)

        assert run("duplicates", "items", "groups", "--radius", "0.001") == 0
        groups = connection.execute("SELECT array_agg(id ORDER BY id) FROM groups GROUP BY group_id ORDER BY 1")
        assert groups.fetchall() == [([1, 201],), ([2, 202],)]

    capsys.readouterr()
    assert run("duplicates", "items", "groups") == 1
    [line] = capsys.readouterr().err.splitlines()
    assert "already exists" in line
