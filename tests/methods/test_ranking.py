from dataclasses import replace

import numpy as np
import pytest

from solid_pg.methods.ranking import Completed, Ranking, category_gaps
from solid_pg.methods.space import Space

SPACE = Space((1, 2, 2, 2, 2), ("l2", "l2", "l1", "cosine", "category"), (1,) * 5)
ROWS = np.array([[0, 0, 0, 0, 0, 1, 0, 2, 0], [-2, 3, 4, 3, -4, 0, 1, 0, 2]], np.float32)
GAP = 8**0.5
RANKING = Ranking(SPACE, category_gaps(ROWS, SPACE), 0.5, np.zeros(5, np.float32))


def test_without_doubt_distances_are_the_metrics():
    rows = Completed(ROWS, np.zeros((2, 5), np.float32))
    assert RANKING.between(rows.take(slice(1)), rows) == pytest.approx(np.array([[0] * 5, [2, 5, 7, 2, GAP]]))


def test_doubt_lengthens_distances_but_no_category_beyond_its_gap():
    rows = Completed(ROWS, np.ones((2, 5), np.float32))
    expected = [[1, 1, (4 / np.pi) ** 0.5, 1, 1 / GAP], [5**0.5, 26**0.5, (49 + 4 / np.pi) ** 0.5, 3, GAP]]
    assert RANKING.between(rows.take(slice(1)), rows) == pytest.approx(np.array(expected))


def test_bias_counts_only_against_a_row_that_lacks_what_the_query_has():
    biased = replace(RANKING, bias=np.full(5, 2, np.float32))
    rows = Completed(ROWS[[0, 0]], np.array([[0] * 5, [1] * 5], np.float32))
    assert biased.between(rows.take(slice(1)), rows)[:, 0] ** 2 == pytest.approx([0, 2.5])
    assert biased.between(rows.take(slice(1, 2)), rows)[:, 0] ** 2 == pytest.approx([0.5, 1])


def test_the_bulk_form_agrees():
    rng = np.random.default_rng(0)
    rows = Completed(rng.normal(5, 1, (20, 9)).astype("f4"), (rng.random((20, 5)) < 0.3).astype("f4"))
    query, others = rows.take(slice(1)), rows.take(slice(1, None))
    bulk = [RANKING.across(a, RANKING.norms(a, query, others), query, others)[0] for a in range(5)]
    assert np.transpose(bulk) == pytest.approx(RANKING.between(query, others), abs=1e-4)
