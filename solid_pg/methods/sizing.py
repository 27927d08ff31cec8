"""Chooses an index's code and its number of candidates, on rows held out as queries."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.arrays import Mask
from solid_pg.methods.axes import principal_axes
from solid_pg.methods.code import Code
from solid_pg.methods.network import Network
from solid_pg.methods.ranking import Completed, Ranking, squared_distances
from solid_pg.methods.recall import Distances, neighbours
from solid_pg.methods.space import Matrix, Tick
from solid_pg.methods.tuning import K, complete

TARGET = 0.975
"""Recall of a perfect search on the codes. HNSW's misses and sampling error must fit between this and 0.95."""
QUERIES = 400
WIDTHS = (8, 16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 384, 512)
REMAINDERS = (0.0, 0.5, 1.0)
MIN_CANDIDATES, MAX_CANDIDATES = 32, 2000
SHRINK = 8
"""The search is repeated on samples this many times smaller, to see how the candidates grow with the rows."""
MARGIN = 0.1
"""Added to the measured exponent of that growth, which steepens as the rows get denser."""
EASY_WIDTH = 32
"""HNSW misses little on codes this narrow. On wider ones it must look further, by the root of the ratio."""
OUTLIER = 50
"""Values are clipped this far out, or a few would take over the centre and the axes."""
GRAPH_BYTES = 280
"""What HNSW stores for a row beside its vector."""


class Trial(NamedTuple):
    cost: float
    axes: int
    remainder: float
    candidates: int
    recall: float


