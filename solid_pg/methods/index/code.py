"""A row's code in the graph: its sketch, stretched so that one plain metric follows the ranking."""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.index import sketch
from solid_pg.methods.index.basis import Basis
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.recall import recall
from solid_pg.methods.space import Matrix, Tick

_K = 10
_QUERIES = 60
# Keeps a coordinate that was clipped at basis.LARGEST within the range of a halfvec.
LARGEST_STRETCH = 0.05


@dataclass(frozen=True)
class Code:
    metric: str
    """l1, which is the ranking itself on numbers and labels, or l2, which follows it better on vectors."""
    stretch: Matrix
    """Multiplies `Sketches.joined`."""


def choose_code(basis: Basis, sample: Sketches, tick: Tick) -> Code:
    """The metric that puts more of the true neighbours first."""
    if not len(sample.numbers):
        return _code("l1", np.ones(sample.joined().shape[1], np.float32))
    rows, queries = sample, sample.take(slice(_QUERIES))
    truth = sketch.ranking(basis, queries, rows)
    np.fill_diagonal(truth, np.inf)
    probes, joined = queries.probes().joined(), rows.joined()
    count = len(basis.numbers)
    widths = [v.shape[1] for v in rows.vectors] + list(basis.slots)
    owners = np.concatenate([np.tile(np.arange(count), 2), count + np.repeat(np.arange(len(widths)), widths)]).astype(
        int
    )
    near = np.argsort(truth, axis=1)[:, : 3 * _K]
    apart = np.array([np.take_along_axis(d, near, axis=1).sum() for _, d in sketch.distances(basis, queries, rows)])
    differences = np.abs(joined[near] - probes[:, None])
    weights = np.array(basis.reduced.weights)

    # The exact slopes of a number's and a label's distance against l1. A vector's is measured among near rows.
    slopes = _ratio(apart, np.bincount(owners, differences.sum(axis=(0, 1))), near.size)
    slopes[:count], slopes[len(slopes) - len(basis.labels) :] = 0.5, np.array(basis.mismatches) / 2
    codes = [_code("l1", (weights * slopes)[owners])]
    if not basis.vectors:
        return codes[0]
    # A root's slope against the square is half its ratio. A cosine distance is the squared norm itself.
    slopes = _ratio(apart, np.bincount(owners, np.square(differences).sum(axis=(0, 1))), near.size)
    slopes *= [1 if basis.space.metrics[a] in ("cosine", "category") else 0.5 for a in basis.order]
    codes.insert(0, _code("l2", np.sqrt(weights * slopes)[owners]))

    def found(code: Code) -> float:
        tick("choosing the graph's metric")
        stretched, power = joined * code.stretch, int(code.metric[1])
        order = np.array([(np.abs(stretched - probe) ** power).sum(axis=1) for probe in probes * code.stretch])
        np.fill_diagonal(order, np.inf)
        return recall(truth, order, _K)

    return max(codes, key=found)


def _ratio(distances: Array, norms: Array, pairs: int) -> Matrix:
    """Near 1 for an attribute in which near rows hardly differ."""
    return np.asarray((distances + 0.01 * pairs) / (norms + 0.01 * pairs))


def _code(metric: str, stretch: Matrix) -> Code:
    stretch = stretch / (stretch.max() or 1)
    return Code(metric, np.where(stretch < 1e-6, 0, stretch * LARGEST_STRETCH).astype(np.float32))
