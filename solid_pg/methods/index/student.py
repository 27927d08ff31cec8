"""A small network with fixed weights that imitates an estimator, so that SQL can evaluate it for any pattern of gaps.

This is knowledge distillation (Hinton, Vinyals and Dean). Each layer reads the inputs and all the layers before it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.index.basis import Basis
from solid_pg.methods.network.layers import Adam
from solid_pg.methods.space import Matrix, Tick

# Training has only a few thousand steps. So the rate is several times Adam's usual one, which takes a large batch, and
# a warm-up while the moments settle.
_RATE, _BATCH, _WARM_UP = 6e-3, 256, 30
# Multiplications of one training, a few seconds on a core.
_WORK = 2.2e11
# A small table needs fewer steps: each row is seen about this often.
_PASSES = 600
_FEWEST_STEPS = 5 * _WARM_UP
# Inputs are clipped at this many standard deviations, so that one wild value does not spoil its row's fills.
_CLIP = 6


class Estimates(NamedTuple):
    """For reduced rows. They mean something only where the row has a gap."""

    fills: Matrix
    """(rows, coordinates); a label's are probabilities."""
    deviations: Matrix
    """(rows, numbers and vectors): the root mean squared error of one filled coordinate."""


@dataclass(frozen=True)
class Student:
    limits: Matrix
    """(continuous coordinates,): where the inputs are clipped."""
    layers: tuple[Matrix, ...]
    """(inputs and earlier units, units). The inputs are 1, the continuous coordinates with 0 in their gaps, a flag
    for each gap, and the labels' slots. The last layer gives fills, then deviations, then the labels' logits."""

    def estimate(self, rows: Matrix, basis: Basis) -> Estimates:
        size = basis.continuous
        values = np.nan_to_num(rows)
        ones = np.ones((len(rows), 1), np.float32)
        inputs = [ones, values[:, :size].clip(-self.limits, self.limits), np.isnan(rows[:, :size]), values[:, size:]]
        outputs = _forward(self.layers, np.hstack(inputs))[1]
        logits = size + len(basis.numbers) + len(basis.vectors)
        fills = np.hstack([outputs[:, :size], _softmax(outputs[:, logits:], basis)])
        return Estimates(fills, np.maximum(outputs[:, size:logits], 0))


def _forward(layers: tuple[Matrix, ...], inputs: Matrix) -> tuple[Matrix, Matrix]:
    """The inputs with every hidden unit after them, and the outputs."""
    units = np.empty((len(inputs), len(layers[-1])), np.float32)
    units[:, : inputs.shape[1]] = inputs
    for layer in layers[:-1]:
        np.maximum(units[:, : len(layer)] @ layer, 0, out=units[:, len(layer) : sum(layer.shape)])
    return units, units @ layers[-1]


def _softmax(logits: Matrix, basis: Basis) -> Matrix:
    if not basis.labels:
        return logits
    powers = np.exp(logits.clip(-30, 30))
    return np.asarray(powers / np.add.reduceat(powers, basis.slot_starts, axis=1).repeat(basis.slots, axis=1))


def untrained(basis: Basis) -> Student:
    """For a table without rows: a gap is filled with the centre, in doubt by about one scale."""
    size, count = basis.continuous, len(basis.numbers) + len(basis.vectors)
    outputs = np.zeros((1 + 2 * size + basis.slots.sum(), size + count + basis.slots.sum()), np.float32)
    outputs[0, size : size + count] = 1 / np.sqrt(basis.reduced.widths[:count])
    return Student(np.ones(size, np.float32), (outputs,))


def steps_for(rows: int, basis: Basis) -> tuple[int, int]:
    """The width of the hidden layers, and the steps of training.

    More rows show finer structure, which takes more units. Wide rows leave less of the work for those.
    """
    size = sum(basis.reduced.widths) + len(basis.order)
    hidden = 64 if rows < 400 else 128 if rows < 1_500 else 192 if size > 100 else 256
    weights = 4 * size * hidden + hidden**2 + size**2
    steps = min(_WORK / (3 * weights * _BATCH), rows * _PASSES / _BATCH)
    return hidden, int(max(steps, _FEWEST_STEPS))


def examples_for(rows: int, basis: Basis) -> int:
    """How many examples to train on, so that each is seen a few times."""
    return steps_for(rows, basis)[1] * _BATCH // 8


