"""A network's fills for packed rows, as values of their columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from solid_pg.engine.attributes.packing import Records
from solid_pg.engine.attributes.scalar import Scalar
from solid_pg.engine.network.loaded import Loaded
from solid_pg.methods.arrays import Array
from solid_pg.methods.network import filling
from solid_pg.methods.network.draws import draw
from solid_pg.methods.space import Matrix


def _values(
    loaded: Loaded, records: Records, matrix: Matrix, filled: Matrix, everywhere: bool
) -> Iterator[tuple[int, Array, list[Any]]]:
    packing, blocks = loaded.coordinates.packing, loaded.coordinates.space.blocks
    gaps = filling.to_fill(loaded.network, matrix, filled, everywhere)
    for position in np.flatnonzero(gaps.any(axis=0)).tolist():
        if loaded.can_fill(position):
            rows, profile = np.flatnonzero(gaps[:, position]), loaded.part.settings.profiles[position]
            cells = packing.cells(records, position)[rows]
            yield position, rows, packing.coded[position].fills(filled[rows, blocks[position]], cells, profile)


def fills(
    loaded: Loaded, packed: Sequence[bytes], everywhere: bool, seed: Sequence[int] | None = None
) -> Iterator[tuple[int, Array, list[Any]]]:
    """For each attribute with gaps to fill: its position, those rows, and their fills.

    They are random draws if there is a `seed`, whose last number is the batch's and whose others are the copy's.
    """
    records = loaded.coordinates.packing.unpack(packed)
    matrix = loaded.coordinates.matrix(records)
    if seed is None:
        filled = filling.estimate(loaded.network, matrix).filled
    else:
        filled = draw(loaded.network, matrix, seed[:-1], seed[-1], everywhere=everywhere)
    return _values(loaded, records, matrix, filled, everywhere)


def estimates(loaded: Loaded, packed: bytes, everywhere: bool) -> dict[str, Any]:
    """One row's fills by column, and what `solid_estimate` says of each gap."""
    packing, columns = loaded.coordinates.packing, loaded.part.columns
    records = packing.unpack([packed])
    matrix = loaded.coordinates.matrix(records)
    filled, low, high, probability = filling.estimate(loaded.network, matrix)
    values = {position: found[0] for position, _, found in _values(loaded, records, matrix, filled, everywhere)}
    gaps = []
    for position in np.flatnonzero(filling.gaps_of(matrix, loaded.coordinates.space)[0]).tolist():
        attribute, gap = packing.coded[position], {"attribute": columns[position], "filled": position in values}
        if position in values and isinstance(attribute, Scalar):
            bounds = np.stack([low[:, position], high[:, position]])
            gap["low"], gap["high"] = attribute.numbers(bounds, loaded.part.settings.profiles[position]).tolist()
        elif position in values and np.isfinite(probability[0, position]):
            gap["probability"] = round(float(probability[0, position]), 6)
        gaps.append(gap)
    return {"fills": {columns[position]: value for position, value in values.items()}, "gaps": gaps}
