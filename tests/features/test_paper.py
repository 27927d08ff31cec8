import numpy as np
import pytest

from benchmarks import paper
from benchmarks.paper_methods import METHODS, replace
from docs import fonts


def test_jaccard_by_k():
    truth = [list(range(15))]
    assert paper.jaccard(truth, [[99, *range(14)]])[:3] == pytest.approx([0, 2 / 4, 4 / 6])
    assert paper.jaccard(truth, [[]])[0] == 0


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_cluster_of_an_incomplete_query(db, method):
    rng = np.random.default_rng(0)
    centres = np.repeat([0.0, 3.0, 9.0], 10)[:, None]
    stored = {name: centres + rng.normal(0, 0.1, (30, width)) for name, width in (("t", 3), ("q", 2), ("s", 1))}
    query = {"t": np.full((1, 3), 3.0), "q": np.full((1, 2), np.nan), "s": np.full((1, 1), 3.0)}
    replace(db, "stored", stored)
    assert sorted(METHODS[method](db, stored)(query, 10)[0]) == list(range(10, 20))


def test_the_fonts_example_finds_the_same_face(db, dsn, tmp_path, monkeypatch):
    # Matplotlib ships these two families, so they are on every machine.
    shipped = {name: path for name, path in fonts.installed_fonts().items() if name.startswith(("DejaVu", "STIXGen"))}
    monkeypatch.setattr(fonts, "installed_fonts", lambda: shipped)
    fonts.main(dsn, tmp_path / "fonts.png")
    itself, nearest = db.execute(fonts.SIMILAR, ["DejaVu Sans Mono Book"]).fetchmany(2)
    assert itself == ("DejaVu Sans Mono Book", 0)
    assert nearest[0].startswith("DejaVu Sans Mono")
    assert (tmp_path / "fonts.png").read_bytes().startswith(b"\x89PNG")