def choose_code(
    X: Matrix, network: Network, ranking: Ranking, table_rows: int, rng: np.random.Generator, tick: Tick
) -> Code:
    """The code that reaches the target recall at the least cost of a search."""
    space, coordinates = ranking.space, X.shape[1]
    limit = min(20_000, 16_000_000 // coordinates, 600_000 // len(space.widths))
    sample = complete(network, X, rng.permutation(len(X))[:limit], tick)
    rows = len(sample.values)
    # Axes flatter the rows that they were fitted on, when those are few. If most of the table is unseen, the codes
    # are tried on one half of the sample with the axes of the other.
    halved = 16 * K <= rows < 10 * coordinates and table_rows > 1.5 * rows
    tried = sample.take(slice(rows // 2 if halved else rows))
    held_out = min(QUERIES, len(tried.values))
    truth = _exact(ranking, tried, held_out, tick)
    stretch = _stretch(ranking, tried, truth)

    some = sample.values[:held_out]
    median = np.median(some, axis=0)
    centre = np.clip(some, median - OUTLIER, median + OUTLIER).mean(axis=0)
    np.subtract(sample.values, centre, out=sample.values)
    np.multiply(sample.values, np.repeat(stretch, space.widths), out=sample.values)
    np.clip(sample.values, -OUTLIER, OUTLIER, out=sample.values)
    final_axes = _principal_axes(sample.values, rng, tick)
    if rows <= MIN_CANDIDATES:
        return Code(space, centre, stretch, final_axes, 1.0, max(MIN_CANDIDATES, min(table_rows, 200)), 1.0)
    stretched = tried.values
    axes = _principal_axes(sample.values[len(stretched) :], rng, tick) if halved else final_axes

    judge = Judge(truth, table_rows)
    doubt = ranking.c * (tried.variance @ stretch**2)
    off_axes = np.einsum("ij,ij->i", stretched, stretched)
    on_axes = np.zeros_like(truth)
    np.fill_diagonal(on_axes, np.inf)
    trials: list[Trial] = []
    used = 0
    for count in sorted({min(width - 1, axes.shape[1]) for width in WIDTHS}):
        tick(f"trying codes of width {count + 1}")
        added = stretched @ axes[:, used:count]
        on_axes += squared_distances(added[:held_out], added)
        off_axes -= np.einsum("ij,ij->i", added, added)
        used = count
        for remainder in REMAINDERS if count < coordinates else REMAINDERS[:1]:
            tick(f"trying codes of width {count + 1}")
            needed, candidates, recall = judge.assess(on_axes + (doubt + remainder * off_axes), count + 1)
            trials.append(Trial(_cost(needed, count + 1, coordinates), count, remainder, candidates, recall))
        if min(trials).cost <= _cost(MIN_CANDIDATES, count + 1, coordinates):
            break
    best = min(trials)
    return Code(space, centre, stretch, final_axes[:, : best.axes].copy(), best.remainder, best.candidates, best.recall)


class Judge:
    """Says how many candidates a code needs on the whole table, from how it orders the sample."""

    def __init__(self, truth: Distances, table_rows: int) -> None:
        rows = truth.shape[1]
        self.table_rows = max(table_rows, rows)
        self.enlargement = self.table_rows / rows
        self.wanted = neighbours(truth, K)
        self.shrink = min(SHRINK, rows // (8 * K))
        parts = range(min(self.shrink, 3)) if self.shrink > 1 and self.enlargement > 1 else ()
        self.parts = [neighbours(truth[:, part :: self.shrink], K) for part in parts]

    def assess(self, found: Distances, width: int) -> tuple[float, int, float]:
        """The candidates needed, those allowed, and the recall with those allowed."""
        places = _places(found, self.wanted)
        needed = float(np.quantile(places, TARGET))
        exponent = 0.5
        if self.parts:
            fewer = [_places(found[:, part :: self.shrink], wanted) for part, wanted in enumerate(self.parts)]
            exponent = np.log(needed / np.quantile(np.concatenate(fewer), TARGET)) / np.log(self.shrink)
        growth = self.enlargement ** float(np.clip(exponent + MARGIN, MARGIN, 1))
        growth *= max(1, width / EASY_WIDTH) ** 0.5
        needed = max(needed * growth, MIN_CANDIDATES)
        candidates = int(np.ceil(min(needed, MAX_CANDIDATES, max(self.table_rows, MIN_CANDIDATES))))
        return needed, candidates, float(np.mean(places * growth <= candidates))


def _places(found: Distances, wanted: Mask) -> NDArray[np.intp]:
    """Where each query's first K true neighbours come, counting from 1, in the order of `found`."""
    places = []
    for distances, ordered, marked in zip(found, np.sort(found, axis=1), wanted, strict=True):
        nearest = np.sort(distances[marked])[:K]
        # Rows with equal codes come one after another, not all in the first one's place.
        places.append(ordered.searchsorted(nearest) + np.arange(1, len(nearest) + 1) - nearest.searchsorted(nearest))
    return np.concatenate(places)


def _cost(candidates: float, width: int, coordinates: int) -> float:
    """A search's microseconds, times 4 if the index would be over a quarter the size of one on whole wide rows."""
    fetch = 8 + 0.015 * coordinates
    walk = 4 + 0.02 * width
    bulky = width > 64 and 2 * width + GRAPH_BYTES > (2 * coordinates + GRAPH_BYTES) / 4
    return candidates * (fetch + walk) * (4 if bulky else 1)


def _exact(ranking: Ranking, sample: Completed, held_out: int, tick: Tick) -> Matrix:
    """(held_out, rows): the weighted sum of distances from the first rows to all the others."""
    total = np.zeros((held_out, len(sample.values)), np.float32)
    for start in range(0, held_out, 32):
        batch = slice(start, min(start + 32, held_out))
        queries = sample.take(batch)
        for a, weight in enumerate(ranking.space.weights):
            tick("ranking the sample")
            total[batch] += weight * ranking.across(a, ranking.norms(a, queries, sample), queries, sample)
    np.fill_diagonal(total, np.inf)
    return total


def _stretch(ranking: Ranking, sample: Completed, truth: Distances) -> Matrix:
    """(attributes,): the root of each weighted distance's slope against its squared l2 norm, among near rows."""
    space = ranking.space
    count = min(3 * K, truth.shape[1])
    near = np.argpartition(truth, count - 1, axis=1)[:, :count]
    distances, squares = np.full((2, len(space.widths)), 0.01 * near.size)
    for query, found in enumerate(near):
        one, rows = sample.take(slice(query, query + 1)), sample.take(found)
        distances += ranking.between(one, rows).sum(axis=0)
        squares += (ranking.squares(rows.values - one.values) + ranking.c * (rows.variance + one.variance)).sum(axis=0)
    # A root's slope is half its ratio; a cosine distance is the squared norm itself.
    slopes = np.array(space.weights) * distances / squares * np.where(np.array(space.metrics) == "cosine", 1, 0.5)
    stretch: Matrix = np.sqrt(slopes / (slopes.max() or 1)).astype(np.float32)
    return stretch


def _principal_axes(centred: Matrix, rng: np.random.Generator, tick: Tick) -> Matrix:
    """(coordinates, axes): as many as the widest code could use."""
    coordinates = centred.shape[1]
    return principal_axes(centred, min(coordinates, WIDTHS[-1] - 1, 4_000_000 // coordinates), rng, tick, passes=2)
