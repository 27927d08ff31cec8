"""Dense layers, their gradient, and the optimiser."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from solid_pg.methods.arrays import Array

Gradient = tuple[Array, ...]
"""In the order of `Layers.parameters`."""


@dataclass(frozen=True)
class Layers:
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    activations: tuple[str, ...]  # for each layer: linear, tanh or relu

    @staticmethod
    def random(sizes: tuple[int, ...], activations: tuple[str, ...], rng: np.random.Generator) -> "Layers":
        """With Glorot's initialisation."""
        weights = (rng.normal(0, np.sqrt(2 / (a + b)), (a, b)).astype(np.float32) for a, b in pairwise(sizes))
        return Layers(tuple(weights), tuple(np.zeros(size, np.float32) for size in sizes[1:]), activations)

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.weights + self.biases

    def copy(self) -> "Layers":
        return Layers(tuple(w.copy() for w in self.weights), tuple(b.copy() for b in self.biases), self.activations)

    def forward(
        self, inputs: Array, depth: int | None = None, dropout: Callable[[Array], None] | None = None
    ) -> list[Array]:
        """The inputs and each layer's outputs. `dropout` zeroes some outputs of a relu layer."""
        values = [inputs]
        for weight, bias, activation in zip(self.weights[:depth], self.biases, self.activations, strict=False):
            sums = values[-1] @ weight
            sums += bias
            if activation == "tanh":
                np.tanh(sums, out=sums)
            elif activation == "relu":
                sums *= sums > 0
                if dropout:
                    dropout(sums)
            values.append(sums)
        return values

    def backward(self, values: list[Array], delta: Array) -> Gradient:
        """A loss's gradient, from the result of `forward` and the gradient by the outputs."""
        weights: list[Array] = []
        biases: list[Array] = []
        for index in reversed(range(len(self.weights))):
            if self.activations[index] == "tanh":
                delta = delta * (1 - values[index + 1] ** 2)
            elif self.activations[index] == "relu":
                delta = delta * (values[index + 1] > 0)
            weights.insert(0, values[index].T @ delta)
            biases.insert(0, np.ones(len(delta), delta.dtype) @ delta)
            if index:
                delta = delta @ self.weights[index].T
        return (*weights, *biases)


class Adam:
    """Trains `parameters` in place (Kingma and Ba), with decoupled weight decay."""

    def __init__(self, parameters: tuple[Array, ...], decay: float = 0.0) -> None:
        self._parameters = parameters
        self._decay = decay
        self._done = 0
        self._moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]

    def step(self, gradients: Gradient, rate: float) -> None:
        """Overwrites `gradients`."""
        self._done += 1
        unbiased = rate * (1 - 0.99**self._done) ** 0.5 / (1 - 0.9**self._done)
        for parameter, gradient, (mean, square) in zip(self._parameters, gradients, self._moments, strict=True):
            gradient += 1e-12  # or an idle unit's moments would decay into subnormal numbers, which are very slow
            mean *= 0.9
            mean += 0.1 * gradient
            gradient *= gradient
            gradient *= 0.01
            square *= 0.99
            square += gradient
            change = np.sqrt(square, out=gradient)
            change += 1e-8
            np.divide(mean, change, out=change)
            change *= unbiased
            if self._decay and parameter.ndim > 1:
                parameter *= 1 - rate * self._decay
            parameter -= change
