"""The plots, tables and verdicts of benchmarks.paper."""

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
    _verdicts("better", "+.1%", {t: v / v[_INDEX[TREE]] - 1 for t, v in means.items()}, claim=0.073, goal=0.146)

    error = {table: 1 - values[1] for table, values in results.items()}
    _curves(error, "Incomplete tables: 1 - Jaccard, lower is better", out / "paper_tables.png")
    means = _table("Incomplete tables, mean error", {t: v.mean(axis=(1, 2)) for t, v in error.items()})
    _verdicts("less error", "+.1%", {t: 1 - v / v[_INDEX[TREE]] for t, v in means.items()}, claim=0.164, goal=0.328)


def timing(results: Results, out: Path) -> None:
    """`results` holds seconds by (method, preparing or answering)."""
    figure = Figure(figsize=(1.5 + 2.8 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (table, times) in zip(panels, results.items(), strict=True):
        axes.barh(list(METHODS), times.sum(axis=1), color=_COLOURS, log=True)
        axes.set(title=table, xlabel="seconds", ylim=(len(METHODS) - 0.5, -0.5))
    figure.suptitle("Time to prepare and answer every query, lower is better")
    figure.savefig(out / "paper_time.png", dpi=80)
    _table("Seconds to prepare", {table: times[:, 0] for table, times in results.items()})
    totals = _table("Seconds in all", {table: times.sum(axis=1) for table, times in results.items()})
    _verdicts("times as fast", ".2f", {t: v[_INDEX[TREE]] / v for t, v in totals.items()}, claim=30.8, goal=60)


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


def _verdicts(unit: str, style: str, margins: Results, claim: float, goal: float) -> None:
    """Each margin over the decision tree, against the paper's claim or, for solid_knn, our goal."""
    print(f"\n| against the tree: {unit} | {' | '.join(margins)} | mean | verdict |\n{'|---' * (3 + len(margins))}|")
    for name, wanted in ((PAPER, claim), (DIST, claim), (KNN, goal)):
        values = [margin[_INDEX[name]] for margin in margins.values()]
        reached = [table for table, value in zip(margins, values, strict=True) if value >= wanted]
        if np.mean(values) >= wanted:
            verdict = "reached in the mean"
        else:
            verdict = f"reached only on {', '.join(reached)}" if reached else "not reached"
        cells = " | ".join(format(value, style) for value in [*values, np.mean(values)])
        print(f"| {name} | {cells} | {wanted:{style}} {verdict} |")
