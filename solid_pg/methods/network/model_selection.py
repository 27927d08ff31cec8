"""Chooses the mixture's ridge, inner width, centres and covariances on held-out cells."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.em import MIN_RIDGE, Fit, improve, pool, untied, with_centres
from solid_pg.methods.network.heldout import Trial, score
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.network.patterns import batches
from solid_pg.methods.space import Space, Tick

_RIDGES = (1.0, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 1e-4, MIN_RIDGE)  # this and the next two are grids to try
_WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_SHARPNESSES = (0.7, 0.5, 0.3, 0.15)
_SEARCH_ROWS = 2_500  # with _SEARCH_WORK, bounds the time of trying the grids
_SEARCH_WORK = 1e8
_ROUND_WORK = 1e9  # by `work`; a round then takes under a second
_UNTIED_COUNTS = (14, 5)  # spare centres cost little accuracy, and too few cost much
_HOPELESS = 1.1  # an error this far above the tied mixture's will not be made up with another count
_UNTIED_ROUNDS = 12  # half as many again as a tied fit gets, since each centre has a covariance to learn
_UNTIED_WIDTH = 40  # each covariance adds a solve to every later fill, whose cost grows with the cube of this
_UNTIED_ROWS = 6_000  # ten for each coordinate of each centre, at the most of both
_UNTIED_FITS = 3  # pooled, since EM stops at a different optimum each time
_FEWEST_UNTIED = 500  # rows
_PLENTY = 200  # rows per coordinate, beyond which fewer factors cannot gain half a percent
_ROWS_PER_CENTRE = 6  # a centre with fewer would only repeat its rows
_WORTHWHILE = 0.98  # centres slow every later call, so they must cut the squared error by this much


@dataclass(frozen=True)
class Candidate:
    fits: list[Fit]  # one per trial
    error: float


@dataclass(frozen=True)
class Search:
    trials: list[Trial]
    space: Space
    tick: Tick

    def scored(self, fits: list[Fit]) -> Candidate:
        fills = [fit.model.complete(trial.shown, self.tick)[0] for fit, trial in zip(fits, self.trials, strict=True)]
        return Candidate(fits, score(self.trials, fills, self.space))

    def run(self, fits: Iterable[Fit], rounds: int) -> Candidate:
        return self.scored([improve(f, t.shown, rounds, self.tick) for f, t in zip(fits, self.trials, strict=True)])

    def walk(self, start: list[Fit], path: Iterable[tuple[int, float]], rounds: int) -> Candidate:
        """The best (width, ridge) on the path. Each starts from the one before; two failures in a row end it."""
        seen: list[Candidate] = []
        for width, ridge in path:
            fits = seen[-1].fits if seen else start
            seen.append(self.run((replace(fit, width=width, ridge=ridge) for fit in fits), rounds))
            if len(seen) > 2 and min(seen[-1].error, seen[-2].error) > 0.999 * min(c.error for c in seen[:-2]):
                break
        return _best(seen)

    def settle(self, candidate: Candidate, rounds: int) -> Candidate:
        """Runs on while that helps: EM is slow on nearly dependent columns."""
        for _ in range(8):
            previous, candidate = candidate, self.run(candidate.fits, rounds)
            if candidate.error >= 0.99 * previous.error:
                break
        return candidate

    def cluster(self, plain: Candidate, count: int, rng: np.random.Generator) -> Candidate:
        starts = []
        for fit, trial in zip(plain.fits, self.trials, strict=True):
            filled = fit.model.complete(trial.shown, self.tick)[0]
            starts.append(with_centres(fit, filled, count, rng, self.tick))
        return self.soften(self.run(starts, 8))

    def untie(self, tied: Candidate) -> Candidate:
        return self.soften(self.run(map(untied, tied.fits), _UNTIED_ROUNDS))

    def soften(self, best: Candidate) -> Candidate:
        for sharpness in _SHARPNESSES:
            softer = self.scored([replace(fit, model=replace(fit.model, sharpness=sharpness)) for fit in best.fits])
            if softer.error >= best.error:
                break
            best = softer
        return best


def work(inner: Array) -> float:
    """Roughly the multiplications in one round of EM."""
    solves = sum(batch.patterns * (batch.gaps.shape[1] + 16) ** 3 for batch in batches(np.isnan(inner)))
    return float(solves + inner.size * inner.shape[1] / 8 + inner.shape[1] ** 3)


def affordable_rows(inner: Array) -> int:
    """How many of the rows a round of EM can take in a fraction of a second."""
    return max(int(len(inner) * _ROUND_WORK / work(inner)), 500)


def select(
    trials: list[Trial], space: Space, most_centres: int, rng: np.random.Generator, tick: Tick
) -> tuple[list[Fit], list[Fit]]:
    """Per trial, the best fit with one centre and the best with any number. The rows must be in random order."""
    rows, size = trials[0].shown.shape
    cost = work(trials[0].shown[:_SEARCH_ROWS])
    few = min(rows, max(int(_SEARCH_ROWS * min(_SEARCH_WORK / cost, 1)), 4 * size))
    quick = Search([trial.head(few) for trial in trials], space, tick)
    rounds = 3 if cost * len(trials) > _SEARCH_WORK / 10 else 6
    stride = 2 if work(quick.trials[0].shown) > 3 * _SEARCH_WORK else 1

    start = [Fit.initial(size)] * len(trials)
    if rows < size and stride > 1:
        # Hundreds of attributes: a free covariance would be slow to try, and there are too few rows for it.
        fits = quick.walk(start, ((width, 1 / rows) for width in _WIDTHS[3::2]), 2).fits
        return fits, fits
    if rows >= _PLENTY * size:
        plain = quick.walk(start, ((size, ridge) for ridge in _RIDGES[4::2]), rounds)
    else:
        plain = quick.walk(start, ((size, ridge) for ridge in _RIDGES[::stride]), rounds)
        ridge = min(plain.fits[0].ridge, 1 / few)
        if path := [(width, ridge) for width in _WIDTHS[::stride] if width < size]:
            plain = _best([plain, quick.walk(start, path, rounds)])
    plain = quick.settle(plain, rounds)

    counts = [count for count in (4, 16, 64, 256, 1024) if count <= min(most_centres, rows // _ROWS_PER_CENTRE)]
    counts = counts[1:] if len(counts) > 2 else counts
    if not counts or few < counts[0] or quick.cluster(plain, counts[0], rng).error >= 0.995 * plain.error:
        return plain.fits, plain.fits
    whole = Search(trials, space, tick)
    best = plain = whole.run(plain.fits, 2)
    for count in counts:
        candidate = whole.cluster(plain, count, rng)
        if candidate.error < _WORTHWHILE * best.error:
            best = candidate
        elif count > counts[0]:
            break
    if size <= _UNTIED_WIDTH:
        head = Search([trial.head(_UNTIED_ROWS) for trial in trials], space, tick)
        least = head.scored(best.fits).error
        for count in (count for count in _UNTIED_COUNTS if rows >= max(_FEWEST_UNTIED, 3 * size * count)):
            candidate = head.untie(head.cluster(plain, count, rng))
            if candidate.error < least:
                best, least = candidate, candidate.error
            elif candidate.error > _HOPELESS * least:
                break
    return plain.fits, best.fits


def refit(
    fits: list[Fit], inner: Array, most_centres: int, rng: np.random.Generator, tick: Tick
) -> tuple[GaussianMixture, Fit]:
    """The chosen model after learning from all cells, pooled over several clusterings; and one of those fits."""
    first = fits[0].model
    if len(first.covariances) > 1:
        starts, head = fits[:_UNTIED_FITS], inner[:_UNTIED_ROWS]
        while len(starts) < _UNTIED_FITS:
            tied = improve(with_centres(fits[0], first.complete(head)[0], first.components, rng, tick), head, 8, tick)
            starts.append(improve(untied(tied), head, _UNTIED_ROUNDS, tick))
    else:
        starts = fits[: max(most_centres // first.components, 1) if first.components > 1 else 1]
    rounds = 3 if len(inner) > 5_000 or work(inner) > _ROUND_WORK / 4 else 8
    finals = [improve(start, inner, rounds, tick) for start in starts]
    return pool(finals, first.sharpness), finals[0]


def _best(candidates: Iterable[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.error)
