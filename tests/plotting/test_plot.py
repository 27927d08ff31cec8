import numpy as np
import pytest
from matplotlib.figure import Figure

from solid_pg.cli import main
from solid_pg.plotting import colors, maps, tables

TABLE = '"Blood $tests$"'


@pytest.fixture
def plot(db, dsn, tmp_path):
    """Runs the command on 26 patients, each before and after, and returns the exit status."""
    db.execute(f"""
        CREATE TABLE {TABLE} AS
        SELECT n AS id, n / 2 AS patient, n % 2 AS visit, (ARRAY['$x^$', 'b', NULL])[n % 3 + 1] AS "ward %s",
               sin(n) AS a, CASE WHEN n % 4 > 0 THEN sin(n) + cos(n) / 9 END AS b, cos(n) AS c, cos(3 * n) AS d
        FROM generate_series(0, 51) n""")
    return lambda *options, file="map.png": main(["plot", TABLE, "--dsn", dsn, "-o", str(tmp_path / file), *options])


def train(db, name, dims):
    db.execute("CALL solid_train_aann(%s, %s, %s::int, columns => '{a,b,c,d}')", [TABLE, name, dims])


@pytest.mark.core
def test_maps_of_each_dimension_and_format(db, plot, tmp_path):
    train(db, "solid", 3)
    for dims, file, start in [(1, "a.png", b"\x89PNG"), (2, "a.svg", b"<?xml"), (3, "a.pdf", b"%PDF")]:
        assert plot("--dims", str(dims), "--color", "ward %s", "--group", "patient", file=file) == 0
        assert (tmp_path / file).read_bytes().startswith(start)


def test_the_map_holds_the_embeddings_the_gaps_and_the_groups_in_order(db, plot):
    train(db, "default", 2)
    data = tables.read_map(db, TABLE, group="patient", order="id")
    expected = db.execute(f"SELECT solid_embed(t)::real[] FROM {TABLE} t ORDER BY id").fetchall()
    np.testing.assert_allclose(data.points, np.squeeze(expected), atol=1e-4)
    assert data.missing.tolist() == [0.25, 0, 0, 0] * 13
    assert data.groups.tolist() == [n // 2 + 1 for n in range(52)]
    figure = Figure()
    maps.draw(figure, data)
    assert [len(line.get_xdata()) for line in figure.axes[0].lines] == [2] * 26


def test_columns_may_have_the_names_of_the_embedding_table(db, plot):
    db.execute(f"ALTER TABLE {TABLE} RENAME visit TO missing; ALTER TABLE {TABLE} RENAME patient TO embedding")
    train(db, "default", 2)
    data = tables.read_map(db, TABLE, color="missing", group="embedding", order="id")
    assert data.missing.tolist() == [0.25, 0, 0, 0] * 13


def test_a_table_without_a_network_is_drawn_and_left_without_one(db, plot):
    assert plot() == 0
    assert db.execute("SELECT count(*) FROM solid.networks").fetchone() == (0,)


def test_the_heat_map_with_and_without_a_model(db, plot):
    assert plot("--factors") == 0
    db.execute("CALL solid_fit(%s, columns => '{a,b,c}')", [TABLE])
    assert plot("--factors") == 0
    found = tables.read_correlations(db, TABLE)
    assert {name for pair in found for name in pair} == {"a", "b", "c"}
    assert found["a", "b"] > 0.9


def test_mistakes_are_named(db, plot, capsys):
    train(db, "flat", 2)
    for options, file, message in [
        (["--color", "nope"], "a.png", 'no column "nope". Its columns are id, patient'),
        (["--name", "nope"], "a.png", 'no network "nope". Pass --name with one of: flat'),
        (["--dims", "3"], "a.png", "has 2 dimensions, but 3"),
        (["--order", "visit"], "a.png", "Add --group"),
        (["--factors", "--color", "a"], "a.png", "--color is for maps"),
        ([], "a.doc", ".png, .svg, .pdf"),
        ([], "absent/a.png", "no directory"),
    ]:
        assert plot(*options, file=file) == 1
        assert message in capsys.readouterr().err


def test_many_rows_become_a_density_that_an_outlier_does_not_squash():
    points = np.random.default_rng(0).normal(size=(30_000, 2))
    points[0] = 1e6
    figure = Figure()
    maps.draw(figure, maps.Map("many", points, np.full(30_000, 0.5), colors.plain(30_000)))
    density, gaps = (axes.images[0] for axes in figure.axes[:2])
    assert 3 < density.get_extent()[1] < 5
    assert np.nanmean(gaps.get_array()) == 0.5


def test_rare_categories_share_a_colour_and_many_numbers_get_a_scale():
    values = [str(number) for number in range(20)] + [None]
    assert [name for name, _ in colors.by_value(values, numeric=False).key][-2:] == ["8 other", "NULL"]
    numbers = colors.by_value(values, numeric=True)
    assert len(np.unique(numbers.rgb, axis=0)) == 21
    assert [name for name, _ in colors.by_value(["10", "9"], numeric=True).key] == ["9", "10"]
