"""Popov's network as published: zero for a missing input, zero error for a missing target, outputs fed back."""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import leading_axes, principal_axes, stable_signs
from solid_pg.methods.network import heldout
from solid_pg.methods.network.histograms import at_levels
from solid_pg.methods.network.layers import Adam, Gradient, Layers
from solid_pg.methods.network.prediction import NORMAL_QUANTILES, Prediction, normalised
from solid_pg.methods.network.reduction import moments
from solid_pg.methods.space import Matrix, Space, Tick

ACTIVATIONS = {2: ("linear", "linear"), 4: ("tanh", "linear", "tanh", "linear")}
"""Of D-k-D and D-h-k-h-D, by their number of weight layers."""

_CELLS = 6_000_000  # 24 MB, of which training holds a few copies
_BATCH = 128  # a row costs a quarter more in batches of 64, and little less in larger ones
_STEPS = 2_000  # with _WORK, bounds the time of training
_WORK = 1e10
_FEEDBACK_ROUNDS = 20  # a loop that shrinks its error by a fifth each round is then within 1%


@dataclass(frozen=True)
class Popov:
    space: Space
    mean: Matrix  # (coordinates,)
    scale: float  # one for all coordinates, so that the layers see a variance near 1
    limits: Matrix  # (2, coordinates): the range of the inputs in training
    layers: Layers
    axes: Matrix  # (bottleneck, dims)
    origin: Matrix  # (bottleneck,)
    cell_errors: Matrix  # (attributes,): the expected squared error of one filled coordinate

    @property
    def shape(self) -> str:
        return "-".join(map(str, (len(self.mean), *(len(bias) for bias in self.layers.biases))))

    def predict(self, X: Matrix, missing: Mask) -> Prediction:
        """The paper gives fills alone. Their errors are taken to be normal and independent."""
        mean = feed_back(self.layers, (X - self.mean) / self.scale, self.limits) * self.scale + self.mean
        for block in (self.space.blocks[attribute] for attribute in self.space.labels):
            mean[:, block] = normalised(mean[:, block]) * self.mean[block].sum()
        spread = np.sqrt(self.cell_errors)
        return Prediction(
            mean,
            np.add.reduceat(missing, self.space.starts, axis=1, dtype=np.float32) * self.cell_errors,
            lambda a, rows, levels: mean[rows, self.space.blocks[a]] + spread[a] * at_levels(NORMAL_QUANTILES, levels),
            lambda rng: rng.standard_normal(X.shape, np.float32) * spread.repeat(self.space.widths),
            lambda: X[:, :0],
        )

    def embed(self, X: Matrix) -> Array:
        return np.asarray((code(self.layers, (X - self.mean) / self.scale) - self.origin) @ self.axes)


def activations(layers: Layers, inputs: Array, depth: int | None = None) -> list[Array]:
    """The paper's first rule: a missing input is 0."""
    return layers.forward(np.where(np.isnan(inputs), 0, inputs), depth)


def code(layers: Layers, inputs: Array) -> Array:
    return activations(layers, inputs, len(layers.weights) // 2)[-1]


def loss_and_gradient(layers: Layers, rows: Array) -> tuple[float, Gradient]:
    """The mean squared error of the present cells. The paper's second rule: the error at a missing target is 0."""
    values, missing = activations(layers, rows), np.isnan(rows)
    errors = np.where(missing, 0, values[-1] - rows)
    count = max(missing.size - int(np.count_nonzero(missing)), 1)
    return float(np.vdot(errors, errors)) / count, layers.backward(values, errors * (2 / count))


def feed_back(layers: Layers, inputs: Array, limits: Array) -> Array:
    """Fills the gaps by feeding outputs back to the missing inputs. The loop can diverge, hence the limits."""
    missing = np.isnan(inputs)
    for _ in range(_FEEDBACK_ROUNDS):
        inputs = np.where(missing, activations(layers, inputs)[-1].clip(*limits), inputs)
    return inputs


def descend(layers: Layers, rows: Array, rate: float, rng: np.random.Generator, tick: Tick) -> Layers:
    """The layers after gradient descent on the masked loss, or as they were if that was no worse."""
    cost = _BATCH * (sum(weight.size for weight in layers.weights) + 64 * rows.shape[1])
    steps = int(np.clip(_WORK / cost, 200, _STEPS))
    trained = layers.copy()
    optimiser = Adam(trained.parameters)
    for step in range(steps):
        tick(f"training the network, {100 * step // steps}%")
        batch = rows if len(rows) <= _BATCH else rows[rng.integers(len(rows), size=_BATCH)]
        optimiser.step(loss_and_gradient(trained, batch)[1], rate * (1 - step / steps))
    return min(layers, trained, key=lambda candidate: loss_and_gradient(candidate, rows)[0])


def fit_paper(
    X: Matrix, space: Space, hidden: int | None, dims: int, rng: np.random.Generator, tick: Tick
) -> tuple[Popov, Array, Array]:
    """The model, with each attribute's held-out squared error and that of the mean."""
    size = X.shape[1]
    rows = X[rng.permutation(len(X))[: _CELLS // size]]
    mean, variance = moments(rows)
    scale = float(np.sqrt(variance.mean())) if variance.mean() > 1e-12 else 1.0
    rows = (rows - mean) / scale
    zeroed = np.nan_to_num(rows)
    limits = np.stack([zeroed.min(axis=0), zeroed.max(axis=0)])

    (trial,) = heldout.trials(rows, space, 1, rng)
    layers = _train(trial.shown, hidden, min(dims, size), rng, tick)
    fills = []
    for part in np.array_split(trial.shown, rows.size // 200_000 + 1):
        tick("testing the estimates")
        fills.append(feed_back(layers, part, limits))
    errors = heldout.mean_by_attribute([trial], [trial.misses(np.concatenate(fills)) ** 2], space) * scale**2
    mean_errors = heldout.mean_by_attribute([trial], [trial.truth**2], space) * scale**2
    del trial, fills

    layers = _train(rows, hidden, min(dims, size), rng, tick)
    codes = code(layers, rows).astype(np.float64)
    origin = codes.mean(axis=0)
    codes -= origin
    # Any invertible map of a linear code has the same loss. This one gives it the distances of the outputs.
    metric = np.eye(len(origin)) if hidden else np.linalg.qr(layers.weights[1].T)[1].T * scale
    axes = metric @ leading_axes(metric.T @ codes.T @ codes @ metric, dims)
    axes *= stable_signs(zeroed.T @ (codes @ axes))
    cell_errors = np.where(np.isnan(errors), np.add.reduceat(variance, space.starts), errors) / space.widths
    single = (part.astype(np.float32) for part in (axes, origin, cell_errors))
    return Popov(space, mean, scale, limits, layers, *single), errors, mean_errors


def _train(rows: Array, hidden: int | None, width: int, rng: np.random.Generator, tick: Tick) -> Layers:
    size = rows.shape[1]
    if hidden:
        layers = Layers.random((size, hidden, width, hidden, size), ACTIVATIONS[4], rng)
        return descend(layers, rows, min(0.01, 0.1 / size**0.5), rng, tick)
    axes = principal_axes(np.nan_to_num(rows), width, rng, tick)
    layers = Layers((axes, axes.T.copy()), (np.zeros(width, np.float32), np.zeros(size, np.float32)), ACTIVATIONS[2])
    return descend(layers, rows, 0.02 / size**0.5, rng, tick)
