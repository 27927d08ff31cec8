"""Autoassociative layers, the masked loss with its gradient, and the optimiser."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from solid_pg.methods.arrays import Array


@dataclass(frozen=True)
class Layers:
    """D-k-D, or D-h-k-h-D with tanh on the two h layers. The bottleneck and the output are linear."""

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    @staticmethod
    def random(sizes: tuple[int, ...], rng: np.random.Generator) -> "Layers":
        weights = (rng.normal(0, np.sqrt(2 / (a + b)), (a, b)).astype(np.float32) for a, b in pairwise(sizes))
        return Layers(tuple(weights), tuple(np.zeros(size, np.float32) for size in sizes[1:]))

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.weights + self.biases

    def copy(self) -> "Layers":
        return Layers(tuple(w.copy() for w in self.weights), tuple(b.copy() for b in self.biases))

    def activations(self, inputs: Array, depth: int | None = None) -> list[Array]:
        """The inputs and each layer's outputs. The paper's first rule: a missing input is 0."""
        values = [np.where(np.isnan(inputs), 0, inputs)]
        for index, (weight, bias) in enumerate(zip(self.weights[:depth], self.biases, strict=False)):
            sums = values[-1] @ weight + bias
            values.append(np.tanh(sums) if self._bends(index) else sums)
        return values

    def code(self, inputs: Array) -> Array:
        return self.activations(inputs, len(self.weights) // 2)[-1]

    def output(self, inputs: Array) -> Array:
        return self.activations(inputs)[-1]

    def loss_and_gradient(self, inputs: Array, targets: Array) -> tuple[float, tuple[Array, ...]]:
        """The mean squared error of the present targets, and its gradient by `parameters`.

        The paper's second rule: the error at a missing target is 0.
        """
        values = self.activations(inputs)
        missing = np.isnan(targets)
        errors = np.where(missing, 0, values[-1] - targets)
        count = max(missing.size - int(np.count_nonzero(missing)), 1)
        delta = errors * (2 / count)
        weights: list[Array] = []
        biases: list[Array] = []
        for index in reversed(range(len(self.weights))):
            if self._bends(index):
                delta = delta * (1 - values[index + 1] ** 2)
            weights.insert(0, values[index].T @ delta)
            biases.insert(0, delta.sum(axis=0))
            if index:
                delta = delta @ self.weights[index].T
        return float(np.vdot(errors, errors)) / count, (*weights, *biases)

    def _bends(self, index: int) -> bool:
        return len(self.weights) == 4 and index % 2 == 0


class Adam:
    """Trains `layers` in place (Kingma and Ba), with a rate that falls to 0 over `steps`."""

    def __init__(self, layers: Layers, rate: float, steps: int, decay: float = 0.0) -> None:
        self._layers = layers
        self._rate = rate
        self._steps = steps
        self._decay = decay
        self._done = 0
        self._moments = [(np.zeros_like(p), np.zeros_like(p)) for p in layers.parameters]

    def step(self, inputs: Array, targets: Array) -> None:
        gradients = self._layers.loss_and_gradient(inputs, targets)[1]
        rate = self._rate * max(1 - self._done / self._steps, 0)
        self._done += 1
        unbiased = rate * (1 - 0.99**self._done) ** 0.5 / (1 - 0.9**self._done)
        for parameter, gradient, (mean, square) in zip(self._layers.parameters, gradients, self._moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            parameter *= 1 - rate * self._decay
            parameter -= unbiased * mean / (np.sqrt(square) + 1e-8)
