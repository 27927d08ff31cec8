import numpy as np
import pytest

from solid_pg.methods.recall import blank, recall


def test_blank_hides_about_the_share():
    assert blank(2000, 10, 0.3, np.random.default_rng(0)).mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize("attributes", [1, 3])
def test_blank_leaves_each_row_one(attributes):
    assert ((~blank(50, attributes, 1.0, np.random.default_rng(0))).sum(axis=1) == 1).all()


def test_recall_is_the_share_of_true_neighbours():
    truth = np.array([[1.0, 2, 3, 4], [1, 2, 3, 4]])
    assert recall(truth, np.array([[2.0, 1, 3, 4], [1, 4, 3, 2]]), 2) == 0.75


def test_ties_in_the_truth_count():
    assert recall(np.array([[1.0, 2, 2, 3]]), np.array([[1.0, 9, 2, 9]]), 2) == 1


def test_rows_left_out_are_not_wanted():
    truth = np.array([[np.inf, 1, 2]])
    assert recall(truth, truth, 10) == 1