def distil(
    examples: Matrix, taught: Estimates, units: Array, basis: Basis, rows: int, rng: np.random.Generator, tick: Tick
) -> Student:
    """Learn the teacher's estimates for reduced `examples`, drawn from a sample of `rows` rows.

    `units` numbers the continuous coordinates, alike where they go missing together.
    """
    size, reduced = basis.continuous, basis.reduced
    count = len(basis.numbers) + len(basis.vectors)
    widths, starts = np.array(reduced.widths[:count], np.intp), reduced.starts
    gaps: Mask = np.isnan(examples)
    spread = _spread(taught.fills[:, :size], gaps[:, :size], examples[:, :size], widths)
    scale = spread.repeat(widths)
    limits = np.maximum(
        _CLIP * scale, _CLIP * np.minimum(taught.fills[:, :size].std(axis=0), np.sqrt(widths).repeat(widths) * scale)
    )
    first = np.flatnonzero(np.diff(units, prepend=-1))
    values = np.nan_to_num(examples)
    # A wide vector's coordinates are shrunk, so that it does not drown the other attributes.
    gain = 1 / (scale * np.repeat(widths, widths).astype(np.float32) ** 0.25)
    ones = np.ones((len(examples), 1), np.float32)
    inputs = np.hstack([ones, values[:, :size].clip(-limits, limits) * gain, gaps[:, first], values[:, size:]])
    targets = np.hstack(
        [
            taught.fills[:, :size].clip(-limits, limits) * gain,
            np.minimum(taught.deviations / spread, _CLIP),
            taught.fills[:, size:],
        ]
    )
    counted = np.hstack([gaps[:, :size], np.logical_or.reduceat(gaps, starts, axis=1)[:, :count], gaps[:, size:]])

    hidden, steps = steps_for(rows, basis)
    reads = inputs.shape[1] + hidden * np.arange(2)
    layers = (
        *(rng.normal(0, np.sqrt(1 / n), (n, hidden)).astype(np.float32) for n in reads),
        np.zeros((inputs.shape[1] + 2 * hidden, targets.shape[1]), np.float32),
    )
    _descend(layers, inputs, targets, counted, basis, steps, rng, tick)

    # The scaling is folded into the weights, and a flag's weight is shared among its coordinates.
    sizes = np.bincount(units).astype(np.float32)
    folded = [
        np.vstack(
            [
                layer[:1],
                layer[1 : 1 + size] * gain[:, None],
                (layer[1 + size : 1 + size + len(first)] / sizes[:, None])[units],
                layer[1 + size + len(first) :],
            ]
        )
        for layer in layers
    ]
    folded[-1][:, : size + count] *= np.concatenate([1 / gain, spread])
    return Student(limits.astype(np.float32), tuple(folded))


def _spread(fills: Matrix, gaps: Mask, given: Matrix, widths: Array) -> Matrix:
    """Each attribute's usual size of a coordinate, which a few wild values do not set."""
    if not len(widths):
        return np.zeros(0, np.float32)
    squares = np.add.reduceat(np.where(gaps, fills, given) ** 2, np.cumsum(widths) - widths, axis=1)
    usual = np.minimum(squares, _CLIP**2).mean(axis=0)
    return np.asarray(np.sqrt(np.maximum(usual, 1e-6) / widths), np.float32)


def _descend(
    layers: tuple[Matrix, ...],
    inputs: Matrix,
    targets: Matrix,
    counted: Mask,
    basis: Basis,
    steps: int,
    rng: np.random.Generator,
    tick: Tick,
) -> None:
    """Adam, in place, on the squared error of fills and deviations and the cross-entropy of labels."""
    optimiser = Adam(layers)
    logits, first = targets.shape[1] - int(basis.slots.sum()), inputs.shape[1]
    for step in range(1, steps + 1):
        if step % 50 == 1:
            tick(f"training the index's network, {100 * step // steps}%")
        batch = rng.integers(len(inputs), size=_BATCH)
        units, errors = _forward(layers, inputs[batch])
        errors[:, logits:] = _softmax(errors[:, logits:], basis)
        errors -= targets[batch]
        errors *= counted[batch]
        # Clipped errors are Huber's loss.
        errors.clip(-1, 1, out=errors)
        gradients, back = [units.T @ errors], errors @ layers[-1][first:].T
        for layer in layers[-2::-1]:
            start = len(layer)
            delta = back[:, start - first :] * (units[:, start : sum(layer.shape)] > 0)
            gradients.insert(0, units[:, :start].T @ delta)
            back = back[:, : start - first] + delta @ layer[first:].T
        optimiser.step(tuple(gradients), _RATE * min(step / _WARM_UP, 1) * (1 - step / (steps + 1)))
