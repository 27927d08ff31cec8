"""Weighs the experts for each attribute, and calibrates the result, on held-out cells."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import middle
from solid_pg.methods.network.experts import LAYERS, MARGINAL, MIXTURE, Opinions
from solid_pg.methods.network.masked import Rows
from solid_pg.methods.space import Space

INTERVAL = (0.05, 0.95)

_STEPS = (0, 0.1, 0.25, 0.5, 0.75, 0.9, 1)  # a grid that held-out cells choose from, as are the next ones
_BLENDS = np.array([((1 - m) * (1 - s), (1 - m) * s, m) for m, s in product((0, 0.05, 0.25, 0.5, 1), _STEPS)], "f4")
_SHARPNESSES = 1.1 ** np.arange(-6, 9, dtype=np.float32)
_SHARPNESS_PRIOR = 0.12  # the standard deviation of its logarithm: the experts are nearly calibrated already
_SPREADS = 1.04 ** np.arange(-12, 25)
_LEVELS = np.array([INTERVAL[0], 0.25, 0.5, 0.75, INTERVAL[1]])  # the quantiles that a blend is judged on
# What suits all attributes counts as this many held-out cells of each, so that a few cells cannot decide alone.
_POOLED_CELLS = 40
_FEW_EXCEPTIONS = 16  # of which 2 are held out
_MOST_CELLS = 400_000  # held-out cells * labels, for one attribute


@dataclass(frozen=True)
class Blend:
    mean_weights: Array  # (attributes, experts): for the conditional mean
    weights: Array  # (attributes, experts): for a number's quantiles, or a label's probabilities
    sharpness: Array  # (attributes,): raises a label's probabilities to a power, or divides a number's spread

    def mean(self, opinions: Opinions, space: Space) -> Array:
        weights = self.mean_weights.repeat(space.widths, axis=0).T
        means = opinions.moments[0]
        return np.asarray(weights[0] * means[0] + weights[1] * means[1])

    def variance(self, opinions: Opinions, space: Space) -> Array:
        """A blend does as well as its better expert, so this leans that way. Shrinking to the marginal adds a bias."""
        mixture, layers, marginal = self.mean_weights.repeat(space.widths, axis=0).T
        share = layers / np.maximum(mixture + layers, 1e-6)
        means, variances = opinions.moments
        variance = variances[MIXTURE] ** (1 - share) * variances[LAYERS] ** share if share.any() else variances[MIXTURE]
        return np.asarray(variance + np.square(marginal * means[MIXTURE]))

    def quantiles(self, attribute: int, opinions: Array) -> Array:
        """`opinions` is (experts, rows, levels), with the median last. The result is without it."""
        blended = np.einsum("e,erl->rl", self.weights[attribute], opinions)
        return np.asarray(blended[:, -1:] + (blended[:, :-1] - blended[:, -1:]) / self.sharpness[attribute])

    def probabilities(self, attribute: int, opinions: Array) -> Array:
        return _sharpened(np.einsum("e,erl->rl", self.weights[attribute], opinions), self.sharpness[attribute])


def _sharpened(probabilities: Array, sharpness: float) -> Array:
    powers = np.maximum(probabilities, 1e-9) ** sharpness
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _pooled(losses: list[Array], *, relative: bool = True) -> Array:
    """(attributes, candidates): mean losses, shrunk towards those of all. Each is (cells, candidates) at first."""
    counts = np.array([[len(cells)] for cells in losses])
    sums = np.array([cells.sum(axis=0, dtype=np.float64) for cells in losses])
    if relative:
        # With a cap, since a candidate that fails one attribute outright may still suit the others.
        sums = counts * np.minimum((sums + 1e-9) / (sums.min(axis=1, keepdims=True) + 1e-9), 3)
    return np.asarray((sums + _POOLED_CELLS * sums.sum(axis=0) / max(counts.sum(), 1)) / (counts + _POOLED_CELLS))


def fit_blend(opinions: Opinions, truth: Rows, hidden: Mask, space: Space, layers: bool) -> Blend:
    """`opinions` were given without the `hidden` cells of `truth`."""
    blends = _BLENDS if layers else _BLENDS[_BLENDS[:, LAYERS] == 0]
    means, squares = opinions.moments[0], []
    for block in space.blocks:
        rows = np.flatnonzero(hidden[:, block].any(axis=1))
        targets = truth.inner[rows, block]
        misses = np.where(hidden[rows, block], np.stack([*means[:, rows, block], 0 * targets]) - targets, 0)
        squares.append(np.einsum("ref,be,bf->rb", np.einsum("erc,frc->ref", misses, misses), blends, blends))
    mean_weights = blends[_pooled(squares).argmin(axis=1)]
    weights, sharpness = mean_weights.copy(), np.ones(len(space.widths), np.float32)
    for kind, fit in ((space.numbers, _fit_numbers), (space.labels, _fit_labels)):
        if len(kind):
            held_out = [np.flatnonzero(hidden[:, start]) for start in space.starts[kind]]
            targets = truth.labels if fit is _fit_labels else truth.inner[:, space.starts[kind]]
            weights[kind], sharpness[kind] = fit(opinions, held_out, targets, blends)
    untested = space.numbers[_nearly_constant(truth.inner[:, space.starts[space.numbers]])]
    mean_weights[untested] = weights[untested] = np.arange(3) == MARGINAL
    return Blend(mean_weights, weights, sharpness)


def _nearly_constant(columns: Array) -> Mask:
    """What is learnt from a few exceptions is coincidence, and too few of them are held out to show it."""
    present = ~np.isnan(columns)
    exceptions = (present & (columns != middle(columns))).sum(axis=0)
    return np.asarray(exceptions < np.minimum(_FEW_EXCEPTIONS, 0.05 * present.sum(axis=0)))


def _fit_numbers(opinions: Opinions, held_out: list[Array], targets: Array, blends: Array) -> tuple[Array, Array]:
    """The weights with the least pinball loss, and the spread at which the interval covers what it should."""
    misses = [
        targets[rows, place, None] - opinions.quantiles(place, rows, np.tile(_LEVELS, (len(rows), 1)))
        for place, rows in enumerate(held_out)
    ]
    blended = (np.einsum("be,erl->rbl", blends, miss) for miss in misses)
    weights = blends[_pooled([(miss * (_LEVELS - (miss < 0))).sum(axis=2) for miss in blended]).argmin(axis=1)]
    strictly_in, strictly_out = [], []
    for weight, miss in zip(weights, misses, strict=True):
        low, median, high = np.einsum("e,erl->lr", weight, miss)[::2, :, None]
        margin = np.minimum(median + _SPREADS * (low - median), -median - _SPREADS * (high - median))
        strictly_in.append(margin > 1e-4)
        strictly_out.append(margin < -1e-4)
    # Values on a bound may count either way, so a column with few values keeps a spread of 1.
    share = INTERVAL[1] - INTERVAL[0]
    too_wide, too_narrow = (
        _pooled(strictly_in, relative=False) - share,
        _pooled(strictly_out, relative=False) - 1 + share,
    )
    faults = np.maximum(np.maximum(too_wide, too_narrow), 0) + 0.02 * np.abs(np.log(_SPREADS))
    return weights, 1 / _SPREADS[faults.argmin(axis=1)]


def _fit_labels(opinions: Opinions, held_out: list[Array], targets: Array, blends: Array) -> tuple[Array, Array]:
    """The weights with the least Brier score, then the sharpness with the least log loss."""
    found, scores = [], []
    for place, rows in enumerate(held_out):
        rows = rows[: _MOST_CELLS // opinions.probabilities(place, rows[:0]).shape[2]]
        probabilities, cells = opinions.probabilities(place, rows), (np.arange(len(rows)), targets[rows, place])
        misses = probabilities.copy()
        misses[:, *cells] -= 1
        found.append((probabilities, cells))
        scores.append(np.einsum("ref,be,bf->rb", np.einsum("erc,frc->ref", misses, misses), blends, blends))
    weights, losses = blends[_pooled(scores).argmin(axis=1)], []
    for weight, (probabilities, cells) in zip(weights, found, strict=True):
        blended = np.einsum("e,erl->rl", weight, probabilities)
        # The floor keeps one surprise, such as a label seen nowhere else, from deciding.
        losses.append([-np.log(_sharpened(blended, s)[cells] + 1e-3).sum() for s in _SHARPNESSES])
    prior = 0.5 * np.square(np.log(_SHARPNESSES) / _SHARPNESS_PRIOR)
    return weights, _SHARPNESSES[(np.array(losses) + prior).argmin(axis=1)]
