"""Fits the default method. Held-out cells choose its settings and weights, and then it learns from all cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import leading_axes, stable_signs
from solid_pg.methods.network import heldout
from solid_pg.methods.network.blending import Blend, fit_blend
from solid_pg.methods.network.contingency import Table, TableSearch, keys_of
from solid_pg.methods.network.em import Fit
from solid_pg.methods.network.experts import Experts, Opinions
from solid_pg.methods.network.heldout import Trial
from solid_pg.methods.network.histograms import order_statistics
from solid_pg.methods.network.imputer import Imputer, read
from solid_pg.methods.network.masked import MaskedNetwork, Rows
from solid_pg.methods.network.masked_training import Trainer, hide, objective
from solid_pg.methods.network.model_selection import affordable_rows, refit, select, work
from solid_pg.methods.network.prediction import NORMAL_QUANTILES
from solid_pg.methods.network.reduction import Reduction, fit_reduction
from solid_pg.methods.space import Matrix, Space, Tick

_INNER_CELLS = 4_000_000  # 32 MB in double precision, of which EM holds a few copies
_GATE_CELLS = 150_000  # coordinates * centres, which bounds the cost of embedding one incomplete row
# Beside the layers, and alone. The layers do the work of further centres, and they see the labels whole.
_MOST_CENTRES, _LABEL_WIDTH = (256, 1024), (64, 256)
_ENOUGH_HELD_OUT = 20_000  # rows * attributes
_CHECK_ROWS = 5_000  # about 500 held-out cells of each attribute, which tell a coverage to within 1.5%
_FEWEST_ROWS = 100  # with fewer, the layers learn too little for held-out cells to tell
_WORTHWHILE = 0.99  # the layers slow every later call, so they must cut the held-out errors by this much
_PROMISING = 0.997  # the same, part of the way through training
_DECISIVE = 0.75  # or they cut one attribute's error by this much


class _Assessment(NamedTuple):
    blend: Blend
    errors: Array  # (attributes,): the squared error on held-out cells
    mean_errors: Array  # that of the mean
    calibration: Array  # the factor that makes predicted variances agree with the errors
    median_errors: Array  # (numbers,): the mean absolute error of the median

    def beats(self, other: "_Assessment", ratio: float) -> bool:
        """Whether its means or its medians have under `ratio` of the other's errors, on average."""
        pairs = (self.errors, other.errors), (self.median_errors, other.median_errors)
        found = [(ours + 1e-9) / (theirs + 1e-9) for ours, theirs in pairs]
        return any(np.nansum(ratios - ratio) < 0 or (ratios < _DECISIVE).any() for ratios in found)


