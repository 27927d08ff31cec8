"""The default network folded, for one pattern of gaps, into one large product and a few tiny ones.

Embedding a single row is bound by the number of NumPy calls, and most tables repeat a few patterns.
"""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.linear import Linear
from solid_pg.methods.network.nonlinear import Nonlinear
from solid_pg.methods.network.reduction import Reduction


@dataclass(frozen=True)
class Shortcut:
    present: Array
    matrix: Array  # (present, dims + centres + hidden): the code's linear part, the centres' scores, the first layer
    offset: Array
    dims: int
    shifts: Array | None  # (centres, dims + 1); the last column is 1, to sum the shares in the same product
    layers: tuple[Array, Array, Array] | None  # from the first tanh to the second, its bias, and on to the code

    @property
    def nbytes(self) -> int:
        parts = (self.present, self.matrix, self.offset, self.shifts, *(self.layers or ()))
        return sum(part.nbytes for part in parts if part is not None)

    def embed(self, x: Array) -> Array:
        sums: Array = x.take(self.present).dot(self.matrix)
        sums += self.offset
        code, rest = sums[: self.dims], sums[self.dims :]
        if self.shifts is not None:
            scores, rest = rest[: len(self.shifts)], rest[len(self.shifts) :]
            mixed = np.exp(scores - scores[scores.argmax()]).dot(self.shifts)
            code += mixed[:-1] / mixed[-1]
        if self.layers:
            middle, bias, last = self.layers
            code += np.tanh(np.tanh(rest).dot(middle) + bias).dot(last)
        return code


def foldable(missing: Mask, reduction: Reduction) -> bool:
    """False if a reduced attribute lacks only some elements: its projection is then found by iteration."""
    if not reduction.reduces:
        return True
    parts = zip(reduction.bases, reduction.space.blocks, strict=True)
    return all(missing[block].all() or not missing[block].any() for basis, block in parts if basis)


def fold(
    missing: Mask, reduction: Reduction, linear: Linear, nonlinear: Nonlinear | None, axes: Array, origin: Array
) -> Shortcut:
    """`axes` and `origin` take a completed inner row to its code."""
    present = np.flatnonzero(~missing)
    gaps = np.flatnonzero(np.isnan(reduction.reduce(np.where(missing, np.float32(np.nan), reduction.mean)[None])))
    trust = nonlinear.trust if nonlinear and len(gaps) else 0.0
    slope, gate, bias, shifts, _ = linear.unrolled(gaps)
    gap_axes = (1 - trust) * axes[gaps]
    columns, offsets = [axes + slope @ gap_axes], [-origin]
    shifts = shifts @ gap_axes

    mixture = layers = None
    if len(shifts) > 1 and len(gaps):
        mixture = np.hstack([shifts, np.ones((len(shifts), 1))], dtype=np.float32)
        columns.append(gate)
        offsets.append(bias)
    else:
        offsets[0] += shifts[0]

    if nonlinear and trust:
        slope, _, _, (shift,), _ = nonlinear.base.unrolled(gaps)
        weights, biases = nonlinear.layers.weights, nonlinear.layers.biases
        on_values, on_mask = np.split(weights[0], 2)
        gap_axes = trust * axes[gaps]
        columns[0] += slope @ gap_axes
        offsets[0] += (shift + biases[3][gaps]) @ gap_axes
        columns.append(on_values + slope @ on_values[gaps])
        offsets.append(biases[0] + shift @ on_values[gaps] + on_mask[gaps].sum(axis=0))
        layers = weights[1] @ weights[2], biases[1] @ weights[2] + biases[2], weights[3][:, gaps] @ gap_axes

    # Column-major, because a narrow row-major matrix is several times slower to multiply by one row.
    matrix = np.asfortranarray(reduction.pull_back(np.hstack(columns))[present])
    offset = np.concatenate(offsets) - reduction.mean[present] @ matrix
    return Shortcut(present, matrix, offset.astype(np.float32), len(origin), mixture, layers)
