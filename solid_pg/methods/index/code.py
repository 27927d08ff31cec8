"""A row's code in the graph: its sketch, laid out and stretched so that one plain metric follows the ranking.

Under l1 the order of the codes is the ranking itself on numbers and labels. Under l2 it follows vectors better.
A query's code, its probe, is laid out a little differently:

=======  ====================  ======================  ===============  ==================
         l1 code               l1 probe                l2 code          l2 probe
=======  ====================  ======================  ===============  ==================
numbers  lo, hi, lo, hi        lo, hi, hi, lo          lo, hi           middle, middle
vector   the sketch            the same without doubt  the sketch       the same without doubt
labels   chances, g, g         chances, 0, 1 - 4 g     chances, root g  chances, 0
=======  ====================  ======================  ===============  ==================

`g` is a label attribute's Gini impurity, the chance that two draws from its chances differ. Two rows that both lack
a label have much the same chances, and without `g` would seem to agree. Under l1 the two copies add the same to every
row if the query has the label. A probe's chance of a label that was not learnt is 0.
"""

from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.index import sketch
from solid_pg.methods.index.basis import Basis
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.recall import USUAL_K
from solid_pg.methods.space import Matrix, Tick

_QUERIES = 200  # a pattern of gaps that one row in 50 has is nearly sure to be among them
# A metric is judged by the candidates that hold this share of the true neighbours, as the build will judge the graph.
_FOUND = 0.975
# Under l1 a vector's doubt is two coordinates against up to 64, so filled rows crowd the candidates. Raising it to the
# l1 length of an equal difference overshoots. On six synthetic tables, half of that did as well as any other share.
_DOUBT_SHARE = 0.5
_SCIPY_NAMES = {"l1": "cityblock", "l2": "sqeuclidean"}
LARGEST_STRETCH = 0.05
"""Keeps a coordinate that was clipped at `basis.LARGEST` within the range of a halfvec."""


@dataclass(frozen=True)
class Code:
    metric: str
    stretch: Matrix
    """Multiplies the result of `laid_out`."""


def probe_signs(width: int, *, bound: bool = False) -> Matrix:
    """What a query's vector is multiplied by in a probe."""
    result = sketch.signs(width, bound=bound)
    result[-2:] = 0
    return result


def laid_out(basis: Basis, sketches: Sketches, metric: str, *, probe: bool = False) -> Matrix:
    low, high = np.hsplit(sketches.numbers, 2)
    chances = sketches.labels
    impurity = np.maximum(1 - np.add.reduceat(chances**2, basis.slot_starts, axis=1), 0) if basis.labels else chances
    if not probe:
        vectors = sketches.vectors
        numbers, doubts = ([low, high] * 2, [impurity] * 2) if metric == "l1" else ([low, high], [np.sqrt(impurity)])
    else:
        vectors, chances = tuple(v * probe_signs(v.shape[1]) for v in sketches.vectors), chances * sketch.learnt(basis)
        numbers = [low, high, high, low] if metric == "l1" else [(low + high) / 2] * 2
        doubts = [0 * impurity, 1 - 4 * impurity] if metric == "l1" else [0 * impurity]
    return np.hstack([*numbers, *vectors, chances, *doubts])


def _owners(basis: Basis, metric: str) -> Array:
    """For each coordinate of a code, its attribute's place in `basis.order`."""
    places, copies = np.arange(len(basis.order)), 2 if metric == "l1" else 1
    numbers, vectors, labels = np.split(places, np.cumsum([len(basis.numbers), len(basis.vectors)]))
    widths = np.array([projection.size + 4 for projection in basis.projections], int)
    parts = np.tile(numbers, 2 * copies), vectors.repeat(widths), labels.repeat(basis.slots), np.tile(labels, copies)
    return np.concatenate(parts)


def choose_code(basis: Basis, sample: Sketches, tick: Tick) -> Code:
    """The metric that needs fewer candidates. The sample should be large, since crowding grows with the table."""
    from scipy.spatial.distance import cdist

    queries = sample.take(slice(_QUERIES))
    truth = sketch.ranking(basis, queries, sample)
    np.fill_diagonal(truth, np.inf)
    near = np.argsort(truth, axis=1)[:, : 3 * USUAL_K]
    # The prior keeps a slope near 1 for an attribute in which near rows hardly differ.
    prior = 0.01 * near.size + 1e-9
    apart = np.array([np.take_along_axis(d, near, axis=1).sum() for _, d in sketch.distances(basis, queries, sample)])

    def fitted(metric: str) -> Code:
        power, owners = int(metric[1]), _owners(basis, metric)
        codes, probes = laid_out(basis, sample, metric), laid_out(basis, queries, metric, probe=True)
        norms = np.bincount(owners, (np.abs(codes[near] - probes[:, None]) ** power).sum(axis=(0, 1)))
        # Each attribute's slope against its part of the metric. A root's slope is half its ratio.
        slopes = (apart + prior) / (norms + prior)
        if metric == "l1":
            slopes[: len(basis.numbers)] = 1 / 4
        else:
            slopes *= [1 if basis.space.metrics[a] == "cosine" else 0.5 for a in basis.order]
        slopes[len(slopes) - len(basis.labels) :] = np.array(basis.mismatches) / 2
        stretch = (np.array(basis.reduced.weights) * slopes)[owners] ** (1 / power)
        for place, projection in enumerate(basis.projections if metric == "l1" else (), len(basis.numbers)):
            stretch[np.flatnonzero(owners == place)[-2:]] *= max(_DOUBT_SHARE * np.sqrt(projection.size / np.pi), 1)
        stretch /= stretch.max() or 1
        return Code(metric, np.where(stretch < 1e-6, 0, stretch * LARGEST_STRETCH).astype(np.float32))

    def candidates(code: Code) -> float:
        tick("choosing the graph's metric")
        probes = laid_out(basis, queries, code.metric, probe=True) * code.stretch
        order = cdist(probes, laid_out(basis, sample, code.metric) * code.stretch, _SCIPY_NAMES[code.metric])
        ranks = [np.sort(row).searchsorted(row[wanted]) for row, wanted in zip(order, near[:, :USUAL_K], strict=True)]
        return float(np.quantile(ranks, _FOUND)) if ranks else 0.0

    return min(map(fitted, ("l2", "l1")), key=candidates) if basis.vectors else fitted("l1")
