"""Popov's experiment: how far a 2-D map of an incomplete table is from PCA of the complete one.

The error is the Procrustes disparity: the share of the reference map's variance that is left after the best
shift, rotation, reflection and scaling.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from scipy.spatial import procrustes
from scipy.stats import gmean

from benchmarks import datasets, public_tables
from benchmarks.rivals import mean_fill
from solid_pg.methods.arrays import Array
from solid_pg.methods.axes import principal_axes
from solid_pg.methods.network.training import train
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix, Space

SHARES = (0.2, 0.5)
PAPER_ROWS = 52
EM_ROUNDS = 200


def pca(X: Matrix) -> Array:
    centred = X - X.mean(axis=0)
    return centred @ principal_axes(centred, 2, np.random.default_rng(0), lambda progress: None)


def em_pca(X: Matrix) -> Array:
    """Roweis's EM for PCA: alternates scores, loadings and rank-2 fills, from PCA of the mean-filled table."""
    missing = np.isnan(X)
    filled = mean_fill(X)
    scores = pca(filled)
    for _ in range(EM_ROUNDS):
        mean = filled.mean(axis=0)
        centred = filled - mean
        loadings = np.linalg.pinv(scores) @ centred
        scores = centred @ np.linalg.pinv(loadings)
        updated = np.where(missing, scores @ loadings + mean, X)
        change, filled = np.abs(updated - filled).max(), updated
        if change < 1e-4:
            break
    return pca(filled)


METHODS: dict[str, Callable[[Matrix, Space], Array]] = {
    "mean fill + PCA": lambda X, space: pca(mean_fill(X)),
    "EM-PCA": lambda X, space: em_pca(X),
    "paper": lambda X, space: train(X, space, method="paper").embed(X),
    "default": lambda X, space: train(X, space).embed(X),
}


def cases(args: argparse.Namespace) -> Iterator[tuple[str, Matrix, Space]]:
    yield from public_tables.tables(args.data, args.rows, args.tables)
    # The size of the paper's own table, which is not published.
    for name, X, space in datasets.tables(None, PAPER_ROWS, ["breast_cancer"]):
        yield f"{name}, {PAPER_ROWS} rows", X, space


def errors(X: Matrix, space: Space, share: float, seed: int) -> list[float]:
    gaps = blank(len(X), len(space.widths), share, np.random.default_rng(seed))
    incomplete, reference = datasets.with_gaps(X, space, gaps), pca(X)
    return [procrustes(reference, method(incomplete, space))[2] for method in METHODS.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="folder of .npz tables (default: public tables)")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--rows", type=int, default=2_000, help="most rows per table")
    parser.add_argument("--repeats", type=int, default=3, help="patterns of gaps to average on tables under 200 rows")
    args = parser.parse_args()

    print("| table | missing |", " | ".join(METHODS), "| default / EM-PCA |")
    print("|---" * (len(METHODS) + 3) + "|")
    ratios = []
    for name, X, space in cases(args):
        for share in SHARES:
            seeds = range(args.repeats if len(X) < 200 else 1)
            found = dict(zip(METHODS, np.mean([errors(X, space, share, seed) for seed in seeds], axis=0), strict=True))
            ratios.append(found["default"] / found["EM-PCA"])
            cells = " | ".join(f"{error:.4f}" for error in found.values())
            print(f"| {name} | {share:.0%} | {cells} | {ratios[-1]:.2f} |", flush=True)
    print(f"\ndefault / EM-PCA: worst {max(ratios):.2f}, geometric mean {gmean(ratios):.2f}")


if __name__ == "__main__":
    main()
