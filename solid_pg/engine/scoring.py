"""The index's distance, from one query to a batch of packed rows."""

from collections.abc import Sequence

import numpy as np

from solid_pg.engine.coordinates import Coordinates
from solid_pg.engine.kinds.category import Category
from solid_pg.engine.packing import Records
from solid_pg.methods.arrays import Floats
from solid_pg.methods.coder import Coder
from solid_pg.methods.factors import Estimator
from solid_pg.methods.space import Matrix


class Scorer:
    def __init__(
        self,
        coordinates: Coordinates,
        coder: Coder,
        query: Records,
        matrix: Matrix,
        estimator: Estimator | None,
        weights: Sequence[float] | None = None,
    ) -> None:
        """`matrix` is the query's. `estimator` is for custom attributes, which the network does not know."""
        self._coordinates = coordinates
        self._query = query
        self._estimator = estimator
        self._attributes = coordinates.packing.attributes
        self.weights = np.array([a.weight for a in self._attributes] if weights is None else weights)
        self.weights /= self.weights.sum()
        self.probe = coder.probe(matrix, None if weights is None else self.weights[list(coordinates.packing.coded)])

    def distances(self, records: Records, matrix: Matrix, customs: Floats | None) -> Floats:
        """(rows, attributes). `customs` is (rows, custom attributes): their metrics, NaN where not shared."""
        packing = self._coordinates.packing
        distances: Floats = self.probe.distances(matrix).astype(np.float64)
        if customs is not None:
            known, distances = distances, np.empty((len(matrix), len(self._attributes)))
            distances[:, list(packing.coded)] = known
            distances[:, packing.customs] = customs / self._scales(packing.customs)
        if categories := packing.fields.get(Category.kind):
            measured = Category.differences(*(packing.field(rows, Category.kind) for rows in (records, self._query)))
            distances[:, categories] = np.where(
                np.isnan(measured), distances[:, categories], measured / self._scales(categories)
            )
        if self._estimator is not None:
            distances = self._estimator.fill(np.where(np.isfinite(distances), distances, np.nan))
        return distances

    def _scales(self, positions: Sequence[int]) -> Floats:
        return np.array([self._attributes[position].scale for position in positions])
