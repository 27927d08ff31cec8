"""The tree-based rivals: missForest (Stekhoven and Bühlmann, 2012) on scikit-learn's forests, and miceforest.

miceforest is left out where it is not installed.
"""

import warnings

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from solid_pg.methods.arrays import Array
from solid_pg.methods.space import Matrix, Space

TREES, MOST_ROUNDS = 100, 10  # the defaults of R's missForest, as is trying the root of the columns at each split


def _codes(X: Matrix, space: Space) -> Array:
    """(rows, attributes), with each label as its number. The table has no vectors."""
    columns = [X[:, b.start] if b.stop - b.start == 1 else X[:, b].argmax(axis=1) for b in space.blocks]
    return np.where(np.isnan(X[:, space.starts]), np.nan, np.column_stack(columns))


def _coordinates(codes: Array, X: Matrix, space: Space) -> Matrix:
    blocks = [
        column[:, None] if width == 1 else np.eye(width)[column.astype(int)] * np.nanmax(X[:, block])
        for column, width, block in zip(codes.T, space.widths, space.blocks, strict=True)
    ]
    return np.hstack(blocks).astype(np.float32)


def miss_forest(X: Matrix, space: Space) -> Matrix:
    """Refits a forest for each column in turn, until the fills of both kinds change more than in the last round."""
    codes = _codes(X, space)
    gaps, labels = np.isnan(codes), np.array(space.widths) > 1
    start = np.where(labels, pd.DataFrame(codes).mode().iloc[0], np.nanmean(codes, axis=0))
    codes, last_change = np.where(gaps, start, codes), np.full(2, np.inf)
    tried = int(len(labels) ** 0.5)
    for _ in range(MOST_ROUNDS):
        before = codes.copy()
        for column in np.argsort(gaps.sum(axis=0)):
            if (lacking := gaps[:, column]).any():
                kind = RandomForestClassifier if labels[column] else RandomForestRegressor
                others = np.delete(codes, column, axis=1)
                forest = kind(TREES, max_features=tried, random_state=0).fit(others[~lacking], codes[~lacking, column])
                codes[lacking, column] = forest.predict(others[lacking])
        change = np.array([np.square(codes - before)[:, ~labels].sum(), (codes != before)[:, labels].sum()])
        if (change >= last_change).all():
            return _coordinates(before, X, space)
        last_change = change
    return _coordinates(codes, X, space)


def mice_forest(X: Matrix, space: Space, draws: int = 0) -> list[Matrix]:
    """Completed copies by predictive mean matching; without `draws`, one copy with the models' best guesses."""
    import miceforest

    frame = pd.DataFrame(_codes(X, space)).add_prefix("a")
    frame = frame.astype({name: "category" for name, width in zip(frame, space.widths, strict=True) if width > 1})
    with warnings.catch_warnings(action="ignore"):
        # The fast strategy draws labels by their probabilities. The normal one fails on a rare label.
        kernel = miceforest.ImputationKernel(
            frame, draws or 1, mean_match_candidates=5 if draws else 0, mean_match_strategy="fast", random_state=0
        )
        kernel.mice(5 if draws else 3, num_threads=1)
    return [_coordinates(kernel.complete_data(i).to_numpy(np.float64), X, space) for i in range(draws or 1)]
