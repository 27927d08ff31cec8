"""The default five-layer network, which predicts the distribution of each gap from the rest of its row."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.histograms import Bins
from solid_pg.methods.network.layers import Layers
from solid_pg.methods.network.mixture import GaussianMixture

RAMP_HEIGHT = 0.5  # a number's ramps move together, and higher ones would drown the labels
_LEAST_LOGIT = -25  # smaller probabilities would be subnormal in products, which is very slow


class Rows(NamedTuple):
    inner: Array  # (rows, inner coordinates), NaN where missing
    labels: Array  # (rows, label attributes): each label's number, or -1

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(self.inner[rows], self.labels[rows])


@dataclass(frozen=True)
class Encoder:
    """Makes the inputs: plain coordinates, marks of gaps, ramps over the numbers' ranks, and one-hot labels."""

    prefill: GaussianMixture | None  # fills the plain coordinates' gaps, which are otherwise 0
    plain: Array  # inner coordinates
    limit: float  # where they are clipped
    marked: Array  # inner coordinates
    ramped: Array  # (ramps,): the inner coordinate of each
    ramps: Array  # (2, ramps): each one's centre and slope
    label_counts: Array  # (label attributes,)

    def encode(self, rows: Rows) -> tuple[Array, Array]:
        """The inputs, and the prefilled inner rows."""
        missing = np.isnan(rows.inner)
        filled = self.prefill.complete(rows.inner)[0] if self.prefill else np.where(missing, 0, rows.inner)
        filled = filled.astype(np.float32, copy=False)
        ramps = filled.take(self.ramped, axis=1)
        ramps -= self.ramps[0]
        ramps *= self.ramps[1]
        ramps.clip(-RAMP_HEIGHT, RAMP_HEIGHT, out=ramps)
        ramps *= ~missing.take(self.ramped, axis=1)
        hot = np.zeros((len(filled), self.label_counts.sum()), np.float32)
        row, attribute = np.nonzero(rows.labels[:, : len(self.label_counts)] >= 0)
        hot[row, (self.label_counts.cumsum() - self.label_counts)[attribute] + rows.labels[row, attribute]] = 1
        plain = filled.take(self.plain, axis=1).clip(-self.limit, self.limit)
        return np.hstack([plain, missing.take(self.marked, axis=1), ramps, hot], dtype=np.float32), filled


@dataclass(frozen=True)
class Heads:
    """The outputs: corrections to prefilled coordinates, then a softmax for each number, and one for each label."""

    regressed: Array  # inner coordinates
    bins: tuple[Bins, ...]
    label_counts: Array

    @cached_property
    def sizes(self) -> Array:
        """Of each softmax."""
        return np.array([*map(len, self.bins), *self.label_counts], np.intp)

    @cached_property
    def starts(self) -> Array:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @cached_property
    def membership(self) -> Array:
        """(softmaxes, their outputs). A product with it sums or repeats faster than `reduceat` or `repeat`."""
        return np.eye(len(self.sizes), dtype=np.float32).repeat(self.sizes, axis=1)

    def probabilities(self, outputs: Array, weights: Array | float = 1.0) -> Array:
        """The softmaxes side by side, each times its `weights` (rows, softmaxes)."""
        logits = outputs[:, len(self.regressed) :]
        powers = logits - np.maximum.reduceat(logits, self.starts, axis=1) @ self.membership
        np.exp(powers.clip(_LEAST_LOGIT, 0, out=powers), out=powers)
        powers *= (weights / (powers @ self.membership.T)) @ self.membership
        return np.asarray(powers)


@dataclass(frozen=True)
class MaskedNetwork:
    encoder: Encoder
    layers: Layers
    heads: Heads

    def predict(self, rows: Rows) -> tuple[Array, list[Array]]:
        """The inner rows with the regressed coordinates predicted, and each softmax's probabilities."""
        inputs, filled = self.encoder.encode(rows)
        outputs, heads = self.layers.forward(inputs)[-1], self.heads
        filled[:, heads.regressed] += outputs[:, : len(heads.regressed)]
        probabilities = heads.probabilities(outputs)
        return filled, [probabilities[:, a : a + size] for a, size in zip(heads.starts, heads.sizes, strict=True)]
