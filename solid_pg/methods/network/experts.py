"""The three predictions that the default method blends: the mixture's, the layers', and an attribute's marginal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.histograms import Bins, at_levels
from solid_pg.methods.network.masked import MaskedNetwork, Rows
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.network.prediction import normalised
from solid_pg.methods.network.reduction import Reduction
from solid_pg.methods.space import Space

MIXTURE, LAYERS, MARGINAL = range(3)


@dataclass(frozen=True)
class Experts:
    reduction: Reduction
    mixture: GaussianMixture
    network: MaskedNetwork | None
    marginals: Array  # (numbers, points): order statistics, in inner units
    residuals: Array  # (numbers, points): those of the mixture's held-out errors, over its standard deviations

    def consult(self, rows: Rows) -> "Opinions":
        mean, variance = self.mixture.complete(rows.inner)
        regressed, softmaxes = self.network.predict(rows) if self.network else (mean, [])
        return Opinions(self, mean, variance, regressed, softmaxes)


@dataclass(frozen=True)
class Opinions:
    """The experts' predictions for some rows, in inner units. The first axis of each result is the expert.

    What the layers do not give, if there are any, is taken from the mixture.
    """

    _experts: Experts
    _mean: Array
    _variance: Array
    _regressed: Array
    _softmaxes: list[Array]

    @staticmethod
    def joined(parts: list["Opinions"]) -> "Opinions":
        """For the rows of all `parts`."""
        arrays = zip(*((p._mean, p._variance, p._regressed, *p._softmaxes) for p in parts), strict=True)
        mean, variance, regressed, *softmaxes = map(np.concatenate, arrays)
        return Opinions(parts[0]._experts, mean, variance, regressed, softmaxes)

    @property
    def _space(self) -> Space:
        return self._experts.reduction.inner

    @property
    def _bins(self) -> tuple[Bins, ...]:
        return self._experts.network.heads.bins if self._experts.network else ()

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        """The means and the variances of the mixture and the layers. The marginal's mean is 0."""
        means, variances = np.stack([self._mean, self._regressed]), np.stack([self._variance] * 2)
        space, reduction = self._space, self._experts.reduction
        for start, bins, chances in zip(space.starts[space.numbers], self._bins, self._softmaxes, strict=False):
            mean, square = (chances @ bins.moments).T
            means[LAYERS, :, start], variances[LAYERS, :, start] = mean, np.maximum(square - mean**2, 1e-9)
        for place, chances in enumerate(self._softmaxes[len(self._bins) :]):
            means[LAYERS, :, space.blocks[space.labels[place]]] = chances @ reduction.label_points[place]
        return means, variances

    def quantiles(self, place: int, rows: Array, levels: Array) -> Array:
        """Of the `place`th number."""
        cells = rows[:, None], self._space.starts[self._space.numbers[place]]
        errors = np.sqrt(self._variance[cells]) * at_levels(self._experts.residuals[place], levels)
        bins = self._bins
        layers = (
            bins[place].quantiles(self._softmaxes[place][rows], levels) if bins else self._regressed[cells] + errors
        )
        return np.stack([self._mean[cells] + errors, layers, at_levels(self._experts.marginals[place], levels)])

    def probabilities(self, place: int, rows: Array) -> Array:
        """Of the `place`th label attribute."""
        reduction, attribute = self._experts.reduction, self._space.labels[place]
        block = self._mean[rows, self._space.blocks[attribute]]
        linear = normalised(reduction.restore_attribute(attribute, block))
        softmax = self._softmaxes[len(self._bins) + place][rows] if self._softmaxes else linear
        marginal = normalised(reduction.mean[None, reduction.space.blocks[attribute]])
        return np.stack([linear, softmax, np.broadcast_to(marginal, linear.shape)], dtype=np.float32)

    def deviations(self, rows: Rows, rng: np.random.Generator) -> Array:
        return np.asarray(self._experts.mixture.sample(rows.inner, rng) - self._mean)
