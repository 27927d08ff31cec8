import numpy as np
import pytest

from solid_pg.cli import main
from solid_pg.errors import SolidError


def relations(db):
    names = db.execute("SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace")
    return {name for (name,) in names}


def test_an_added_key_goes_on_counting(loaded, bare_db):
    assert loaded("a,b\nx,5\ny,6\n").key == ("id",)
    assert bare_db.execute("INSERT INTO items (a) VALUES ('z') RETURNING id").fetchone() == (3,)
    assert relations(bare_db) == {"items", "items_pkey", "items_id_seq"}


def test_the_files_id_is_the_key_only_if_it_can_be(loaded):
    assert loaded("ID,b\n7,5\n9,6\n").rows == [(7, 5), (9, 6)]
    for second in ("7", ""):
        result = loaded(f"ID,b\n7,5\n{second},6\n")
        assert (result.key, result.last) == (("row_id",), [1, 2])
        assert "id cannot be the key" in result.notes


def test_a_chosen_key(loaded):
    assert loaded("a,b\nx,5\nx,6\n", key=("a", "b")).rows == [("x", 5), ("x", 6)]
    with pytest.raises(SolidError, match=r"a cannot be the key: Key \(a\)=\(x\) is duplicated"):
        loaded("a,b\nx,5\nx,6\n", key=("a",))


def test_a_failed_load_leaves_nothing(loaded, bare_db, small_batches):
    bare_db.execute("DROP EXTENSION vector")
    with pytest.raises(SolidError):
        loaded("a;b\n" + "[1,2];1\n" * 300 + "[1,2];oops\n")
    assert relations(bare_db) == set()
    assert bare_db.execute("SELECT to_regtype('vector')").fetchone() == (None,)


def test_a_table_is_replaced_only_on_request_and_on_success(loaded, bare_db, small_batches):
    loaded("a,b\nold,1\n")
    before = relations(bare_db)
    with pytest.raises(SolidError, match="already exists"):
        loaded("a,b\nnew,2\n", replace=False)
    with pytest.raises(SolidError, match="is not a number"):
        loaded("a,b\n" + "new,2\n" * 300 + "new,oops\n")
    with pytest.raises(SolidError, match="cannot be the key"):
        loaded("a,b\nnew,2\nnew,3\n", key=("a",))
    bare_db.execute("CREATE VIEW report AS SELECT * FROM items")
    with pytest.raises(SolidError, match="view report depends on table items"):
        loaded("a,b\nnew,2\n")
    assert bare_db.execute("SELECT * FROM report").fetchall() == [(1, "old", 1)]
    bare_db.execute("DROP VIEW report")
    assert loaded("a,b\nnew,2\n").rows == [(1, "new", 2)]
    assert relations(bare_db) == before


def test_many_batches_arrive_exactly(loaded):
    values = np.random.default_rng(0).normal(size=(60_000, 2)).tolist()
    result = loaded("a,b\n" + "".join(f"{a!r},{b!r}\n" for a, b in values))
    assert sorted(result.rows) == [(number, a, b) for number, (a, b) in enumerate(values, 1)]


def test_pgvector_is_found_off_the_search_path(loaded, bare_db):
    bare_db.execute('CREATE SCHEMA "Ext"; ALTER EXTENSION vector SET SCHEMA "Ext"')
    assert loaded("a;v\nx;[1,2]\n").types["v"] == '"Ext".vector(2)'


def test_command(server, bare_db, tmp_path, capsys):
    path = tmp_path / "air.csv"
    path.write_text("1;-200\n2;0,5\n")
    bare_db.execute('CREATE SCHEMA "My Data"')
    table = '"My Data"."a.b%s"'
    command = ["load", str(path), "--table", table, "--dsn", server.url(bare_db.info.dbname), "--null=-200"]

    assert main(command) == 1
    [error] = capsys.readouterr().err.splitlines()
    assert "--no-header" in error

    assert main([*command, "--no-header"]) == 0
    assert capsys.readouterr().out.startswith(f"loaded 2 rows into {table}")
    assert bare_db.execute(f"SELECT * FROM {table} ORDER BY id").fetchall() == [(1, 1, None), (2, 2, 0.5)]

    assert main([*command, "--no-header", "--table", "a; b"]) == 1
    assert "is not a table name" in capsys.readouterr().err
    path.unlink()
    assert main([*command, "--replace"]) == 1
    assert "does not exist" in capsys.readouterr().err
