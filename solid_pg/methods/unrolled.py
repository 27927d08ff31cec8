"""A faster form of the linear network for a search's few dozen candidates, when their patterns of gaps recur."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.default import Projection
from solid_pg.methods.linear import Linear, Operator, softmax
from solid_pg.methods.network import Network
from solid_pg.methods.patterns import PatternCache
from solid_pg.methods.space import Tick

MEMORY = 32_000_000
"""Bytes for the operators of all patterns. A network that needs more stays as it is."""


@dataclass(frozen=True)
class Unrolled(Linear):
    """Gives the results of `Linear`, with one cached product per pattern in place of its batched solves."""

    widths: tuple[int, ...] = ()

    @cached_property
    def _operators(self) -> PatternCache[Operator]:
        return PatternCache(lambda operator: sum(part.nbytes for part in operator), MEMORY)

    def complete(self, inner: Array, tick: Tick | None = None) -> tuple[Array, Array]:
        missing = np.isnan(inner)
        groups: dict[bytes, list[int]] = {}
        for row, pattern in enumerate(missing):
            groups.setdefault(pattern.tobytes(), []).append(row)
        spans: list[tuple[slice, Operator]] = []
        order: list[int] = []
        for key, rows in groups.items():
            operator = self._operators.get(key) or self._operator(missing[rows[0]])
            if operator is None:
                return super().complete(inner, tick)
            spans.append((slice(len(order), len(order) + len(rows)), operator))
            order += rows

        missing, filled = missing[order], inner[order].astype(np.float32, copy=False)
        filled[missing] = 0
        fills = [filled[span].dot(operator.slope) for span, operator in spans]
        if len(self.centres) == 1:
            shifts = [operator.shifts for _, operator in spans]
            spreads = [operator.scatter.repeat(span.stop - span.start, axis=0) for span, operator in spans]
        else:
            shares = softmax(np.concatenate([filled[span].dot(op.gate) + op.bias for span, op in spans]))
            shifts = [shares[span].dot(operator.shifts) for span, operator in spans]
            spreads = [
                operator.scatter + np.maximum(shares[span].dot(np.square(operator.shifts)) - shift * shift, 0)
                for (span, operator), shift in zip(spans, shifts, strict=True)
            ]
        variance = np.zeros_like(filled)
        filled[missing] = np.concatenate([fill + shift for fill, shift in zip(fills, shifts, strict=True)], axis=None)
        variance[missing] = np.concatenate(spreads, axis=None)
        back = np.argsort(order)
        return filled[back], variance[back]

    def _operator(self, missing: Mask) -> Operator | None:
        """None if single elements of an attribute are missing, since such a pattern seldom comes again."""
        if (np.repeat(missing[np.cumsum(self.widths) - 1], self.widths) != missing).any():
            return None
        parts = (np.ascontiguousarray(part, np.float32) for part in self.unrolled(np.flatnonzero(missing)))
        return self._operators.put(missing.tobytes(), Operator(*parts))


def unroll(network: Network) -> Network:
    """The same network, unrolled if it has so few attributes that every pattern of gaps fits in memory."""
    model = network.model
    if not isinstance(model, Projection):
        return network
    centres, size = model.linear.centres.shape
    widths = model.reduction.inner.widths
    if 2 ** len(widths) * (size * (2 * size + 6 * centres) + 8_000) > MEMORY:
        return network
    linear = Unrolled(**{field.name: getattr(model.linear, field.name) for field in fields(Linear)}, widths=widths)
    return replace(network, model=replace(model, linear=linear))
