"""Complete tables for the benchmarks, scaled as the engine scales them.

A data folder holds one `.npz` per table: an array (rows, width) per attribute, and an optional `label`.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.space import Matrix, Space

PAIRS = 20_000


def read(path: Path, rows: int | None = None, seed: int = 0) -> dict[str, Matrix]:
    """Each attribute's unscaled values, shuffled (files are often sorted by class) and cut to `rows`."""
    with np.load(path) as file:
        columns = {name: file[name] for name in file.files if name != "label"}
    count = len(next(iter(columns.values())))
    order = np.random.default_rng(seed).permutation(count)[:rows]
    return {name: values.reshape(count, -1)[order].astype(np.float32) for name, values in columns.items()}


def scaled(columns: Sequence[Matrix], seed: int = 0) -> tuple[Matrix, Space]:
    """The columns side by side as l2 attributes, each divided by the mean distance between two rows."""
    first, second = np.random.default_rng(seed).integers(len(columns[0]), size=(2, PAIRS))
    blocks = []
    for values in columns:
        scale = np.linalg.norm(values[first] - values[second], axis=1)[first != second].mean() or 1.0
        blocks.append((values - values.mean() if values.shape[1] == 1 else values) / scale)
    widths = tuple(block.shape[1] for block in blocks)
    return np.hstack(blocks).astype(np.float32), Space(widths, ("l2",) * len(widths), (1.0,) * len(widths))


def load(path: Path, rows: int | None = None, seed: int = 0) -> tuple[Matrix, Space]:
    return scaled(list(read(path, rows, seed).values()), seed)


def tables(
    folder: Path | None, rows: int | None = None, names: Sequence[str] | None = None
) -> Iterator[tuple[str, Matrix, Space]]:
    """The folder's tables or, without a folder, two that come with scikit-learn."""
    if folder is None:
        from sklearn.datasets import load_breast_cancer, load_wine

        for name, loader in (("breast_cancer", load_breast_cancer), ("wine", load_wine)):
            if not names or name in names:
                values = np.random.default_rng(0).permutation(loader().data)[:rows]
                yield name, *scaled(np.hsplit(values, values.shape[1]))
        return
    for path in sorted(folder.glob("*.npz")):
        if not names or path.stem in names:
            yield path.stem, *load(path, rows)


def with_gaps(X: Matrix, space: Space, gaps: NDArray[np.bool_]) -> Matrix:
    """A copy of `X` without the attributes marked in `gaps` (rows, attributes)."""
    return np.where(np.repeat(gaps, space.widths, axis=1), np.float32(np.nan), X)


def highest(leading: Matrix, share: float) -> NDArray[np.bool_]:
    """Gaps at each attribute's highest values, judged by `leading` (rows, attributes). The first attribute has none."""
    gaps: NDArray[np.bool_] = leading > np.quantile(leading, 1 - share, axis=0)
    gaps[:, 0] = False
    return gaps


def read_csv(path: Path, rows: int | None = None, seed: int = 0) -> pd.DataFrame:
    """A file's complete rows, shuffled and cut to `rows`, without its row numbers and constant columns."""
    frame = pd.read_csv(path, keep_default_na=False, na_values=["", "NA"])
    frame = frame.drop(columns=["rownames", "Unnamed: 0"], errors="ignore").dropna()
    frame = frame.sample(frac=1, random_state=seed)[:rows]
    return frame.loc[:, frame.nunique() > 1]


def encoded(frame: pd.DataFrame) -> tuple[Matrix, Space]:
    """Numbers as `scaled` gives them. Other columns are labels: one-hot, with a last coordinate for unseen ones."""
    blocks, metrics = [], []
    for _, column in frame.items():
        if column.dtype.kind in "iuf":
            blocks.append(scaled([column.to_numpy(np.float64)[:, None]])[0])
            metrics.append("l2")
        else:
            codes, labels = pd.factorize(column)
            differing = 1 - np.square(np.bincount(codes) / len(codes)).sum()
            blocks.append(np.eye(len(labels) + 1, dtype=np.float32)[codes] * np.float32(0.5**0.5 / differing))
            metrics.append("category")
    return np.hstack(blocks), Space(tuple(block.shape[1] for block in blocks), tuple(metrics), (1.0,) * len(blocks))


MIXED = ("ames", "attrition", "computers", "credit_data", "lending_club", "penguins", "sacramento", "wage")


def mixed_tables(
    folder: Path | None, rows: int | None = None, names: Sequence[str] | None = None
) -> Iterator[tuple[str, Matrix, Space]]:
    """The tables of numbers and labels in the folder's `csv/`."""
    for name in MIXED:
        if folder and (path := folder / "csv" / f"{name}.csv").exists() and (not names or name in names):
            yield name, *encoded(read_csv(path, rows))


def digits(rows: int | None = None, names: Sequence[str] | None = None) -> Iterator[tuple[str, Matrix, Space]]:
    """scikit-learn's digits, a number for each pixel. Some pixels are almost always 0."""
    from sklearn.datasets import load_digits

    if not names or "digits" in names:
        values = np.random.default_rng(0).permutation(load_digits().data)[:rows]
        yield "digits", *scaled(np.hsplit(values, values.shape[1]))


def tilted_clusters(rows: int, seed: int = 0) -> tuple[Matrix, Space, GaussianMixture]:
    """Eight overlapping clusters of 12 numbers, each with a covariance of its own, and the model that drew them."""
    rng = np.random.default_rng(seed)
    roots = np.concatenate([rng.normal(0, 0.4, (8, 12, 3)), np.tile(0.1 * np.eye(12), (8, 1, 1))], axis=2)
    centres, cluster = rng.normal(0, 0.5, (8, 12)), rng.integers(8, size=rows)
    X = centres[cluster] + np.einsum("ndf,nf->nd", roots[cluster], rng.standard_normal((rows, 15)))
    model = GaussianMixture(roots @ roots.transpose(0, 2, 1), centres[:, None], np.zeros((8, 1)))
    return X.astype(np.float32), Space((1,) * 12, ("l2",) * 12, (1.0,) * 12), model
