import numpy as np
from scipy.spatial.distance import cdist

from solid_pg.methods.index import sketch, training
from solid_pg.methods.index.code import laid_out
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Space


def test_rows_that_lack_every_vector_do_not_crowd_each_others_candidates(monkeypatch):
    monkeypatch.setattr(training, "_distilled", lambda rows, basis, *_: training.student.untrained(basis))
    rng, space = np.random.default_rng(0), Space((1, 1, 1, 64), ("l2",) * 4, (1.0,) * 4)
    X = rng.normal(size=(20_000, 8)) @ rng.normal(size=(8, 67)) / np.r_[3, 3, 3, [30] * 64]
    X = np.where(blank(20_000, 4, 0.3, rng).repeat(space.widths, axis=1), np.nan, X).astype(np.float32)
    coder, _ = training.train(X, space, ["number"] * 3 + ["vector"], [1] * 4, tick=lambda _: None)
    basis, code, sketches = coder.encoder.basis, coder.code, coder.encoder.encode(X)
    queries = sketches.take(np.flatnonzero(np.isnan(X[:, -1]))[-100:])
    probes = laid_out(basis, queries, code.metric, probe=True) * code.stretch
    order = cdist(probes, laid_out(basis, sketches, code.metric) * code.stretch, "minkowski", p=int(code.metric[1]))
    nearest = np.argsort(sketch.ranking(basis, queries, sketches), axis=1)[:, :10]
    found = [np.isin(true, np.argsort(row)[:40]) for true, row in zip(nearest, order, strict=True)]
    assert np.mean(found) >= 0.95