def fit_imputer(
    X: Matrix, space: Space, hidden: int | None, dims: int, rng: np.random.Generator, tick: Tick
) -> tuple[Imputer, Array, Array]:
    """The model, with each attribute's held-out squared error and that of the mean."""
    alone = hidden == 0
    reduction = fit_reduction(X, space, dims, _LABEL_WIDTH[alone], rng, tick)
    rows = _sample(X, reduction, rng, tick)
    inner, space = rows.inner[: affordable_rows(rows.inner)], reduction.inner
    count = int(np.clip(min(_ENOUGH_HELD_OUT / (len(X) * len(space.widths)), 1e8 / work(inner)), 1, 8))
    trials = heldout.trials(inner, space, count, rng)
    most_centres = int(np.clip(_GATE_CELLS // X.shape[1], 16, _MOST_CENTRES[alone]))
    linear, best = select(trials, space, most_centres, rng, tick)

    trials = [trial.head(_CHECK_ROWS) for trial in trials]
    truth, numbers = rows.take(slice(len(trials[0].hidden))), space.starts[space.numbers]
    marginals = order_statistics(rows.inner[:, numbers])
    experts = Experts(reduction, best[0].model, None, marginals, _residuals(trials, best, numbers, tick))
    trainer = None
    if hidden or (hidden is None and len(rows.inner) >= _FEWEST_ROWS):
        plain = _assess(experts, best, trials[:1], truth)

        def helps(network: MaskedNetwork, ratio: float = _PROMISING) -> bool:
            return bool(hidden) or _assess(replace(experts, network=network), best, trials, truth).beats(plain, ratio)

        label_counts = np.array(reduction.space.widths)[space.labels]
        trainer = Trainer(objective(space, marginals, label_counts, linear[0].model), rows, hidden, rng, tick)
        if helps(network := trainer.fit(rows, trials[0].hidden, helps), _WORTHWHILE):
            experts = replace(experts, network=network)
        else:
            trainer = None
    blend, errors, mean_errors, calibration, _ = _assess(experts, best, trials, truth)
    tables: tuple[Table, ...] = ()
    if len(space.labels) and not alone:
        tables = _tabulate(experts, blend, rows, trials[0].hidden, errors, tick)

    mixture, final = refit(best, inner, most_centres, rng, tick)
    experts = replace(experts, mixture=mixture, network=trainer.finish(rows) if trainer else None)
    scale = reduction.scale.astype(np.float64)
    axes = leading_axes(final.total * np.outer(scale, scale), dims)
    axes *= stable_signs(reduction.lift(axes.T).T) * scale[:, None]
    origin = (final.mean @ axes).astype(np.float32)
    model = Imputer(experts, blend, tables, calibration, final.width, axes.astype(np.float32), origin)
    return model, errors, mean_errors


def _residuals(trials: Sequence[Trial], fits: Sequence[Fit], numbers: Array, tick: Tick) -> Array:
    """Order statistics of each number's standardised errors. Normal ones are added, lest a few cells decide."""
    found = [np.tile(NORMAL_QUANTILES[2::4, None], len(numbers))]
    for trial, fit in zip(trials if len(numbers) else (), fits, strict=False):
        filled, variance = fit.model.complete(trial.shown, tick)
        scores = np.full(filled.shape, np.nan, np.float32)
        scores[trial.hidden] = -trial.misses(filled) / np.sqrt(variance[trial.hidden])
        found.append(scores[:, numbers])
    return order_statistics(np.concatenate(found))


def _assess(experts: Experts, fits: Sequence[Fit], trials: Sequence[Trial], truth: Rows) -> _Assessment:
    reduction, space = experts.reduction, experts.reduction.inner
    if experts.network:
        trials = trials[:1]  # The layers have seen the cells that the others hide.
    opinions = Opinions.joined(
        [
            replace(experts, mixture=fit.model).consult(hide(truth, trial.hidden, space))
            for fit, trial in zip(fits, trials, strict=False)
        ]
    )
    hidden = np.concatenate([trial.hidden for trial in trials])
    truth = Rows(*(np.concatenate([part] * len(trials)) for part in truth))
    blend = fit_blend(opinions, truth, hidden, space, experts.network is not None)
    held_out = Trial(truth.inner, hidden, truth.inner[hidden])

    def per_attribute(values: Array) -> Array:
        return np.multiply(heldout.mean_by_attribute([held_out], [values], space), reduction.scale[space.starts] ** 2)

    errors = per_attribute(held_out.misses(blend.mean(opinions, space)) ** 2)
    predicted = per_attribute(blend.variance(opinions, space)[hidden])
    cells = np.add.reduceat(hidden.sum(axis=0), space.starts) / space.widths
    calibration = 1 + cells / (cells + 10) * (np.nan_to_num(errors / (predicted + 1e-20), nan=1) - 1)
    left_out = reduction.noise * reduction.space.widths
    errors[[bool(basis and basis.ragged) for basis in reduction.bases]] = 0
    errors += left_out
    for place, attribute in enumerate(space.labels):
        if len(rows := np.flatnonzero(hidden[:, space.starts[attribute]])):
            found = blend.probabilities(attribute, opinions.probabilities(place, rows))
            errors[attribute] = _brier_score(found, truth.labels[rows, place]) * reduction.heights[attribute] ** 2
    median_errors = np.full(len(space.numbers), np.nan)
    for place, attribute in enumerate(space.numbers):
        if len(rows := np.flatnonzero(hidden[:, space.starts[attribute]])):
            medians = blend.quantiles(attribute, opinions.quantiles(place, rows, np.full((len(rows), 2), 0.5)))[:, 0]
            median_errors[place] = np.abs(medians - truth.inner[rows, space.starts[attribute]]).mean()
    mean_errors = per_attribute(held_out.truth**2) + left_out
    return _Assessment(blend, errors, mean_errors, calibration.astype(np.float32), median_errors)


def _brier_score(probabilities: Array, labels: Array) -> float:
    return float(np.square(probabilities - (np.arange(probabilities.shape[1]) == labels[:, None])).sum() / len(labels))


def _tabulate(experts: Experts, blend: Blend, rows: Rows, hidden: Mask, errors: Array, tick: Tick) -> tuple[Table, ...]:
    """The contingency tables that improve on the blend. Updates the `errors` of their attributes."""
    space, tables = experts.reduction.inner, []
    shown, keys = hide(rows, hidden, space), keys_of(rows, space)
    opinions, search = experts.consult(shown.take(slice(len(hidden)))), TableSearch(keys_of(shown, space), space, tick)
    for place, attribute in enumerate(space.labels.tolist()):
        held_out = np.flatnonzero(hidden[:, space.starts[attribute]])
        labels = rows.labels[held_out, place]
        found = blend.probabilities(attribute, opinions.probabilities(place, held_out))
        chosen, found = search.improve(attribute, found, held_out, labels)
        tables += [table.counted(keys) for table in chosen]
        if chosen:
            errors[attribute] = _brier_score(found, labels) * experts.reduction.heights[attribute] ** 2
    return tuple(tables)


def _sample(X: Matrix, reduction: Reduction, rng: np.random.Generator, tick: Tick) -> Rows:
    """As many rows as memory allows, in random order."""
    order = rng.permutation(len(X))[: _INNER_CELLS // len(reduction.scale)]
    parts = []
    for rows in np.array_split(order, len(order) * X.shape[1] // 1_000_000 + 1):
        tick("compressing wide attributes")
        parts.append(read(X[rows], reduction))
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))
