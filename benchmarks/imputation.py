"""The error of the networks' fills beside scikit-learn's imputers; with --speed, their cost in the database.

The error is the root mean squared distance of a fill from the truth, where 1 is the mean distance of two rows.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks import datasets, network_speed, rivals
from solid_pg.methods.network.training import train
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix, Space

RIVALS = ("KNNImputer", "IterativeImputer")
COLUMNS = ("mean", *RIVALS, "paper", "linear", "non-linear")


def fillers(space: Space, hidden: int) -> dict[str, Callable[[Matrix], Matrix]]:
    found: dict[str, Callable[[Matrix], Matrix]] = {
        "mean": rivals.mean_fill,
        "KNNImputer": rivals.knn_fill,
        "paper": lambda X: train(X, space, method="paper").reconstruct(X)[0],
        "linear": lambda X: train(X, space).reconstruct(X)[0],
        "non-linear": lambda X: train(X, space, hidden=hidden).reconstruct(X)[0],
    }
    if max(space.widths) == 1:
        found["IterativeImputer"] = rivals.iterative_fill
    return found


def errors(X: Matrix, space: Space, args: argparse.Namespace) -> dict[str, float]:
    found: dict[str, list[float]] = {}
    for seed in range(args.repeats if X.size < 20_000 else 1):
        gaps = blank(len(X), len(space.widths), args.missing, np.random.default_rng(seed))
        incomplete = datasets.with_gaps(X, space, gaps)
        for name, fill in fillers(space, args.hidden).items():
            found.setdefault(name, []).append(np.sqrt(np.square(fill(incomplete) - X).sum() / gaps.sum()))
    return {name: float(np.mean(values)) for name, values in found.items()}


def quality(args: argparse.Namespace) -> None:
    print("| table |", " | ".join(COLUMNS), "| linear / best rival | non-linear / linear |")
    print("|---" * (len(COLUMNS) + 3) + "|")
    for name, X, space in datasets.tables(args.data, args.rows or 3_000, args.tables):
        found = errors(X, space, args)
        cells = " | ".join(f"{found[column]:.3f}" if column in found else "" for column in COLUMNS)
        rival = min(found[column] for column in RIVALS if column in found)
        ratios = f"{found['linear'] / rival:.2f} | {found['non-linear'] / found['linear']:.2f}"
        print(f"| {name} | {cells} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="folder of .npz tables (default: scikit-learn's)")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--rows", type=int, help="most rows per table (default: 3,000, or 100,000 with --speed)")
    parser.add_argument("--missing", type=float, default=0.2, help="share of the cells to blank")
    parser.add_argument("--hidden", type=int, default=32, help="width of the non-linear layers")
    parser.add_argument("--repeats", type=int, default=3, help="patterns of gaps to average on small tables")
    parser.add_argument("--speed", nargs="*", choices=network_speed.PARTS, help="time all, or the named parts")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if args.speed is None:
        quality(args)
    else:
        network_speed.run(args.speed or list(network_speed.PARTS), args.rows or 100_000, args.missing)


if __name__ == "__main__":
    main()
