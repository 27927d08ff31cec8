"""The plots and tables of benchmarks.paper."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.paper_methods import DIST, KNN, METHODS, PAPER, TREE, Array

SHARES = (0.1, 0.2, 0.3, 0.4, 0.5)
KS = (1, 3, 5, 7, 9, 11, 13, 15)

Results = Mapping[str, Array]
"""By table. The first axis of each array follows METHODS, unless said otherwise."""

_INDEX = {name: index for index, name in enumerate(METHODS)}
_COLOURS = ("silver", "tan", "tab:olive", "tab:green", "black", "tab:purple", "tab:blue", "tab:red")


def quality(results: Results, out: Path) -> None:
    """`results` holds Jaccard by (incomplete queries or table, method, share, k)."""
    jaccard = {table: values[0] for table, values in results.items()}
    _curves(jaccard, "Incomplete queries: Jaccard, higher is better", out / "paper_queries.png")
    means = _table("Incomplete queries, mean Jaccard", {t: v.mean(axis=(1, 2)) for t, v in jaccard.items()})
    _margins("better", "+.1%", {t: v / v[_INDEX[TREE]] - 1 for t, v in means.items()})

    error = {table: 1 - values[1] for table, values in results.items()}
    _curves(error, "Incomplete tables: 1 - Jaccard, lower is better", out / "paper_tables.png")
    means = _table("Incomplete tables, mean error", {t: v.mean(axis=(1, 2)) for t, v in error.items()})
    _margins("less error", "+.1%", {t: 1 - v / v[_INDEX[TREE]] for t, v in means.items()})


def timing(results: Results) -> None:
    """`results` holds seconds by (method, preparing or answering)."""
    _table("Seconds to prepare", {table: times[:, 0] for table, times in results.items()})
    totals = _table("Seconds in all", {table: times.sum(axis=1) for table, times in results.items()})
    _margins("times as fast", ".2f", {t: v[_INDEX[TREE]] / v for t, v in totals.items()})


def _curves(results: Results, title: str, path: Path) -> None:
    figure = Figure(figsize=(13, 1 + 2.1 * len(results)), layout="constrained")
    grid = figure.subplots(len(results), len(SHARES), sharex=True, sharey=True, squeeze=False)
    for panels, (table, values) in zip(grid, results.items(), strict=True):
        for axes, share, curves in zip(panels, SHARES, values.swapaxes(0, 1), strict=True):
            for name, colour, curve in zip(METHODS, _COLOURS, curves, strict=True):
                axes.plot(KS, curve, "-" if name in (PAPER, DIST, KNN) else "--", color=colour, label=name)
            axes.set(title=f"{table}, {share:.0%} missing", ylim=(-0.02, 1.02), xticks=KS)
    for axes in grid[-1]:
        axes.set_xlabel("k")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS))
    figure.suptitle(title)
    figure.savefig(path, dpi=80)


def _table(title: str, results: Results) -> Results:
    """Print one value per method and table, and hand them back."""
    print(f"\n{title}\n\n| method | {' | '.join(results)} |\n{'|---' * (1 + len(results))}|")
    for name, index in _INDEX.items():
        print(f"| {name} | {' | '.join(f'{values[index]:.3f}' for values in results.values())} |")
    return results


def _margins(unit: str, style: str, margins: Results) -> None:
    """The paper states its results as margins over the decision tree."""
    print(f"\n| against the tree: {unit} | {' | '.join(margins)} | mean |\n{'|---' * (2 + len(margins))}|")
    for name in (PAPER, DIST, KNN):
        values = [margin[_INDEX[name]] for margin in margins.values()]
        print(f"| {name} | {' | '.join(format(value, style) for value in [*values, np.mean(values)])} |")
