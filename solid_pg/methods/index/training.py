"""Learning an index's encoder from a sample: its basis, its network, and how much doubt counts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.index import sketch, student
from solid_pg.methods.index.basis import Basis, by_geometry, fit_basis
from solid_pg.methods.index.code import LARGEST_STRETCH, Code, choose_code, laid_out
from solid_pg.methods.index.encoder import Encoder
from solid_pg.methods.index.student import Estimates
from solid_pg.methods.network import training as networks
from solid_pg.methods.network.heldout import ragged_shares, units_of
from solid_pg.methods.recall import USUAL_K, blank, recall
from solid_pg.methods.space import Matrix, Space, Tick

# These bound the time of a trial, and its matrix of distances. The cells are rows * attributes.
_QUERIES, _TRIAL_ROWS, _TRIAL_CELLS = 300, 3_000, 60_000
# Each step of choosing the code then takes under a second. The cells are rows * attributes, and rows * coordinates.
_CODE_ROWS, _CODE_CELLS = 20_000, (200_000, 4_000_000)
# Shares of a fill's variance. At 0, rows filled with typical values crowd every answer. At 1, true neighbours with
# gaps are pushed out, because the errors of two near rows are alike and partly cancel.
_DOUBT_GRID = (0.1, 0.2, 0.35, 0.6, 1.0)
NEUTRAL_DOUBT = 0.35  # the middle of the grid, for tables that cannot choose
# The squared bias of a fill, in variances, if being missing follows wholly from the value.
BIAS = 1.5
_BLANKED = 0.2  # on top of the table's own gaps, so it must leave rows something to go by
# In standard deviations of a coordinate. Without it the student would know the teacher only at the sampled rows.
_NOISE = 0.1
_CHUNK_ROWS = 2_000  # estimated in well under a second, after which a cancel is seen
_EXAMPLE_CELLS = 12_000_000  # 48 MB, of which training holds a few copies


@dataclass(frozen=True)
class Coder:
    """All that an index learns."""

    encoder: Encoder
    code: Code

    def check(self, space: Space, geometries: Sequence[str]) -> None:
        """Raises ValueError unless it suits these attributes. An imported one ends in generated SQL."""
        basis = self.encoder.basis
        if (basis.space.widths, basis.space.metrics) != (space.widths, space.metrics):
            raise ValueError("the encoder is for other attributes")
        if (basis.numbers, basis.vectors, basis.labels) != by_geometry(geometries) or self.code.metric not in (
            "l1",
            "l2",
        ):
            raise ValueError("the encoder is for other attributes")
        width = sum(space.widths)
        sketches = self.encoder.encode(np.array([[np.nan] * width, [1] * width], np.float32))
        codes = laid_out(basis, sketches, self.code.metric) * self.code.stretch
        if (
            not np.isfinite([*codes.ravel(), *basis.mismatches]).all()
            or self.code.stretch.max() > 1.01 * LARGEST_STRETCH
        ):
            raise ValueError("the encoder has impossible weights")


def train(
    X: Matrix, space: Space, geometries: Sequence[str], scales: Sequence[float], *, seed: int = 0, tick: Tick
) -> tuple[Coder, float]:
    """The coder, and the share of a fill's variance that it counts. The rows must be in random order."""
    rng = np.random.default_rng(seed)
    basis = fit_basis(X, space, geometries, scales, rng, tick)
    rows, residuals = basis.reduce(X)
    count = len(basis.numbers) + len(basis.vectors)
    network = _distilled(rows, basis, seed, rng, tick) if len(rows) > 1 else student.untrained(basis)
    angles = np.array([omitted_angle(X, rows, basis, i) for i in range(len(basis.vectors))], np.float32)
    encoder = Encoder(basis, network, np.full(count, np.sqrt(NEUTRAL_DOUBT), np.float32), angles)
    head = slice(min(_TRIAL_ROWS, _TRIAL_CELLS // len(basis.order)))
    c = _choose_doubt(encoder, rows[head], residuals[head], rng, tick)
    shares = c + BIAS * dependence(rows[head], network.estimate(rows[head], basis).fills, basis)
    encoder = replace(encoder, doubts=np.sqrt(shares, dtype=np.float32))
    some = min(_CODE_CELLS[0] // len(basis.order), _CODE_CELLS[1] // rows.shape[1], _CODE_ROWS)
    return Coder(encoder, choose_code(basis, encoder.encode(X[:some]), tick)), c


def _distilled(rows: Matrix, basis: Basis, seed: int, rng: np.random.Generator, tick: Tick) -> student.Student:
    teacher = Teacher(rows, basis, seed, tick)
    units = units_of(basis.reduced, ragged_shares(np.isnan(rows), basis.reduced) > 0)
    examples = _examples(rows, teacher.estimate(rows), units, basis, rng)
    return student.distil(examples, teacher.estimate(examples), units[: basis.continuous], basis, len(rows), rng, tick)


class Teacher:
    """The estimator behind `solid_impute`, on reduced rows."""

    def __init__(self, rows: Matrix, basis: Basis, seed: int, tick: Tick, hidden: int | None = None) -> None:
        self._basis, self._tick = basis, tick
        heights = np.sqrt(0.5) * np.repeat(basis.mismatches, basis.slots)
        self._heights = np.concatenate([np.ones(basis.continuous), heights]).astype(np.float32)
        self._network = networks.train(rows * self._heights, basis.reduced, hidden=hidden, seed=seed, tick=tick)

    def estimate(self, rows: Matrix) -> Estimates:
        basis, parts = self._basis, []
        for start in range(0, len(rows), _CHUNK_ROWS):
            self._tick("estimating gaps")
            parts.append(self._network.reconstruct(rows[start : start + _CHUNK_ROWS] * self._heights))
        fills, variances = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        fills /= self._heights
        if basis.labels:
            chances = np.maximum(fills[:, basis.continuous :], 1e-6)
            totals = np.add.reduceat(chances, basis.slot_starts, axis=1)
            fills[:, basis.continuous :] = chances / totals.repeat(basis.slots, axis=1)
        gaps = np.add.reduceat(np.isnan(rows), basis.reduced.starts, axis=1, dtype=np.float32)
        deviations = np.sqrt(np.nan_to_num(variances) / np.maximum(gaps, 1))
        return Estimates(fills, deviations[:, : len(basis.numbers) + len(basis.vectors)])


def _examples(rows: Matrix, known: Estimates, units: Array, basis: Basis, rng: np.random.Generator) -> Matrix:
    """Sampled rows as they are, and completed ones with new gaps: the table's own, random ones, or nearly all."""
    size, total = basis.continuous, min(student.examples_for(len(rows), basis), _EXAMPLE_CELLS // rows.shape[1])
    picked = rng.integers(len(rows), size=total)
    gaps, examples = np.isnan(rows[picked]), known.fills[picked]
    widths = basis.reduced.widths[: known.deviations.shape[1]]
    noise = known.deviations[picked].repeat(widths, axis=1) * gaps[:, :size]
    noise += _NOISE * np.minimum(known.fills[:, :size].std(axis=0), 1)
    examples[:, :size] += noise * rng.standard_normal(noise.shape, dtype=np.float32)
    for start, slots in zip(size + basis.slot_starts, basis.slots, strict=True):
        below = examples[:, start : start + slots - 1].cumsum(axis=1) < rng.random((total, 1))
        examples[:, start : start + slots] = np.eye(slots)[below.sum(axis=1)]

    # Stored rows, rows to come and queries count about alike. The last kind is the rare query that gives little.
    kind = rng.choice(4, size=(total, 1), p=(0.3, 0.3, 0.35, 0.05))
    shares = np.where(kind == 3, rng.uniform(0.6, 1, (total, 1)), rng.uniform(0.05, 0.5, (total, 1)))
    hidden = (rng.random((total, units[-1] + 1), dtype=np.float32) < shares)[:, units]
    borrowed = np.isnan(rows[rng.integers(len(rows), size=total)])
    examples[np.where((kind == 1) & borrowed.any(axis=1, keepdims=True), borrowed, hidden)] = np.nan
    return np.where((kind == 0) & gaps.any(axis=1, keepdims=True), rows[picked], examples)


def omitted_angle(X: Matrix, rows: Matrix, basis: Basis, i: int) -> float:
    """Half the usual angle between what the axes omit of two near rows."""
    projection = basis.projections[i]
    centred = X[:_TRIAL_ROWS, basis.space.blocks[basis.vectors[i]]] - projection.centre
    centred = centred[~np.isnan(centred).any(axis=1)]
    if projection.axes is None or len(centred) <= 2 * USUAL_K:
        return np.pi / 4
    apart = sketch.squared_distances(centred[:_QUERIES], centred)
    np.fill_diagonal(apart, np.inf)
    near = np.argpartition(apart, USUAL_K, axis=1)[:, :USUAL_K]
    omitted = centred - centred @ projection.axes @ projection.axes.T
    omitted /= np.linalg.norm(omitted, axis=1, keepdims=True) + 1e-12
    cosines = np.take_along_axis(omitted[:_QUERIES] @ omitted.T, near, axis=1)
    return float(np.arccos(np.clip(np.median(cosines), 0, 1)) / 2)


def _choose_doubt(encoder: Encoder, rows: Matrix, residuals: Matrix, rng: np.random.Generator, tick: Tick) -> float:
    """The share that best recovers the neighbours after more cells are hidden.

    A distance that was unknown from the start is the same in the truth and in every trial, so only distances that
    were measured, then hidden, tell the trials apart.
    """
    basis, first = encoder.basis, slice(_QUERIES)
    if len(rows) <= 2 * USUAL_K or len(basis.order) == 1 or not basis.continuous:
        return NEUTRAL_DOUBT
    space = basis.reduced
    hidden = np.repeat(blank(len(rows), len(space.widths), _BLANKED, rng), space.widths, axis=1)
    blanked = np.where(hidden, np.float32(np.nan), rows)
    known = encoder.sketches(rows, residuals, encoder.student.estimate(rows, basis))
    estimates = encoder.student.estimate(blanked, basis)
    trials = [
        replace(encoder, doubts=np.full_like(encoder.doubts, np.sqrt(c))).sketches(blanked, residuals, estimates)
        for c in _DOUBT_GRID
    ]
    whole = ~np.logical_or.reduceat(np.isnan(rows), space.starts, axis=1)
    truth = np.zeros((len(rows[first]), len(rows)), np.float32)
    np.fill_diagonal(truth, np.inf)
    found = [truth.copy() for _ in trials]
    streams = (sketch.distances(basis, each.take(first), each) for each in (known, *trials))
    for a, ((_, before), *after) in enumerate(zip(*streams, strict=True)):
        tick("choosing how much an uncertain estimate counts")
        truth += space.weights[a] * before
        measured = whole[first, a, None] & whole[:, a]
        for total, (_, guessed) in zip(found, after, strict=True):
            total += space.weights[a] * np.where(measured, guessed, before)
    return _DOUBT_GRID[int(np.argmax([recall(truth, total, USUAL_K) for total in found]))]


def dependence(rows: Matrix, fills: Matrix, basis: Basis) -> Matrix:
    """For each number and vector, the correlation of being missing with its value; 0 unless it stands out from chance.

    Cells hidden at random cannot show how wrong the fills are where values go missing for being high or low.
    """
    found = np.zeros(len(basis.numbers) + len(basis.vectors), np.float32)
    for a, block in enumerate(basis.reduced.blocks[: len(found)]):
        missing = np.isnan(rows[:, block]).any(axis=1)
        filled, given = fills[missing, block], rows[~missing, block]
        if min(len(filled), len(given)) >= USUAL_K:
            chance = given.var(axis=0).sum() * (1 / len(filled) + 1 / len(given))
            between = (np.square(filled.mean(axis=0) - given.mean(axis=0)).sum() - 6 * chance) * missing.var()
            found[a] = np.sqrt(between / (between + filled.var(axis=0).sum())) if between > 0 else 0
    return found
