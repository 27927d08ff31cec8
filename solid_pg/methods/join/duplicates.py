"""Groups of rows that describe the same thing."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.join import blocking, coincidence, gap
from solid_pg.methods.join.distances import MeasuredDistance
from solid_pg.methods.join.ranking import NONE, Pairs, distances_of, pairs, within
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.space import Matrix

# More than most things have duplicates, so that a row's last neighbours are ordinary ones.
_K = 10
_SUGGESTED = 4  # fewer than _K, since the cells propose candidates too


class Duplicates(NamedTuple):
    rows: Array
    groups: Array
    """From 1, in the order of their first rows."""
    distances: Matrix
    """To the nearest other member."""
    radius: float | None
    """None if none was given and there is no gap, so that only identical rows were grouped."""


def find(searcher: Searcher, distance: MeasuredDistance, radius: float | None) -> Duplicates:
    count = len(searcher.groups)
    everyone = np.flatnonzero(searcher.groups >= 0)
    # The first of identical rows stands for them all.
    kinds = searcher.groups[everyone] * count + distance.identities[everyone]
    _, first, kinds = np.unique(kinds, return_index=True, return_inverse=True)
    leaders, rows = everyone[first][kinds], np.sort(everyone[first])

    answers = np.full((count, _K), NONE)
    # A given radius can reach ordinary neighbours, which only the cells find. A chosen one lies below them.
    alone = radius is None and blocking.suffices(distance)
    suggest = partial(blocking.suggestions, distance, _K if alone else _SUGGESTED, searcher.workers.tick)
    blocked = replace(searcher, suggest=suggest, only_suggested=alone)
    for batch, found in blocked.nearest(Sides(rows, rows), _K, radius or 0):
        answers[batch] = found
    answers = answers[rows]
    distances = distances_of(answers)
    present = np.column_stack([measure.present for measure in distance.counted])
    patterns, known = _numbered(np.packbits(present, axis=1)), present @ distance.weights[distance.weights > 0]
    if radius is None and coincidence.twins_by_chance(distance, everyone, searcher.groups) < _K:
        near = pairs(rows, answers, np.inf)
        ends = np.sort([near.queries, near.rows], axis=0)
        _, once = np.unique(ends[0] * count + ends[1], return_index=True)
        apart = np.sort(near.distances[once]).astype(np.float64)
        for further in gap.radii_in_gaps(apart, distances[:, 0], distances[:, -1]):
            links = pairs(rows, answers, further)
            if coincidence.chained(_grouped(links, patterns, known)[rows], _K + 1):
                break
            if not gap.is_wide(apart, further) and coincidence.in_series(distance, links):
                break
            radius = further
    reach = radius or 0.0

    links = pairs(rows, answers, reach)
    links = _completed(searcher, links, rows[within(distances[:, -1], reach)], patterns, reach)
    groups = _grouped(links, patterns, known)

    nearest = np.full(count, np.inf, np.float32)
    inside = groups[links.queries] == groups[links.rows]
    for end in (links.queries, links.rows):
        np.minimum.at(nearest, end[inside], links.distances[inside])
    nearest[leaders[leaders != everyone]] = 0
    members = np.flatnonzero(np.isfinite(nearest[leaders]))
    _, starts, numbers = np.unique(groups[leaders[members]], return_index=True, return_inverse=True)
    return Duplicates(everyone[members], np.argsort(np.argsort(starts))[numbers] + 1, nearest[leaders[members]], radius)


def _numbered(rows: Array) -> Array:
    return np.asarray(np.unique(np.ascontiguousarray(rows).view(f"V{rows.shape[1]}")[:, 0], return_inverse=True)[1])


def _components(count: int, first: Array, second: Array) -> Array:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = first.astype(np.int32), second.astype(np.int32)
    return np.asarray(connected_components(coo_array((np.ones(len(first), bool), ends), (count, count)), False)[1])


def _cores(links: Pairs, patterns: Array) -> Array:
    """Rows with the same gaps are compared on the same attributes, so any link between them counts."""
    alike = patterns[links.queries] == patterns[links.rows]
    return _components(len(patterns), links.queries[alike], links.rows[alike])


def _completed(searcher: Searcher, links: Pairs, crowded: Array, patterns: Array, radius: float) -> Pairs:
    """With links between the cores of `crowded` rows, whose nearest may all lie in their own core.

    Any two cores differ in a bit of their numbers, so for each bit those that have it search those that do not.
    """
    known = 0
    while len(crowded):
        cores, numbers = np.unique(_cores(links, patterns)[crowded], return_inverse=True)
        if len(cores) in (1, known):
            break
        known, parts = len(cores), [links]
        for bit in range((known - 1).bit_length()):
            has = (numbers >> bit & 1).astype(bool)
            batches = searcher.nearest(Sides(crowded[has], crowded[~has]), 1, radius)
            parts += [pairs(batch, answers, radius) for batch, answers in batches]
        links = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    return links


def _grouped(links: Pairs, patterns: Array, known: Array) -> Array:
    """Each core joins the nearest core that has more `known` weight, and no other. So it can never bridge two."""
    cores = _cores(links, patterns)
    fullness = np.zeros(cores.max(initial=0) + 1)
    fullness[cores] = known.round(9)
    standing = np.argsort(np.argsort(fullness, kind="stable"))[cores]
    lower, higher = np.sort([standing[links.queries], standing[links.rows]], axis=0)
    order = np.lexsort((-higher, links.distances))
    order = order[lower[order] != higher[order]]
    chosen = order[np.unique(lower[order], return_index=True)[1]]
    return np.asarray(_components(len(fullness), lower[chosen], higher[chosen])[standing])
