"""`solid_knn` and `solid_range`: candidates by their codes, then a ranking of the rows themselves."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from solid_pg.engine import limits
from solid_pg.engine.candidates import Candidates, Query
from solid_pg.engine.database import Backend, Row
from solid_pg.engine.loaded import Loaded, load
from solid_pg.engine.model import Model
from solid_pg.engine.scoring import Scorer
from solid_pg.errors import UNDEFINED_TABLE, SolidError
from solid_pg.methods.arrays import Floats
from solid_pg.methods.factors import Estimator


@dataclass(frozen=True)
class Request:
    oid: int
    layout: str
    packed: bytes
    texts: Sequence[str | None]
    """The query's values of the custom attributes."""
    k: int | None
    radius: float | None
    filter: str | None
    params: Sequence[str | None] | None
    weights: Sequence[float] | None
    exact: bool | None
    candidates: int | None


def search(db: Backend, request: Request) -> str:
    """A JSON array of the neighbours' keys and distances, nearest first."""
    if request.radius is None:
        if request.k is None:
            raise SolidError("k or the radius is NULL", "Give a number.")
        limits.whole("k", request.k, 0, 0, limits.NEIGHBOURS)
    elif math.isnan(request.radius):
        raise SolidError("the radius is NaN", "Give a number.")
    limits.whole("candidates", request.candidates, 0, 1, limits.NEIGHBOURS)

    def attempt() -> str | None:
        with db.attempt(UNDEFINED_TABLE):
            return _Search(db, request).run()
        return None

    # A rebuild can drop the side table that this snapshot knows. A newer snapshot finds the new one; a transaction
    # that cannot take one ranks every row.
    return attempt() or db.afresh(attempt) or _Search(db, replace(request, exact=True)).run()


def _estimator(loaded: Loaded) -> Estimator | None:
    """Only custom attributes need one."""
    packing, settings = loaded.coordinates.packing, loaded.part.settings
    if not packing.customs:
        return None
    return Model(packing.attributes, np.array(settings["correlations"]), settings).estimator


class _Search:
    def __init__(self, db: Backend, request: Request) -> None:
        self._request = request
        self._loaded = loaded = load(db, request.oid, "index", layout=request.layout)
        coordinates = loaded.coordinates
        query = coordinates.packing.unpack([request.packed])
        matrix = coordinates.matrix(query)
        self._blank = bool(np.isnan(matrix).all()) and not any(text is not None for text in request.texts)
        self._scorer = Scorer(coordinates, loaded.model, query, matrix, loaded.derived(_estimator), request.weights)
        self._found = Candidates(
            db,
            loaded,
            Query(request.packed, request.texts, self._scorer.probe, self._blank),
            request.filter,
            request.params or (),
        )

    def run(self) -> str:
        request = self._request
        if request.k == 0:
            return "[]"
        if request.exact:
            keys, distances, _ = self._rank(self._found.everything())
        elif request.k is not None:
            keys, distances, _ = self._rank(self._found.nearest(self._candidates(request.k)))
        else:
            keys, distances = self._within()
        return (
            "[" + ",".join(f'{{{key},"distance":{d!r}}}' for key, d in zip(keys, distances.tolist(), strict=True)) + "]"
        )

    def _candidates(self, k: int) -> int:
        request = self._request
        if request.candidates is not None:
            return max(k, request.candidates)
        count = self._loaded.model.code.candidates * max(1.0, k / 10) ** 0.75
        packing = self._loaded.coordinates.packing
        if request.weights is not None or packing.customs:
            # The codes hold the fitted weights and nothing of a custom attribute. The further the ranking is from
            # that, the more rows need a look.
            coded = np.array([a.weight * (i in packing.coded) for i, a in enumerate(packing.attributes)])
            count *= 1 + 40 * np.abs(self._scorer.weights - coded / (coded.sum() or 1)).sum() ** 2
        return max(math.ceil(1.5 * k), math.ceil(count))

    def _within(self) -> tuple[list[str], Floats]:
        """Widen the search until the last hit has as many misses after it as a search for that many would look at."""
        count = self._candidates(10)
        while True:
            keys, distances, (seen, last_hit) = self._rank(self._found.nearest(count))
            if seen < count or (count >= 2 * last_hit and count >= self._candidates(len(keys))):
                return keys, distances
            count *= 4

    def _rank(self, batches: Iterable[list[Row]]) -> tuple[list[str], Floats, tuple[int, int]]:
        """The answer among some rows, in bounded memory; then how many rows there were, and the last hit's place."""
        request = self._request
        keys: list[str] = []
        parts = [np.empty(0)]
        seen = last_hit = 0
        for rows in batches:
            distances = self._distances(rows)
            hits = np.argsort(distances, kind="stable")[: request.k]
            if request.radius is not None:
                hits = hits[distances[hits] <= request.radius]
                last_hit = seen + int(hits.max()) + 1 if len(hits) else last_hit
                limits.at_most(
                    "the number of rows in range", len(keys) + len(hits), limits.NEIGHBOURS, "Lower the radius."
                )
            seen += len(rows)
            keys += [rows[hit]["key"] for hit in hits.tolist()]
            parts.append(distances[hits])
            if request.k is not None and len(keys) > 4 * request.k + 10_000:
                keys, kept = _nearest_first(keys, parts, request.k)
                parts = [kept]
        return *_nearest_first(keys, parts, request.k), (seen, last_hit)

    def _distances(self, rows: list[Row]) -> Floats:
        request, coordinates = self._request, self._loaded.coordinates
        positions = coordinates.packing.customs
        packed = [row["packed"] for row in rows]
        records = coordinates.packing.unpack(packed)
        customs = np.array([[row[f"metric{p}"] for p in positions] for row in rows], np.float64) if positions else None
        distances: Floats = self._scorer.distances(records, coordinates.matrix(records), customs) @ self._scorer.weights
        if not self._blank:
            # Rows that are identical as stored are at 0, gaps and all.
            for place in [place for place, row in enumerate(packed) if row == request.packed]:
                if [rows[place][f"text{p}"] for p in positions] == list(request.texts):
                    distances[place] = 0
        return distances


def _nearest_first(keys: list[str], parts: list[Floats], k: int | None) -> tuple[list[str], Floats]:
    distances = np.concatenate(parts)
    order = np.argsort(distances, kind="stable")[:k]
    return [keys[place] for place in order.tolist()], distances[order]
