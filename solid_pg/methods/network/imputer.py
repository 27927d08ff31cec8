"""The default method: fills the gaps with a blend of experts, and projects the row on its principal axes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.blending import Blend
from solid_pg.methods.network.contingency import Table, keys_of
from solid_pg.methods.network.experts import Experts, Opinions
from solid_pg.methods.network.masked import Rows
from solid_pg.methods.network.prediction import Prediction
from solid_pg.methods.network.reduction import Reduction
from solid_pg.methods.space import Matrix


def read(X: Matrix, reduction: Reduction) -> Rows:
    return Rows(reduction.reduce(X), reduction.label_codes(X))


@dataclass(frozen=True)
class Imputer:
    experts: Experts
    blend: Blend
    tables: tuple[Table, ...]
    calibration: Matrix  # (attributes,): held-out squared error over predicted variance
    width: int  # the mixture's factors
    inner_axes: Matrix  # (inner coordinates, dims)
    origin: Matrix  # (dims,)

    @property
    def shape(self) -> str:
        reduction, mixture, network = self.experts.reduction, self.experts.mixture, self.experts.network
        middle = [len(bias) for bias in network.layers.biases[:-1]] if network else [self.width]
        shape = "-".join(map(str, (len(reduction.mean), *middle, len(reduction.mean))))
        return shape + (f", {mixture.components} centres" if mixture.components > 1 else "")

    def predict(self, X: Matrix, missing: Mask) -> Prediction:
        reduction, blend = self.experts.reduction, self.blend
        space, inner = reduction.space, reduction.inner
        rows = read(X, reduction)
        opinions = self.experts.consult(rows)
        completed = self._completed(rows, opinions)
        mean = reduction.restore(completed)
        variance = blend.variance(opinions, inner)
        # Calibration fades towards a variance of 1, which is the attribute's own and is known.
        variance *= self.calibration.repeat(inner.widths) ** np.maximum(1 - variance**2, 0)
        variance = np.add.reduceat(variance * np.isnan(rows.inner) * np.square(reduction.scale), inner.starts, axis=1)
        if reduction.reduces:
            variance += np.add.reduceat(missing, space.starts, axis=1, dtype=np.float32) * reduction.noise
        keys = keys_of(rows, inner)
        for place in np.flatnonzero((rows.labels < 0).any(axis=0)).tolist():
            attribute, lacking = space.labels[place], np.flatnonzero(rows.labels[:, place] < 0)
            probabilities = blend.probabilities(attribute, opinions.probabilities(place, lacking))
            for table in self.tables:
                if table.attribute == attribute:
                    probabilities = table.update(probabilities, keys[lacking])
            height = reduction.heights[attribute]
            mean[lacking, space.blocks[attribute]] = height * probabilities
            variance[lacking, attribute] = height**2 * np.maximum(1 - np.square(probabilities).sum(axis=1), 1e-9)

        def quantiles(attribute: int, chosen: Array, levels: Array) -> Array:
            place = int(np.searchsorted(space.numbers, attribute))
            levels = np.column_stack([levels, np.full(len(levels), 0.5)])
            found = blend.quantiles(attribute, opinions.quantiles(place, chosen, levels))
            return reduction.restore_attribute(attribute, found)

        def deviations(rng: np.random.Generator) -> Array:
            scale = reduction.scale * np.sqrt(self.calibration).repeat(inner.widths)
            left_out = rng.standard_normal(X.shape, np.float32) * np.sqrt(reduction.noise).repeat(space.widths)
            return np.asarray(reduction.lift(opinions.deviations(rows, rng) * scale) + left_out)

        return Prediction(mean, variance, quantiles, deviations, lambda: completed @ self.experts.mixture.whitener)

    def embed(self, X: Matrix) -> Array:
        codes = X @ self._axes
        codes -= self._offset
        incomplete = np.flatnonzero(np.isnan(X).any(axis=1))
        if len(incomplete):
            rows = read(X[incomplete], self.experts.reduction)
            codes[incomplete] = self._completed(rows, self.experts.consult(rows)) @ self.inner_axes - self.origin
        return codes

    def _completed(self, rows: Rows, opinions: Opinions) -> Array:
        return np.where(np.isnan(rows.inner), self.blend.mean(opinions, self.experts.reduction.inner), rows.inner)

    @cached_property
    def _axes(self) -> Array:
        return np.ascontiguousarray(self.experts.reduction.pull_back(self.inner_axes))

    @cached_property
    def _offset(self) -> Array:
        return np.add(self.experts.reduction.mean @ self._axes, self.origin)
