"""The network's fills beside those of scikit-learn, missForest and miceforest.

errors   A number's mean absolute error, where 1 is the mean distance of two rows, and the share of wrong labels.
         For a vector, the mean distance from the truth. Also how often the 90% intervals hold the truth.
recall   The share of each row's 10 true neighbours found, when rows are ranked by their fills and variances.
draws    Multiple imputation: the spread and correlations of the copies, and the coverage of Rubin's intervals.
"""

import argparse
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks import datasets, draws, forests, network_speed, public_tables, rivals
from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.filling import estimate
from solid_pg.methods.network.training import train
from solid_pg.methods.recall import blank, recall
from solid_pg.methods.space import Matrix, Space

RIVALS = ("mean fill", "KNNImputer", "IterativeImputer", "missForest", "miceforest")
QUERIES = 500


def cases(args: argparse.Namespace, share: float) -> Iterator[tuple[str, Matrix, Space, Mask, Matrix]]:
    """Each table's name, its complete rows, their space, the gaps, and the rows with those gaps."""
    chosen = args.data, args.rows or 2_000, args.tables
    digits = datasets.digits(*chosen[1:]) if args.data else ()
    for name, X, space in chain(datasets.mixed_tables(*chosen), public_tables.tables(*chosen), digits):
        gaps = blank(len(X), len(space.widths), share, np.random.default_rng(0))
        yield name, X, space, gaps, datasets.with_gaps(X, space, gaps)


def rival_fills(name: str, X: Matrix, space: Space, share: float, cache: Path | None) -> dict[str, Matrix]:
    """Forests take minutes, so `cache` keeps their results. They are not run on vectors, or on the 64 pixels."""
    fillers: dict[str, Callable[[Matrix], Matrix]] = rivals.imputers(space)
    if len(space.numbers) + len(space.labels) == len(space.widths) and name != "digits":
        fillers["missForest"] = lambda X: forests.miss_forest(X, space)
        if find_spec("miceforest"):
            fillers["miceforest"] = lambda X: forests.mice_forest(X, space)[0]
    found = {}
    for rival, fill in fillers.items():
        path = cache and cache / f"{name}-{rival}-{len(X)}-{share}.npy"
        found[rival] = np.load(path) if path and path.exists() else fill(X.astype(np.float64))
        if path:
            np.save(path, found[rival])
    return found


