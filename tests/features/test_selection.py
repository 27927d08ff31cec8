import numpy as np

from solid_pg.features import EXTRACTORS, selection


def test_the_combination_that_correlates_wins_despite_gaps():
    rng = np.random.default_rng(0)
    sample = []
    for row, level in enumerate(rng.exponential(size=40)):
        vectors = {("a", "zernike"): np.full(25, level), ("a", "haralick"): rng.random(13)}
        if row % 4:
            vectors |= {("b", "haralick"): np.full(13, -2 * level), ("b", "zernike"): rng.random(25)}
        sample.append(vectors)
    combinations = [{"a": a, "b": b} for a in ("haralick", "zernike") for b in ("haralick", "zernike")]
    assert selection.best(combinations, sample) == {"a": "zernike", "b": "haralick"}


def test_only_open_attributes_are_drawn():
    combinations = selection.draw({"a": "lbp", "b": None}, 100, np.random.default_rng(0))
    assert {combination["a"] for combination in combinations} == {"lbp"}
    assert {combination["b"] for combination in combinations} == set(EXTRACTORS)
