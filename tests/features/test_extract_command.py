import json

import numpy as np
import pytest
from PIL import Image

from solid_pg.cli import main
from solid_pg.features import EXTRACTORS, extract


def paint(folder, *names):
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(list(name.encode())).integers(0, 256, (16, 16, 3), np.uint8)).save(path)


@pytest.fixture
def run(server, bare_db, tmp_path):
    def run(*options, table="items"):
        return main(["extract", str(tmp_path), "--table", table, "--dsn", server.url(bare_db.info.dbname), *options])

    return run


def test_files_become_vectors_and_gaps_become_null(run, bare_db, tmp_path, capsys):
    paint(tmp_path, "one/front.png", "one/back.JPG", "two/front.webp", "two/.hidden.png")
    (tmp_path / "two/notes.txt").write_text("not an image")
    assert run("--features", "lbp,back=haralick") == 0
    one, two = bare_db.execute("SELECT * FROM items ORDER BY id")
    assert json.loads(one[1]) == pytest.approx(extract(tmp_path / "one/back.JPG", "haralick"))
    assert json.loads(two[2]) == pytest.approx(extract(tmp_path / "two/front.webp", "lbp"))
    assert two[:2] == ("two", None)
    output = capsys.readouterr()
    assert output.out == "back: haralick\nfront: lbp\nitems: 2 rows from 3 images\n"
    assert "2/2" in output.err


def test_a_second_run_keeps_the_extractors_and_follows_the_files(run, bare_db, tmp_path):
    paint(tmp_path, "one/a.png", "one/b.png")
    run("--features", "zernike")
    (tmp_path / "one/b.png").unlink()
    paint(tmp_path, "two/a.png", "two/b.png", "two/c.png")
    assert run() == 0
    widths = bare_db.execute("SELECT id, vector_dims(a), vector_dims(b), vector_dims(c) FROM items ORDER BY id")
    assert widths.fetchall() == [("one", 25, None, None), ("two", 25, 25, 80)]


def test_another_extractor_is_refused_for_a_stored_column(run, tmp_path, capsys):
    paint(tmp_path, "one/a.png")
    run("--features", "scalable_color")
    assert run("--features", "color_structure") == 1
    assert "holds scalable_color features, not color_structure" in capsys.readouterr().err


def test_auto_is_recorded_for_later_rows(run, bare_db, tmp_path, capsys):
    paint(tmp_path, *(f"{row}/{attribute}.png" for row in range(6) for attribute in "ab"))
    assert run("--features", "auto") == 0
    chosen = capsys.readouterr().out.splitlines()[0].removeprefix("a: ")
    assert chosen in EXTRACTORS
    paint(tmp_path, "late/a.png")
    assert run("--features", "auto", "--seed", "5") == 0
    [(late,)] = bare_db.execute("SELECT a FROM items WHERE id = 'late'")
    assert json.loads(late) == pytest.approx(extract(tmp_path / "late/a.png", chosen))


def test_an_unreadable_image_is_named_and_the_rest_are_stored(run, bare_db, tmp_path, capsys):
    paint(tmp_path, "one/a.png", "two/a.png")
    (tmp_path / "two/a.png").write_bytes(b"damaged")
    assert run() == 1
    assert str(tmp_path / "two/a.png") in capsys.readouterr().err
    assert bare_db.execute("SELECT id, a IS NULL FROM items ORDER BY id").fetchall() == [("one", False), ("two", True)]


def test_odd_names_stay_text(run, bare_db, tmp_path):
    paint(tmp_path, 'it\'s\t\\N/50% "é"; {x}.png')
    bare_db.execute('CREATE SCHEMA "My.Schema"')
    assert run(table='"My.Schema"."%s Items"') == 0
    cursor = bare_db.execute('SELECT * FROM "My.Schema"."%s Items"')
    assert [column.name for column in cursor.description] == ["id", '50% "é"; {x}']
    assert cursor.fetchone()[0] == "it's\t\\N"


def test_someone_elses_table_is_left_alone(run, bare_db, tmp_path, capsys):
    paint(tmp_path, "one/a.png")
    bare_db.execute("CREATE TABLE items (id text PRIMARY KEY)")
    assert run() == 1
    assert "was not made by solid-pg extract" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (["a.png"], [], "found no images"),
        (["one/a.png", "one/a.jpg"], [], "are the same attribute"),
        (["one/id.png"], [], 'cannot be called "id"'),
        ([f"one/{'a' * 64}.png"], [], "over 63 bytes"),
        (["one/a.png"], ["--features", "sift"], 'no extractor "sift"'),
        (["one/a.png"], ["--features", "b=lbp"], 'no image is called "b"'),
        (["one/a.png"], ["--features", "lbp,zernike"], "both lbp and zernike"),
        (["one/a.png"], ["--features", "auto"], "two attributes"),
        (["one/a.png"], ["--jobs", "0"], "at least 1"),
    ],
)
def test_bad_input_names_its_cause_and_writes_nothing(run, bare_db, tmp_path, capsys, files, options, message):
    paint(tmp_path, *files)
    assert run(*options) == 1
    assert message in capsys.readouterr().err
    assert bare_db.execute("SELECT to_regclass('items')").fetchone() == (None,)