def row(*cells: object) -> None:
    texts = ("" if cell != cell else f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def fill_errors(filled: Matrix, X: Matrix, space: Space, gaps: Mask) -> dict[str, float]:
    found: dict[str, list[Array]] = {}
    for attribute, block in enumerate(space.blocks):
        ours, truth = filled[gaps[:, attribute], block], X[gaps[:, attribute], block]
        if attribute in space.labels:
            found.setdefault("labels", []).append(ours.argmax(axis=1) != truth.argmax(axis=1))
        else:
            found.setdefault("numbers", []).append(np.linalg.norm(ours - truth, axis=1))
    return {kind: float(np.concatenate(parts).mean()) for kind, parts in sorted(found.items(), reverse=True)}


def errors(args: argparse.Namespace) -> None:
    share, ratios = args.missing or 0.2, {"numbers": list[float](), "labels": list[float]()}
    header("table", "of", *RIVALS, "solid_pg", "over the best rival", "in the interval", "stated chance of error")
    for name, X, space, gaps, incomplete in cases(args, share):
        theirs = rival_fills(name, incomplete, space, share, args.cache)
        scores = {rival: fill_errors(filled, X, space, gaps) for rival, filled in theirs.items()}
        filled, low, high, probability = estimate(train(incomplete, space), incomplete)
        truth, bounded = X[:, space.starts], ~np.isnan(low)
        covered = float(((low - 1e-4 <= truth) & (truth <= high + 1e-4))[bounded].mean()) if bounded.any() else np.nan
        for kind, ours in fill_errors(filled, X, space, gaps).items():
            ratios[kind].append(ours / min(score[kind] for score in scores.values()))
            stated = (np.nan, 1 - float(np.nanmean(probability))) if kind == "labels" else (covered, np.nan)
            row(name, kind, *(scores[r][kind] if r in scores else "" for r in RIVALS), ours, ratios[kind][-1], *stated)
    for kind, found in ratios.items():
        if found:
            print(f"\n{kind}, over the best rival: mean {np.mean(found):.3f}, worst {max(found):.3f}")


def distances(filled: Matrix, variance: Array, space: Space) -> Array:
    """(queries, rows) as the index ranks them, with each row left out of its own answer."""
    total = np.zeros((len(filled[:QUERIES]), len(filled)))
    for attribute, block in enumerate(space.blocks):
        values, doubt = filled[:, block], variance[:, [attribute]]
        if attribute in space.labels:
            height = values[0].sum()
            total += 2**0.5 * (height - values[:QUERIES] @ values.T / height)
        elif attribute in space.numbers:
            ends = values - np.sqrt(doubt) / 2, values + np.sqrt(doubt) / 2
            total += sum(np.abs(a[:QUERIES] - b.T) for a in ends for b in ends) / 4
        else:
            total += np.sqrt(cdist(values[:QUERIES], values, "sqeuclidean") + (doubt[:QUERIES] + doubt.T) / 2)
    return without_self(total)


def without_self(matrix: Array) -> Array:
    np.fill_diagonal(matrix, np.inf)
    return matrix


def recalls(args: argparse.Namespace) -> None:
    share, gains = args.missing or 0.3, []
    header("table", "Gower", "COALESCE", *RIVALS, "solid_pg", "gain over the best rival")
    for name, X, space, gaps, incomplete in cases(args, share):
        truth, filled = distances(X, 0 * gaps, space), rival_fills(name, incomplete, space, share, args.cache)
        plain = [
            recall(truth, without_self(f(incomplete, space, QUERIES)), 10) for f in (rivals.gower, rivals.coalesce)
        ]
        theirs = {rival: recall(truth, distances(rows, 0 * gaps, space), 10) for rival, rows in filled.items()}
        ours = recall(truth, distances(*train(incomplete, space).reconstruct(incomplete), space), 10)
        gains.append(ours - max(*plain, *theirs.values()))
        row(name, *plain, *(theirs.get(rival, "") for rival in RIVALS), ours, gains[-1])
    if gains:
        print(f"\ngain: mean {np.mean(gains):.3f}, least {min(gains):.3f}")
    if not args.tables or "clusters" in args.tables:
        X, space, model = datasets.tilted_clusters(3_000)
        gaps = blank(len(X), len(space.widths), share, np.random.default_rng(0))
        truth, incomplete = distances(X, 0 * gaps, space), datasets.with_gaps(X, space, gaps)
        fills = train(incomplete, space).reconstruct(incomplete), model.complete(incomplete)
        ours, best = (recall(truth, distances(*fill, space), 10) for fill in fills)
        print(f"\nclusters with covariances of their own: {ours:.3f}, where the true model gives {best:.3f}")


def copies(args: argparse.Namespace) -> None:
    header("table", "method", "least spread", "most spread", "mean error of a correlation", "of the worst")
    for name, X, space, _, incomplete in cases(args, args.missing or 0.3):
        for method, complete in draws.methods().items() if len(space.numbers) > 1 else ():
            row(name, method, *draws.fidelity(X, complete(incomplete, space), space))
    if not args.tables or "regression" in args.tables:
        header("regression, by Rubin's rules", "coverage of 95% intervals", "mean width", "largest bias")
        for method, complete in draws.methods().items():
            row(method, *draws.coverage(complete, args.repeats, args.missing or 0.3))


PARTS = {"errors": errors, "recall": recalls, "draws": copies}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path, help="folder of .npz tables and csv/ (default: public tables)")
    parser.add_argument("--part", choices=PARTS, default="errors")
    parser.add_argument("--tables", nargs="+", help="only these tables")
    parser.add_argument("--rows", type=int, help="most rows per table (default: 2,000, or 100,000 with --speed)")
    parser.add_argument("--missing", type=float, help="share of the cells to blank (default: 0.2 for errors, else 0.3)")
    parser.add_argument("--repeats", type=int, default=40, help="simulated tables for the coverage of regressions")
    parser.add_argument("--cache", type=Path, help="existing folder that keeps the rivals' fills between runs")
    parser.add_argument("--speed", nargs="*", choices=network_speed.PARTS, help="time all, or the named parts")
    args = parser.parse_args()
    if args.speed is None:
        PARTS[args.part](args)
    else:
        network_speed.run(args.speed or list(network_speed.PARTS), args.rows or 100_000, args.missing or 0.2)


if __name__ == "__main__":
    main()
